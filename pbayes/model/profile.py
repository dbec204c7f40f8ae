"""What a model keeps of its training rows, to explain itself and to notice unlike rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.tables.encoding import Column, encode, n_codes, quantile_cuts
from pbayes.tables.frames import Frame
from pbayes.tables.values import Values

_N_BINS = 20


@dataclass(frozen=True, eq=False)
class Histogram:
    """How many training rows had each value of one column.

    Attributes
    ----------
    cuts
        Those of a numeric column, at its quantiles, however few of them the model uses.
    counts
        The `count_cells` of the rows. If they had weights, a second line has the weighted counts.
    """

    cuts: tuple[float, ...]
    counts: Floats


def count_cells(column: Column, values: Values, weight: Floats | None = None) -> Floats:
    """Return the rows in each level or interval, then those with a gap, and then all others."""
    size = n_codes(column) + 1
    return np.bincount(encode(column, values).astype(np.intp) % size, weight, size).astype(float)


@dataclass(frozen=True, eq=False)
class Profile:
    """Summaries of some background rows, for the conditions of one model.

    Attributes
    ----------
    frequencies
        For each condition in turn, the share of the rows that meets each subset of its parts.
    shares, centres
        For each column, the share of the rows with each code and then with an unknown value, and
        the mean number in each interval.
    importance
        For each column, the mean size of its contribution.
    pairs, pair_strength
        The strongest pairs of columns, as two positions each, and their mean interaction.
    histograms
        For each column, what new rows are compared with.
    """

    frequencies: Floats
    shares: list[Floats]
    centres: list[Floats]
    importance: Floats
    pairs: Integers
    pair_strength: Floats
    histograms: list[Histogram]


class Background(NamedTuple):
    """Rows from which a `Profile` is made once it is needed, as that can take longer than a fit."""

    columns: dict[str, Values]
    weight: Floats
    #: The last batch of a stream need not be like the rest, so its histograms count no rows.
    is_whole: bool = True

    def histograms(self, columns: Sequence[Column]) -> list[Histogram]:
        """Return a histogram of each column. That of an ignored one is empty."""
        weights: list[Floats | None] = [None]
        if (self.weight != 1).any():
            # Weights that are not counts of cases are scaled to Kish's effective sample size.
            share, are_counts = self.weight / self.weight.sum(), not (self.weight % 1).any()
            weights.append(self.weight if are_counts else share / (share @ share))

        def histogram(column: Column) -> Histogram:
            if column.kind == "ignore":
                return Histogram((), np.zeros((1, 0)))
            values = self.columns[column.name]
            cuts: tuple[float, ...] = ()
            if column.kind == "numeric":
                codes = values.codes.astype(np.intp) + 1
                mass = np.bincount(codes, self.weight, len(values.distinct) + 1)[1:]
                cuts = quantile_cuts(values.numbers, mass, _N_BINS)
            counts = [count_cells(replace(column, cuts=cuts), values, each) for each in weights]
            return Histogram(cuts, np.round(counts, 2) * self.is_whole)

        return list(map(histogram, columns))

    def sample(self, most_rows: int) -> tuple[Frame, Floats]:
        """All the rows or, of many, a sample that is the same every time."""
        names, values = tuple(self.columns), list(self.columns.values())
        frame = Frame(names, True, len(self.weight), values.__getitem__)
        if frame.n_rows <= most_rows:
            return frame, self.weight
        # Evenly spaced draws along the total weight, in a fixed shuffle.
        order = np.random.default_rng(0).permutation(frame.n_rows)
        total = np.cumsum(self.weight[order])
        drawn = order[np.searchsorted(total, (np.arange(most_rows) + 0.5) * total[-1] / most_rows)]
        rows, counts = np.unique(drawn, return_counts=True)
        return frame.take(rows), counts.astype(float)
