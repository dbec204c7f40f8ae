"""The arguments with which every command reads a table, declared once.

A command takes ``reading: ReadOptions``, and `reads_table` puts the options in its place::

    @reads_table
    def fit(data: Data, target: Target = None, *, reading: ReadOptions) -> None:
        X, y = split_target(load(data, reading), target)
"""

from typing import TYPE_CHECKING, Annotated

import typer

from pbayes.cli.options import option_group, optional
from pbayes.io.options import ReadOptions
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Data", "ReadOptions", "Target", "find_column", "load", "reads_table", "split_target"]

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, ARFF, Parquet or xlsx file, - for standard input, or tic-tac-toe.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option("--target", metavar="COLUMN", help="The column to predict. Default: the last."),
]


_OPTIONS = {
    "format": optional(str, "--format", "NAME", "csv, tsv, arff, parquet or xlsx."),
    "sep": optional(str, "--sep", "CHAR", "The character between cells, or tab or space."),
    "decimal": optional(str, "--decimal", "CHAR", "The decimal mark: a point or a comma."),
    "encoding": optional(str, "--encoding", "NAME", "The text encoding, such as cp1251."),
    "header": optional(bool, "--header/--no-header", None, "Whether the first row holds names."),
    "skip_rows": optional(int, "--skip-rows", "N", "The number of lines above the table."),
    "sheet": optional(str, "--sheet", "NAME", "The worksheet, by name or by number from 1."),
    "missing": optional(
        list[str],
        "--missing",
        "TEXT",
        "A text that means a missing value; may be repeated. Default: ?, and NA among numbers.",
    ),
    "date_order": optional(str, "--date-order", "ORDER", "dmy, mdy or ymd, for 01/02/03."),
}


#: Gives a command the reading options, gathered into its ``reading`` parameter.
reads_table = option_group("reading", ReadOptions, _OPTIONS)


def load(data: str, reading: ReadOptions) -> "pd.DataFrame":
    """Read a DATA argument."""
    from pbayes.io.read import read_table

    return read_table(data, **vars(reading))


def split_target(table: "pd.DataFrame", target: str | None) -> "tuple[pd.DataFrame, pd.Series]":
    """Split a table into its features and its target, without the rows that lack a target.

    Rows keep their index, which is their position in the table that was read.
    """
    from pbayes.tables.labels import labelled_rows
    from pbayes.tables.values import factorize

    name = table.columns[-1] if target is None else find_column(table.columns, target, "--target")
    rows = labelled_rows(factorize(table[name]), name, table.shape[1])
    table = table if len(rows) == len(table) else table.iloc[rows]
    return table.drop(columns=name), table[name]
