"""The terms from which a compact model is built. They depend on the table, and not on a seed."""

import math
from collections.abc import Container, Iterator, Sequence

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import AtLeast, Below, Condition, Missing, from_codes
from pbayes.sampler.design import FEW_LEVELS
from pbayes.tables.encoding import Column, encode, is_ordered, n_codes, quantile_cuts
from pbayes.tables.frames import Frame
from pbayes.tables.values import Values

_MOST_LEVELS = 60
#: Rounding a threshold may move this share of an interval's rows across it.
_MOVED_BY_ROUNDING = 0.3


def vocabulary(
    columns: Sequence[Column], frame: Frame, weight: Floats, n_bins: int, monotone: Container[str]
) -> list[Condition]:
    """Common levels, round thresholds and gaps, and after all of those the plain opposites.

    A column that is named in ``monotone`` offers only its gaps and the two sides of each cut.
    """
    plain: list[Condition] = []
    opposites: list[Condition] = []
    for column in (column for column in columns if column.kind != "ignore"):
        values = frame[column.name]
        if column.kind == "numeric":
            for cut in _round_cuts(values, weight, n_bins):
                plain += [kind(column.name, cut, column.unit) for kind in (Below, AtLeast)]
        elif column.name in monotone:
            plain += (from_codes(column, codes) for codes in _sets_of_levels(column))
        else:
            mass = np.bincount(encode(column, values).astype(np.intp) + 1, weight, n_codes(column))
            n_levels = len(column.levels)
            common = np.sort(np.argsort(-mass[1 : n_levels + 1], kind="stable")[:_MOST_LEVELS])
            plain += [from_codes(column, [code]) for code in common.tolist()]
            opposites += (from_codes(column, codes) for codes in _sets_of_levels(column))
        if (values.codes < 0).any():
            plain.append(Missing(column.name))
    return [*plain, *opposites]


def _sets_of_levels(column: Column) -> Iterator[Sequence[int]]:
    n_levels = len(column.levels)
    if column.ordered or (n_levels <= FEW_LEVELS and is_ordered(column)):
        for cut in range(1, n_levels):
            yield from (range(cut), range(cut, n_levels))
    elif 2 < n_levels <= FEW_LEVELS and not column.has_more_levels:
        yield from ([code for code in range(n_levels) if code != gone] for gone in range(n_levels))


def _round_cuts(values: Values, weight: Floats, n_bins: int) -> list[float]:
    """Quantiles and a cut in each tail, each moved to the roundest number nearby."""
    mass = values.totals(weight)
    fine = quantile_cuts(values.numbers, mass, 3 * n_bins)
    cuts = {*quantile_cuts(values.numbers, mass, n_bins), *fine[:1], *fine[-1:]}

    def rounded(cut: float) -> float:
        is_below = values.numbers < cut
        room = _MOVED_BY_ROUNDING * min(mass.sum() / n_bins, mass @ is_below, mass @ ~is_below)
        size = 10.0 ** math.floor(math.log10(abs(cut) or 1))
        steps = (size * 10.0**-digits / part for digits in range(-1, 6) for part in (1, 2))
        nearby = (float(f"{round(cut / step) * step:.12g}") for step in steps)
        return next((x for x in nearby if mass @ (is_below != (values.numbers < x)) <= room), cut)

    return sorted(set(map(rounded, cuts)))
