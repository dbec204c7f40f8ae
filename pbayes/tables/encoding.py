"""How the values of a column become integer codes, and how that is learned from a table."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.tables import limits
from pbayes.tables.amounts import are_amounts
from pbayes.tables.frames import Frame
from pbayes.tables.names import column_name
from pbayes.tables.times import Unit, unit_of
from pbayes.tables.values import Values, is_plain_number, number

Kind = Literal["nominal", "numeric", "ignore"]

#: The code of a value that the column was not learned with.
UNSEEN = -1
#: A column of numbers with no more distinct values than this is a flag, a code or a small count.
FEW_VALUES = 10
#: A cut here sets an infinite value apart from every finite one.
_NEARLY_INFINITE = 1e308

_ID_NAME = re.compile(
    r"^(?i:unnamed: ?\d+|__index_level_\d+__|level_0|column_?1|#|)$"
    r"|(^|[\W_])(?i:id|idx|index|row|key)$|[a-z]I[Dd]$"
    r"|^(?i:(row|record|serial|case|line|s[lr]?)[\W_]*(number|num|n[or])\.?)$"
)


@dataclass(frozen=True)
class Column:
    """A column as a model knows it.

    Attributes
    ----------
    name
        Its name; "x0", "x1" and so on for a table without names.
    kind
        "nominal", "numeric", or "ignore" for one that was left out.
    levels
        The values seen in a nominal column, as text.
    cuts
        The thresholds between the intervals of a numeric column. An interval includes its
        lower end.
    unit
        "date" if its numbers are days since 1970, and "duration" if they are seconds.
    ordered
        Whether the table declared its levels to be in this order.
    has_gaps
        Whether a value was missing in training. None where that is not known.
    has_more_levels
        Whether training saw more levels than a compact model has kept.
    date_order
        How training wrote the numbers of its dates, such as "m/d/y". Empty if that did not matter.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    unit: Unit = ""
    ordered: bool = False
    has_gaps: bool | None = field(default=None, compare=False)
    has_more_levels: bool = False
    date_order: str = ""


def n_codes(column: Column) -> int:
    """One code for each level or interval, and a last one for a missing value."""
    return len(column.cuts) + 2 if column.kind == "numeric" else len(column.levels) + 1


def is_ordered(column: Column) -> bool:
    """Whether the codes, the last apart, stand for ascending numbers."""
    if column.kind == "numeric":
        return True
    numbers = np.array([number(level) for level in column.levels])
    return bool(len(numbers) and np.isfinite(numbers).all() and (np.diff(numbers) > 0).all())


def encode(column: Column, values: Values) -> NDArray[np.integer]:
    """The code of each row, or `UNSEEN`."""
    table = np.append(_codes_of_distinct(column, values), n_codes(column) - 1)
    return table.astype(np.min_scalar_type(-n_codes(column)))[values.codes]


def unseen_values(column: Column, values: Values) -> list[str]:
    """The values that are not a level of a nominal column, or not a number in a numeric one."""
    codes = np.flatnonzero(_codes_of_distinct(column, values) == UNSEEN)
    return [values.spelling(int(code)) for code in codes]


def _codes_of_distinct(column: Column, values: Values) -> NDArray[np.integer]:
    if column.kind == "numeric":
        intervals = np.searchsorted(column.cuts, values.numbers, side="right")
        return np.where(np.isnan(values.numbers), UNSEEN, intervals)
    codes = {level: code for code, level in enumerate(column.levels)}
    return np.array([codes.get(level, UNSEEN) for level in values.levels], dtype=np.intp)


def learn_columns(
    frame: Frame,
    weight: NDArray[np.float64],
    n_bins: int,
    column_types: Mapping[str, str] | None = None,
) -> tuple[Column, ...]:
    """Decide each column's kind, and find its levels or its cuts at weighted quantiles."""
    kinds = checked_kinds(column_types or {}, frame.names)
    untyped = [name for name in frame.names if name not in kinds]
    row_names = [name for name in untyped if _names_rows(name, frame[name], weight)]
    if row_names:
        warnings.warn(
            f"Left out {listed(row_names)}: nearly every row has a value of its own there, as in "
            "a name or an id. To keep such a column, set its type (column_types, or --nominal).",
            PbayesWarning,
            stacklevel=2,
        )
    kinds |= dict.fromkeys(row_names, "ignore")
    return tuple(
        Column(name, "ignore")
        if kinds.get(name) == "ignore"
        else _learn_column(name, frame[name], weight, n_bins, kinds.get(name))
        for name in frame.names
    )


def with_new_values(
    column: Column, frame: Frame, weight: NDArray[np.float64], n_bins: int, kind: str | None
) -> Column:
    """The column, with new levels added.

    One that has had neither levels nor cuts is learned now, as the ``kind`` that the user set.
    """
    if column.kind == "ignore":
        return column
    if (frame[column.name].codes < 0).any():
        column = replace(column, has_gaps=True)
    if column.cuts:
        return column
    if not column.levels:
        kind = "numeric" if column.kind == "numeric" else kind
        return _learn_column(column.name, frame[column.name], weight, n_bins, kind)
    levels = {*column.levels, *frame[column.name].levels}
    if len(levels) == len(column.levels):
        return column
    return replace(column, levels=_sorted_levels(column.name, list(levels)), ordered=False)


def checked_kinds(column_types: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    """The types that the user set, by the columns' names."""
    if not isinstance(column_types, Mapping):
        raise InputError("column_types must be a dict from column name to type.")
    column_types = {column_name(label, names): kind for label, kind in column_types.items()}
    if unknown := [name for name in column_types if name not in names]:
        raise InputError(
            f"A type is set for {listed(unknown)}, but the columns are {listed(names, 12)}."
        )
    if wrong := [kind for kind in column_types.values() if kind not in get_args(Kind)]:
        raise InputError(f"{listed(wrong)} is not a column type. Use {listed(get_args(Kind))}.")
    return dict(column_types)


def _words(values: Values) -> list[str]:
    """The values that are not numbers, or are codes like "007"."""
    if not isinstance(values.distinct, list):
        return []
    words = [level for level in values.distinct if not is_plain_number(level)]
    return [] if words and (unit_of(values.distinct) or are_amounts(values.distinct)) else words


def _names_rows(name: str, values: Values, weight: NDArray[np.float64]) -> bool:
    is_present, distinct = values.codes >= 0, len(values.distinct)
    if distinct <= 0.9 * max(int(is_present.sum()), 19):
        return False
    # A row that counts many cases gives each of them the same value, as repeated rows would.
    are_counts = not (weight % 1).any()
    if is_present.sum() < 20 or (are_counts and distinct <= 0.9 * weight[is_present].sum()):
        return False
    if values.categorical or len(_words(values)) > distinct / 2:
        return True
    # Measurements are often all different too, so a column of numbers must also be called an id.
    return bool(_ID_NAME.search(name) and np.all(values.numbers == np.round(values.numbers)))


def _learn_column(
    name: str, values: Values, weight: NDArray[np.float64], n_bins: int, kind: str | None
) -> Column:
    unit = unit_of(values.distinct) if isinstance(values.distinct, list) else ""
    has_gaps = bool(values.codes.min(initial=0) < 0)
    column = Column(name, "numeric", unit=unit, has_gaps=has_gaps, date_order=values.date_order)
    if (kind or _infer_kind(name, values, weight)) == "nominal":
        levels = _sorted_levels(name, values.levels)
        levels = tuple(values.levels) if values.ordered else levels
        return replace(column, kind="nominal", levels=levels, ordered=values.ordered)
    if words := unseen_values(column, values):
        raise InputError(
            f"Column {name!r} is set to be numeric but holds {listed(words)}. Correct those "
            "cells, or read them as missing (missing=, or --missing)."
        )
    mass = np.bincount(values.codes.astype(np.intp) + 1, weight, len(values.distinct) + 1)[1:]
    lowest = [-_NEARLY_INFINITE] if np.isneginf(values.numbers).any() else []
    highest = [_NEARLY_INFINITE] if np.isposinf(values.numbers).any() else []
    cuts = {*lowest, *quantile_cuts(values.numbers, mass, n_bins), *highest}
    return replace(column, cuts=tuple(sorted(cuts)))


def _infer_kind(name: str, values: Values, weight: NDArray[np.float64]) -> Kind:
    distinct = len(values.distinct)
    if values.categorical:
        return "nominal"
    if words := _words(values):
        if (
            distinct - len(words) > max(FEW_VALUES, 4 * len(words))
            and np.isnan(values.numbers).any()
        ):
            warnings.warn(
                f"Column {name!r} is mostly numbers, but is taken as nominal because of "
                f"{listed(words, 3)}. If that marks a gap, read it as missing (missing=, or "
                "--missing). To keep it nominal, set its type (column_types, or --nominal).",
                PbayesWarning,
                stacklevel=2,
            )
        return "nominal"
    # In a tiny table even measurements have few values; codes are known by being repeated.
    rows = np.maximum(weight, 1)[values.codes >= 0].sum()
    return "nominal" if distinct <= FEW_VALUES and rows >= 2 * distinct else "numeric"


def _sorted_levels(name: str, levels: list[str]) -> tuple[str, ...]:
    if len(levels) > limits.MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} different values, and the limit is "
            f"{limits.MAX_LEVELS:,}. Group its rare values, or leave it out (column_types, or "
            "--ignore)."
        )
    if any(math.isnan(number(level)) for level in levels):
        return tuple(sorted(levels))
    return tuple(sorted(levels, key=lambda level: (number(level), level)))


def quantile_cuts(
    numbers: NDArray[np.float64], mass: NDArray[np.number], n_bins: int
) -> tuple[float, ...]:
    """Cut in the gaps between finite values that lie nearest to the quantiles."""
    finite = np.isfinite(numbers)
    numbers, merged = np.unique(numbers[finite], return_inverse=True)
    gaps = np.arange(len(numbers) - 1)
    if len(numbers) > n_bins:
        mass = _capped(np.bincount(merged, mass[finite]), n_bins)
        share = np.cumsum(mass) / mass.sum()
        nearest = np.interp(np.arange(1, n_bins) / n_bins, share[:-1], gaps)
        gaps = np.unique(np.floor(nearest + 0.5 - 1e-6).astype(np.intp))
    return tuple(between(numbers[gap], numbers[gap + 1]) for gap in gaps)


def _capped(mass: NDArray[np.number], n_bins: int) -> NDArray[np.number]:
    """The weight of each value, but at most that of one interval.

    Plain quantiles of a column that is nine tenths zeros would spend nine tenths of the cuts there.
    """
    # If the k heaviest values take an interval each, the others share the rest evenly.
    descending = np.sort(mass)[::-1]
    even_share = np.cumsum(descending[::-1])[::-1][:n_bins] / np.arange(n_bins, 0, -1)
    return np.minimum(mass, even_share[np.argmax(descending[:n_bins] <= even_share)])


def between(low: float, high: float) -> float:
    """A threshold in (low, high] that reads well: the midpoint, rounded as far as the gap allows.

    >>> between(44, 45), between(1210, 1396), between(0.31, 0.38)
    (45.0, 1300.0, 0.34)
    """
    low, high = float(low), float(high)
    middle, reach = low / 2 + high / 2, high / 4 - low / 4
    if low.is_integer() and high == low + 1:
        return high
    for digits in range(1, 18):
        short = float(f"{middle:.{digits}g}")
        if low < short <= high and abs(short - middle) <= reach:
            return short
    return high
