"""The types that a table's columns were given."""

from collections.abc import Sequence

from pbayes.errors import counted
from pbayes.model.conditions import amount_text
from pbayes.report.sections import Section, Table, shortened
from pbayes.tables.encoding import Column


def columns_section(columns: Sequence[Column]) -> Section:
    """Each column with its type and its first values."""
    return Section("Columns", [_table(columns, terminal_rows=None)])


def data_section(about: str, columns: Sequence[Column]) -> Section:
    """A sentence about the data, and one that names each column that is not nominal.

    A page lists every column too.
    """
    n_nominal = sum(column.kind == "nominal" for column in columns)
    kinds = [f"{n_nominal:,} nominal"] if n_nominal else []
    for kind, word in (("numeric", "numeric"), ("ignore", "left out")):
        if names := [column.name for column in columns if column.kind == kind]:
            kinds.append(f"{len(names):,} {word} ({', '.join(names)})")
    types = f"Columns: {'; '.join(kinds)}."
    return Section("Data", [about, types, _table(columns, terminal_rows=0)])


def _table(columns: Sequence[Column], terminal_rows: int | None) -> Table:
    rows = [[column.name, column.kind, _first_values(column)] for column in columns]
    return Table(["Column", "Type", "Values"], rows, text_columns=3, terminal_rows=terminal_rows)


def _first_values(column: Column) -> str:
    values = column.levels or [amount_text(cut, column.unit) for cut in column.cuts]
    shown = ", ".join(shortened(value, 16) for value in values[:5]) + ", …" * (len(values) > 5)
    if column.kind == "nominal":
        rest = " (others are not kept)" * column.has_more_levels
        return f"{counted(len(values), 'level')}{rest}: {shown}".removesuffix(": ")
    return f"cut at {shown}" if values else ""
