"""Evaluate many conditions on many rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pbayes.model.conditions import Condition, Equals, Mask, Term, holds, terms
from pbayes.tables.frames import Frame

_CELLS_PER_CHUNK = 1 << 22  # numbers, or eight times as many truth values
_FEWEST_FOR_LOOKUP = 8


class Masks:
    """Conditions as a Boolean matrix. A term that several share is evaluated once."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        numbered: dict[Term, int] = {}
        parts = [[numbered.setdefault(t, len(numbered)) for t in terms(c)] for c in conditions]
        width = max([1, *map(len, parts)])
        padded = [part + [-1] * (width - len(part)) for part in parts]  # -1: always true
        self._terms = list(numbered)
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


class Scorer:
    """Add up, for each row, the effects of the conditions that it meets.

    A row meets at most one of the equalities on a column, or on a pair of columns. Those are
    looked up, at a cost that does not grow with the number of levels.

    Parameters
    ----------
    conditions
        Distinct conditions.
    effects
        What each adds to the score of each class.
    """

    def __init__(self, conditions: Sequence[Condition], effects: NDArray[np.float64]) -> None:
        levels: defaultdict[str, dict[str, int]] = defaultdict(dict)
        families: defaultdict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
        others = []
        for position, condition in enumerate(conditions):
            parts = terms(condition)
            equalities = [term for term in parts if isinstance(term, Equals)]
            key = 0
            for term in equalities[:2]:
                known = levels[term.column]
                key = key << 32 | known.setdefault(term.value, len(known) + 1)
            family = families[tuple(term.column for term in equalities)]
            if 0 < len(equalities) == len(parts) <= 2 and key not in family:
                family[key] = position
            else:
                others.append(position)

        self._lookups = []
        for columns, family in families.items():
            if len(family) < _FEWEST_FOR_LOOKUP:
                others.extend(family.values())
                continue
            keys = sorted(family)
            table = np.vstack([effects[[family[key] for key in keys]], 0 * effects[:1]])
            self._lookups.append((columns, np.array([*keys, np.iinfo(np.int64).max]), table))
        self._levels = dict(levels)
        self._masks = Masks([conditions[position] for position in others])
        self._effects = effects[others]

    def __call__(self, frame: Frame) -> NDArray[np.float64]:
        """The rows-by-classes sums."""
        scores = np.zeros((frame.n_rows, self._effects.shape[1]))
        for rows, mask in self._masks.chunks(frame, width=len(self._effects)):
            scores[rows] = (self._effects.T @ mask).T
        recode = {
            name: np.array([self._levels[name].get(v, 0) for v in frame[name].levels] + [0])
            for name in {name for columns, _, _ in self._lookups for name in columns}
        }
        for columns, keys, table in self._lookups:
            key = np.zeros(frame.n_rows, np.int64)
            for name in columns:
                key = key << 32 | recode[name][frame[name].codes]
            found = np.searchsorted(keys, key)
            scores += table[np.where(keys[found] == key, found, -1)]
        return scores
