"""Conditions as SQL: how each dialect reads a cell, tests it, and quotes names and text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pbayes.errors import InputError, check_choice
from pbayes.model.conditions import AtLeast, Below, Condition, Equals, In, Term, terms
from pbayes.tables.encoding import Column
from pbayes.tables.numerals import is_plain
from pbayes.tables.times import read_time

_SPACES = " \t\r\n\xa0"
_NUMERAL = "'^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?|Infinity)$'"


@dataclass(frozen=True)
class _Dialect:
    """Function names, and how a cell's text, ``{}``, becomes a number or else NULL."""

    character: str
    greatest: str
    number: str
    date: str
    duration: str


DIALECTS = {
    "sqlite": _Dialect(
        character="char",
        greatest="max",
        # SQLite's text of a real has 15 digits. Text equals its cast only if it is a number.
        number="CASE WHEN typeof({cell}) IN ('integer', 'real') THEN {cell} "
        "WHEN CAST({text} AS REAL) = {text} THEN CAST({text} AS REAL) END",
        date="round((julianday({month}) - 2440587.5) * 86400, 3) / 86400",
        duration="",
    ),
    "duckdb": _Dialect(
        character="chr",
        greatest="greatest",
        number="NULLIF(TRY_CAST({text} AS DOUBLE), CAST('NaN' AS DOUBLE))",
        date="epoch(TRY_CAST({month} AS TIMESTAMP)) / 86400",
        duration="epoch(TRY_CAST({text} AS INTERVAL))",
    ),
    "postgresql": _Dialect(
        character="chr",
        greatest="greatest",
        number="CASE WHEN {text} ~ {numeral} THEN CAST({text} AS DOUBLE PRECISION) END",
        date="CAST(EXTRACT(EPOCH FROM CAST({month} AS TIMESTAMP)) AS DOUBLE PRECISION) / 86400",
        duration="EXTRACT(EPOCH FROM CAST({text} AS INTERVAL))",
    ),
}


class SqlWriter:
    """Terms as SQL. It gathers what they read of the table, each under a short name."""

    def __init__(self, columns: Sequence[Column], dialect: str) -> None:
        check_choice("dialect", dialect, DIALECTS)
        self.dialect, self._is_sqlite = DIALECTS[dialect], dialect == "sqlite"
        self._columns = {column.name: (i, column) for i, column in enumerate(columns)}
        self._cells: dict[str, str] = {}

    def text(self, text: str) -> str:
        """A literal, in which quotes and control characters are only text."""
        if "\0" in text:
            raise InputError(f"SQL cannot hold the NUL character in {text!r}.")
        pieces = [
            f"{self.dialect.character}({ord(piece)})"
            if i % 2
            else "'" + piece.replace("'", "''") + "'"
            for i, piece in enumerate(re.split(r"([\x01-\x1f\x7f-\x9f\\])", text))
            if piece or not text
        ]
        return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"

    def source(self, table: str | Sequence[str]) -> str:
        """The table, or a schema and its table, as the first of the `reading_steps` reads it."""
        return ".".join(map(_name, [table] if isinstance(table, str) else table)) + " AS source"

    def reading_steps(self, ids: Sequence[str]) -> dict[str, list[str]]:
        """The columns of the query's first steps, which read what the tests so far need.

        The last of these steps also has the columns ``ids``, as ``id0``, ``id1`` and so on.
        """
        copied = [f"source.{_name(name)} AS id{i}" for i, name in enumerate(ids)]
        return {"cells": [*copied, *self._cells.values()] or ["1 AS nothing_read"]}

    def outputs(self, named: Sequence[tuple[str, str]]) -> list[str]:
        """The columns of the result, from pairs of an expression and the name that it gets."""
        return [f"{expression} AS {_name(name)}" for expression, name in named]

    def test(self, condition: Condition) -> str:
        """True where the condition holds, and false or NULL elsewhere. Empty if it always holds."""
        return " AND ".join(map(self._test, terms(condition)))

    def _test(self, term: Term) -> str:
        """True where the term holds, and false or NULL elsewhere."""
        if isinstance(term, Below | AtLeast):
            number = self._read(term.column, self._columns[term.column][1].unit or "number")
            return f"{number} {'<' if isinstance(term, Below) else '>='} {real(term.threshold)}"
        if isinstance(term, Equals | In):
            levels = [term.value] if isinstance(term, Equals) else term.values
            tests = [self._is_level(term.column, level) for level in levels] or ["1 = 0"]
            return tests[0] if len(tests) == 1 else joined(tests, "OR")
        text, levels = self._read(term.column, "text"), self._columns[term.column][1].levels
        not_a_number = [word for word in ("NaN", "nan") if word not in levels] or [""]
        return f"coalesce({text}, '') IN ('', {', '.join(map(self.text, not_a_number))})"

    def _is_level(self, name: str, level: str) -> str:
        """A level matches whichever type the table has it in, as `tables.values.spell` does."""
        text = self._read(name, "text")
        if is_plain(level) and abs(float(level)) < 2**53:
            is_code = f"{text} LIKE '0_%' AND {text} NOT LIKE '0.%'"  # "007" is not 7
            return f"({self._read(name, 'number')} = {real(float(level))} AND NOT ({is_code}))"
        if level in ("true", "false"):
            digit = str(int(level == "true"))  # SQLite has no booleans
            is_free = self._is_sqlite and digit not in self._columns[name][1].levels
            return f"lower({text}) IN ('{level}', '{digit if is_free else level}')"
        if read_time(level):
            spellings = {level, f"{level} 00:00:00", level.replace(" ", "T")}
            return f"{text} IN ({', '.join(map(self.text, sorted(spellings)))})"
        return f"{text} = {self.text(level)}"

    def _read(self, name: str, kind: str) -> str:
        """The short name of a column as text, a number, a date or a duration."""
        cell, alias = f"source.{_name(name)}", f"{kind}{self._columns[name][0]}"
        text = f"NULLIF(trim(CAST({cell} AS TEXT), {self.text(_SPACES)}), '')"
        month = f"CASE WHEN length({text}) = 7 THEN {text} || '-01' ELSE {text} END"
        if not (template := "{text}" if kind == "text" else getattr(self.dialect, kind)):
            raise InputError(f"SQLite has no durations. Give {name!r} as seconds, and fit again.")
        expression = template.format(cell=cell, text=text, month=month, numeral=_NUMERAL)
        self._cells[alias] = f"{expression} AS {alias}"
        return alias


def _name(name: str) -> str:
    if "\0" in name or not name:
        raise InputError(f"SQL cannot have the name {name!r}.")
    return '"' + name.replace('"', '""') + '"'


def real(number: float) -> str:
    """With an exponent, as DuckDB would otherwise read a decimal of limited length."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def joined(parts: Sequence[str], operator: str = "+") -> str:
    """Join in nested groups, since databases limit the depth of an expression."""
    while len(parts) > 20:
        parts = [joined(parts[i : i + 20], operator) for i in range(0, len(parts), 20)]
    return f"({f' {operator} '.join(parts)})"
