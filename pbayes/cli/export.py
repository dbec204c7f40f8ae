"""``pbayes export``."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pbayes._files import atomic_write
from pbayes._text import printable
from pbayes.cli.options import (
    Exposure,
    ModelFile,
    Offset,
    ReasonCount,
    Threshold,
    check_outputs,
    read_threshold,
)
from pbayes.cli.output import say
from pbayes.cli.predict import chunks_for, with_offsets
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError


class Form(StrEnum):
    """What ``--to`` chooses between."""

    sqlite = "sqlite"
    duckdb = "duckdb"
    postgresql = "postgresql"
    scorecard = "scorecard"


@reads_table
def export(
    model_file: ModelFile,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="Rows on which to measure a scorecard's rounding."),
    ] = None,
    form: Annotated[
        Form, typer.Option("--to", help="A dialect of SQL, or a scorecard.")
    ] = Form.sqlite,
    table: Annotated[
        str, typer.Option(metavar="NAME", help="The table that the query reads.")
    ] = "data",
    schema: Annotated[str | None, typer.Option(metavar="NAME", help="That table's schema.")] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="COLUMN", help="Copy this column to the result; repeatable."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    threshold: Threshold = None,
    n_reasons: ReasonCount = 0,
    points_to_double: Annotated[
        float, typer.Option(metavar="N", help="So many points of a scorecard double the odds.")
    ] = 20,
    offset: Offset = None,
    exposure: Exposure = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a model as an SQL query, or as a scorecard, which -o FILE.csv saves as CSV."""
    from pbayes.model.storage import load

    check_outputs(output, inputs=(model_file, data))
    model = load(model_file)
    if form is Form.scorecard:
        import pandas as pd

        if threshold or n_reasons:
            raise InputError("--threshold and --reasons are for a query, and not for a scorecard.")
        rows = None if data is None else pd.concat(chunks_for(model, data, reading))
        card = model.scorecard(rows, points_to_double)
        if output and output.suffix.lower() == ".csv":
            card.to_csv(output)
            say(f"{card.notes}\nSaved as {output}.")
            return
        text = str(card)
    elif data is None:
        query = with_offsets(model, offset, exposure).to_sql(
            [schema, table] if schema else table,
            form.value,
            ids=ids or (),
            threshold=read_threshold(threshold),
            reasons=n_reasons,
        )
        text = query + ";"
    else:
        raise InputError("A query needs no DATA. Name the database's table with --table.")

    if output:
        with atomic_write(output) as stream:
            stream.write(text + "\n")
        say(f"Saved as {output}.")
    elif sys.stdout.isatty():  # a terminal must not obey the names
        sys.stdout.write(printable(text) + "\n")
    else:  # a database needs them as they are, in UTF-8, whatever the locale
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        sys.stdout.write(text + "\n")
