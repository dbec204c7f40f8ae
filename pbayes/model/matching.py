"""Evaluate many conditions on many rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import Condition, Equals, Mask, holds, number_terms, terms
from pbayes.tables.frames import Frame

_CELLS_PER_CHUNK = 1 << 22  # numbers, or eight times as many truth values
_FEWEST_FOR_LOOKUP = 8  # fewer conditions than this on the same columns are quicker as masks
_BITS_PER_LEVEL = 32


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


class Scorer:
    """Add up, for each row, the effects of the conditions that it meets.

    A row meets at most one of the equalities on a column, or on a pair of columns. Such a group
    is looked up by a key made of the row's levels, at a cost that does not grow with the number
    of levels. The other conditions are evaluated as `Masks`.

    Parameters
    ----------
    conditions
        Distinct conditions.
    effects
        What each condition adds to the score of each class.
    """

    def __init__(self, conditions: Sequence[Condition], effects: Floats) -> None:
        # Levels are numbered from 1 in each column, which leaves 0 for those in no condition.
        levels: defaultdict[str, dict[str, int]] = defaultdict(dict)
        groups: defaultdict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
        others = []
        for position, condition in enumerate(conditions):
            parts = terms(condition)
            equalities = [term for term in parts if isinstance(term, Equals)]
            key = 0
            for term in equalities[:2]:
                known = levels[term.column]
                key = key << _BITS_PER_LEVEL | known.setdefault(term.value, len(known) + 1)
            group = groups[tuple(term.column for term in equalities)]
            if 0 < len(equalities) == len(parts) <= 2 and key not in group:
                group[key] = position
            else:
                others.append(position)

        self._lookups = []
        for columns, group in groups.items():
            if len(group) < _FEWEST_FOR_LOOKUP:
                others.extend(group.values())
                continue
            # A last key above all others, with no effect, catches the rows that match none.
            keys = sorted(group)
            table = np.vstack([effects[[group[key] for key in keys]], np.zeros(effects.shape[1])])
            self._lookups.append((columns, np.array([*keys, np.iinfo(np.int64).max]), table))
        self._levels = dict(levels)
        self._masks = Masks([conditions[position] for position in others])
        self._effects = effects[others]

    def __call__(self, frame: Frame) -> Floats:
        """The sum of the effects for each row and class."""
        scores = np.zeros((frame.n_rows, self._effects.shape[1]))
        for rows, mask in self._masks.chunks(frame, width=len(self._effects)):
            scores[rows] = (self._effects.T @ mask).T
        level_of_code = {
            name: np.array([self._levels[name].get(level, 0) for level in frame[name].levels] + [0])
            for name in {name for columns, _, _ in self._lookups for name in columns}
        }
        for columns, keys, table in self._lookups:
            key = np.zeros(frame.n_rows, np.int64)
            for name in columns:
                key = key << _BITS_PER_LEVEL | level_of_code[name][frame[name].codes]
            found = np.searchsorted(keys, key)
            scores += table[np.where(keys[found] == key, found, -1)]
        return scores
