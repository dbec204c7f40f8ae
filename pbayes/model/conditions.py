"""Conditions on a row, which the patch paper calls "tests" and writes as T."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError
from pbayes.tables.dates import read_dates
from pbayes.tables.encoding import Column, between, is_ordered, n_codes
from pbayes.tables.frames import Frame, as_frame
from pbayes.tables.times import Unit, unit_of, write_time
from pbayes.tables.values import Values, number, spell

Mask = NDArray[np.bool_]


class Condition:
    """Something that is true or false of a row. Join two with ``&``."""

    __slots__ = ()

    def __and__(self, other: "Condition") -> "And":
        return And(self, other)

    def covers(self, X: Any) -> Mask:
        """Which rows of a table meet the condition."""
        frame = as_frame(X)
        mask = np.ones(frame.n_rows, bool)
        for term in terms(self):
            if term.column not in frame.names:
                raise InputError(f"The table has no column {term.column!r}, which '{self}' needs.")
            values = frame[term.column]
            if _is_on_times(term):
                values = read_dates(values, term.column)
            mask &= term._holds(values, slice(None))
        return mask


@dataclass(frozen=True, slots=True)
class Term(Condition):
    """A condition on one column."""

    column: str

    def _holds(self, values: Values, rows: slice) -> Mask:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Equals(Term):
    """The column has this value. ``1``, ``1.0`` and ``"1"`` are the same value."""

    value: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _level(self.value, self.column))

    def __str__(self) -> str:
        return f"{self.column} = {self.value}"

    def _holds(self, values: Values, rows: slice) -> Mask:
        return values.codes[rows] == values.positions.get(self.value, -2)  # no row has code -2


@dataclass(frozen=True, slots=True)
class In(Term):
    """The column has one of these values."""

    values: Iterable[Any]

    def __post_init__(self) -> None:
        if isinstance(self.values, str):
            raise InputError(f"In({self.column!r}, ...) takes a list of values, not one text.")
        levels = sorted({_level(value, self.column) for value in self.values})
        object.__setattr__(self, "values", tuple(levels))

    def __str__(self) -> str:
        return f"{self.column} in {{{', '.join(self.values)}}}"

    def _holds(self, values: Values, rows: slice) -> Mask:
        wanted = np.zeros(len(values.distinct) + 1, bool)
        wanted[[values.positions[v] for v in self.values if v in values.positions]] = True
        return wanted[values.codes[rows]]


@dataclass(frozen=True, slots=True)
class _Comparison(Term):
    threshold: float
    unit: Unit = field(default="", compare=False, repr=False)

    @property
    def threshold_text(self) -> str:
        """The threshold as it is shown: a number, a date or a duration."""
        return amount_text(self.threshold, self.unit)

    def __post_init__(self) -> None:
        text = spell(self.threshold) or ""
        threshold = number(text)
        object.__setattr__(self, "unit", self.unit or unit_of([text]))
        if not math.isfinite(threshold):
            raise InputError(
                f"The threshold on {self.column!r} must be a finite number, not {self.threshold!r}."
            )
        object.__setattr__(self, "threshold", threshold)


@dataclass(frozen=True, slots=True)
class Below(_Comparison):
    """The column holds a number, date or duration less than the threshold."""

    def __str__(self) -> str:
        return f"{self.column} < {self.threshold_text}"

    def _holds(self, values: Values, rows: slice) -> Mask:
        return values.row_numbers[rows] < self.threshold


@dataclass(frozen=True, slots=True)
class AtLeast(_Comparison):
    """The column holds a number, date or duration that is not less than the threshold."""

    def __str__(self) -> str:
        return f"{self.column} >= {self.threshold_text}"

    def _holds(self, values: Values, rows: slice) -> Mask:
        return values.row_numbers[rows] >= self.threshold


@dataclass(frozen=True, slots=True)
class Missing(Term):
    """The column has no value."""

    def __str__(self) -> str:
        return f"{self.column} is missing"

    def _holds(self, values: Values, rows: slice) -> Mask:
        return values.codes[rows] < 0


_TERMS = frozenset({Equals, In, Below, AtLeast, Missing})


@dataclass(frozen=True, slots=True, init=False)
class And(Condition):
    """All of these conditions hold. With none, it is true of every row."""

    parts: tuple[Term, ...]

    def __init__(self, *parts: Condition) -> None:
        # A fit makes very many pairs of plain terms, so it pays to skip flattening those.
        are_terms = _TERMS.issuperset(map(type, parts))
        object.__setattr__(self, "parts", parts if are_terms else sum(map(terms, parts), ()))

    def __str__(self) -> str:
        phrases: list[str] = []
        for before, term in zip((None, *self.parts), self.parts, strict=False):
            is_upper_end = isinstance(term, Below) and before and before.column == term.column
            if is_upper_end and isinstance(before, AtLeast):
                phrases[-1] = f"{before.threshold_text} <= {term}"
            else:
                phrases.append(str(term))
        return " and ".join(phrases) or "always"


def _is_on_times(term: Term) -> bool:
    if isinstance(term, Equals | In):
        return bool(unit_of([term.value] if isinstance(term, Equals) else term.values))
    return isinstance(term, _Comparison) and bool(term.unit)


def amount_text(amount: float, unit: Unit) -> str:
    """A number in the words of its unit."""
    return write_time(amount, unit) if unit else spell(amount) or ""


def _level(value: Any, column: str) -> str:
    level = spell(value)
    if level is None:
        raise InputError(f"No value equals {value!r}. Use Missing({column!r}).")
    return level


def terms(condition: Condition) -> tuple[Term, ...]:
    """The conditions on single columns that must all hold."""
    if isinstance(condition, And):
        return condition.parts
    if type(condition) in _TERMS and isinstance(condition, Term):
        return (condition,)
    raise InputError(f"{condition!r} is not a condition. Build one from pbayes.conditions.")


def number_terms(conditions: Iterable[Condition]) -> tuple[list[Term], list[list[int]]]:
    """The distinct terms of some conditions, and each condition as positions among them.

    >>> number_terms([Missing("a") & Missing("b"), Missing("b")])
    ([Missing(column='a'), Missing(column='b')], [[0, 1], [1]])
    """
    positions: dict[Term, int] = {}
    numbered = [
        [positions.setdefault(term, len(positions)) for term in terms(condition)]
        for condition in conditions
    ]
    return list(positions), numbered


def holds(term: Term, frame: Frame, rows: slice = slice(None)) -> Mask:
    """Whether each of these rows meets the term."""
    return term._holds(frame[term.column], rows)


def conjunction(parts: Iterable[Condition]) -> Condition:
    """The condition that all parts hold: an `And`, or the term itself if there is only one."""
    whole = And(*parts)
    return whole.parts[0] if len(whole.parts) == 1 else whole


def from_codes(column: Column, codes: Iterable[int]) -> Condition:
    """The condition that a column has one of these codes.

    The code for a missing value must come alone, and the codes of a numeric column must be
    neighbours. A run of numbers at either end of an ordered nominal column becomes a threshold.
    """
    codes = sorted(set(codes))
    first, last, missing = codes[0], codes[-1], n_codes(column) - 1
    is_run = last - first + 1 == len(codes)
    if first == missing:
        return Missing(column.name)
    if last == missing or (column.kind == "numeric" and not is_run):
        raise ValueError(f"No condition stands for the codes {codes} of {column.name!r}.")
    if column.kind == "numeric":
        lower = [AtLeast(column.name, column.cuts[first - 1], column.unit)] if first > 0 else []
        upper = [Below(column.name, column.cuts[last], column.unit)] if last < missing - 1 else []
        # A column without cuts has one interval, which holds every number.
        return conjunction([*lower, *upper] or [AtLeast(column.name, np.finfo(float).min)])
    if len(codes) == 1:
        return Equals(column.name, column.levels[first])
    if is_run and (first == 0) != (last == missing - 1) and is_ordered(column):
        gap = last if first == 0 else first - 1
        cut = between(number(column.levels[gap]), number(column.levels[gap + 1]))
        return (Below if first == 0 else AtLeast)(column.name, cut, column.unit)
    return In(column.name, [column.levels[code] for code in codes])
