"""Evaluate many conditions on many rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from pbayes.model.conditions import Condition, Mask, holds, number_terms
from pbayes.tables.frames import Frame

_CELLS_PER_CHUNK = 1 << 22  # numbers, or eight times as many truth values


class Masks:
    """Conditions as a Boolean matrix. A term that several share is evaluated once."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._terms, parts = number_terms(conditions)
        width = max([1, *map(len, parts)])
        padded = [part + [-1] * (width - len(part)) for part in parts]  # -1 is always true
        self._parts = np.array(padded, np.intp).reshape(len(parts), width).T

    def chunks(self, frame: Frame, width: int = 0) -> Iterator[tuple[slice, Mask]]:
        """Slices of the rows, each with its conditions-by-rows matrix.

        ``width`` is how many numbers the caller will hold for each row.
        """
        step = max(64, _CELLS_PER_CHUNK // max(self._parts.shape[1] // 8, width, 1))
        for start in range(0, frame.n_rows, step):
            rows = slice(start, min(start + step, frame.n_rows))
            met = np.ones((len(self._terms) + 1, rows.stop - start), bool)
            for position, term in enumerate(self._terms):
                met[position] = holds(term, frame, rows)
            mask = met[self._parts[0]]
            for part in self._parts[1:]:
                mask &= met[part]
            yield rows, mask
