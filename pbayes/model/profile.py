"""What a model keeps of its training rows, in order to explain itself by column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.tables.frames import Frame
from pbayes.tables.values import Values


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
    """

    frequencies: Floats
    shares: list[Floats]
    centres: list[Floats]
    importance: Floats
    pairs: Integers
    pair_strength: Floats


class Background(NamedTuple):
    """Rows from which a `Profile` is made once it is needed, as that can take longer than a fit."""

    columns: dict[str, Values]
    weight: Floats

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
