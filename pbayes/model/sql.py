"""A model as one SQL query that gives its probabilities."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pbayes.errors import InputError, check_choice
from pbayes.model.conditions import AtLeast, Below, Equals, In, Term, terms
from pbayes.model.contents import ModelContents
from pbayes.tables.encoding import Column
from pbayes.tables.numerals import is_plain
from pbayes.tables.times import read_time

#: The most patches in a query, over all draws, and the most scores: SQLite allows 127 arguments.
_MOST_PATCHES, _MOST_SCORES, _MOST_CLASSES = 10_000, 1000, 100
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


def to_sql(
    model: ModelContents, table: str | Sequence[str], dialect: str, ids: Sequence[str]
) -> str:
    """The query, in four steps: read the cells, add up the scores, exponentiate, and divide."""
    check_choice("dialect", dialect, DIALECTS)
    _check_model(model)
    words, n_classes = _Words(model.columns, dialect), len(model.classes)
    sums = _sums(model, words)
    scores = [[f"s{d}_{c}" for c in range(n_classes)] for d in range(len(sums) // n_classes)]
    copied = [f"id{i}" for i in range(len(ids))]

    def pulled(draw: int, c: int) -> str:
        if len(scores) == 1 or model.spread == 1:
            return scores[draw][c]
        return f"({_real(1 - model.spread)} * m{c} + {_real(model.spread)} * {scores[draw][c]})"

    def odds(draw: int, c: int) -> str:
        top = f"{words.dialect.greatest}({', '.join(pulled(draw, k) for k in range(n_classes))})"
        # PostgreSQL refuses an exponential that underflows.
        return (
            f"exp({words.dialect.greatest}({pulled(draw, c)} - {top}, -700)) AS {scores[draw][c]}"
        )

    def mean(parts: list[str]) -> str:
        return f"{_sum(parts)} / {len(parts)}" if len(parts) > 1 else parts[0]

    names = [name for draw in scores for name in draw]
    kept_ids = [f"source.{_name(name)} AS {alias}" for name, alias in zip(ids, copied, strict=True)]
    steps = {
        "cells": [*kept_ids, *words.cells.values()] or ["1 AS nothing_read"],
        "scores": [*copied, *(f"{s} AS {name}" for s, name in zip(sums, names, strict=True))],
        "means": ["*", *(f"{mean([d[c] for d in scores])} AS m{c}" for c in range(n_classes))],
        "odds": [*copied, *(odds(d, c) for d in range(len(scores)) for c in range(n_classes))],
        "shares": [
            *copied,
            *(f"{mean([f'{d[c]} / {_sum(d)}' for d in scores])} AS p{c}" for c in range(n_classes)),
        ],
    }
    if len(scores) == 1:
        del steps["means"]

    path = [table] if isinstance(table, str) else list(table)
    source, query = f"{'.'.join(map(_name, path))} AS source", []
    for step, columns in steps.items():
        query.append(f"pbayes_{step} AS MATERIALIZED (\n{_select(columns, source)}\n)")
        source = f"pbayes_{step}"
    return "WITH " + ",\n".join(query) + "\n" + _select(_outputs(model, words, ids), source)


def _check_model(model: ModelContents) -> None:
    if model.needs_base or model.link is not None:
        needs = "another model's probabilities" if model.needs_base else "your own likelihood"
        raise InputError(f"This model needs {needs}, which a query cannot compute.")
    n_patches = len(model.patches if model.draws is None else model.draws.patch)
    n_scores = len(model.classes) * (1 if model.draws is None else len(model.draws))
    if len(model.classes) > _MOST_CLASSES:
        raise InputError(f"A query can have {_MOST_CLASSES} classes. Group them.")
    if n_patches > _MOST_PATCHES or n_scores > _MOST_SCORES:
        raise InputError(
            f"This model is too large for a query: it adds up {n_patches:,} patches into "
            f"{n_scores:,} scores, and the limits are {_MOST_PATCHES:,} and {_MOST_SCORES:,}. Make "
            "a compact one, with pbayes.compact or 'pbayes fit --compact 30'."
        )


def _sums(model: ModelContents, words: "_Words") -> list[str]:
    """The score of each class, draw after draw."""
    patches, draws = model.patches, model.draws
    start, patch, theta = [0, len(patches)], range(len(patches)), patches.theta
    if draws is not None:
        start, patch, theta = draws.start, draws.patch, draws.theta  # type: ignore[assignment]
    sums = []
    for first, end in pairwise(start):
        by_class = defaultdict(list)
        for entry in range(first, end):
            condition = model.conditions[patches.condition[patch[entry]]]
            test, size = " AND ".join(map(words.test, terms(condition))), _real(theta[entry])
            case = f"\n      CASE WHEN {test} THEN {size} ELSE 0 END" if test else size
            by_class[patches.target[patch[entry]]].append(case)
        each = (_sum(by_class[c] or ["0"]) for c in range(len(model.classes)))
        sums += [f"CAST({total} AS DOUBLE PRECISION)" for total in each]
    return sums


def _outputs(model: ModelContents, words: "_Words", ids: Sequence[str]) -> list[str]:
    labels = model.classes.tolist()
    shares = [f"p{c}" for c in range(len(labels))]
    top = f"{words.dialect.greatest}({', '.join(shares)})"
    literals = [str(x) if type(x) in (int, float) else words.text(str(x)) for x in labels]
    cases = " ".join(f"WHEN {p} THEN {x}" for p, x in zip(shares, literals, strict=True))
    return [
        *(f"id{i} AS {_name(name)}" for i, name in enumerate(ids)),
        f"CASE {top} {cases} END AS prediction",
        *(f"{p} AS {_name(f'p_{label}')}" for p, label in zip(shares, labels, strict=True)),
    ]


class _Words:
    """Terms as SQL. ``cells`` gathers what they read of the table, each under a short name."""

    def __init__(self, columns: Sequence[Column], dialect: str) -> None:
        self.dialect, self._is_sqlite = DIALECTS[dialect], dialect == "sqlite"
        self._columns = {column.name: (i, column) for i, column in enumerate(columns)}
        self.cells: dict[str, str] = {}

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

    def test(self, term: Term) -> str:
        """True where the term holds, and false or NULL elsewhere."""
        if isinstance(term, Below | AtLeast):
            number = self._read(term.column, self._columns[term.column][1].unit or "number")
            return f"{number} {'<' if isinstance(term, Below) else '>='} {_real(term.threshold)}"
        if isinstance(term, Equals | In):
            levels = [term.value] if isinstance(term, Equals) else term.values
            tests = [self._is_level(term.column, level) for level in levels] or ["1 = 0"]
            return tests[0] if len(tests) == 1 else _sum(tests, "OR")
        text, levels = self._read(term.column, "text"), self._columns[term.column][1].levels
        not_a_number = [word for word in ("NaN", "nan") if word not in levels] or [""]
        return f"coalesce({text}, '') IN ('', {', '.join(map(self.text, not_a_number))})"

    def _is_level(self, name: str, level: str) -> str:
        """A level matches whichever type the table has it in, as `tables.values.spell` does."""
        text = self._read(name, "text")
        if is_plain(level) and abs(float(level)) < 2**53:
            is_code = f"{text} LIKE '0_%' AND {text} NOT LIKE '0.%'"  # "007" is not 7
            return f"({self._read(name, 'number')} = {_real(float(level))} AND NOT ({is_code}))"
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
        self.cells[alias] = f"{expression} AS {alias}"
        return alias


def _name(name: str) -> str:
    if "\0" in name or not name:
        raise InputError(f"SQL cannot have the name {name!r}.")
    return '"' + name.replace('"', '""') + '"'


def _real(number: float) -> str:
    """With an exponent, as DuckDB would otherwise read a decimal of limited length."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def _sum(parts: Sequence[str], operator: str = "+") -> str:
    """Join in nested groups, since databases limit the depth of an expression."""
    while len(parts) > 20:
        parts = [_sum(parts[i : i + 20], operator) for i in range(0, len(parts), 20)]
    return f"({f' {operator} '.join(parts)})"


def _select(columns: Sequence[str], source: str) -> str:
    return "  SELECT\n    " + ",\n    ".join(columns) + f"\n  FROM {source}"
