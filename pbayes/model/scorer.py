"""Add up the θ of the patches that fire on each row, in one list or in many."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.model.conditions import AtLeast, Condition, Equals, Term, holds, terms
from pbayes.model.matching import Masks
from pbayes.model.patches import Draws, Patches
from pbayes.tables.frames import Frame

_FEWEST_FOR_LOOKUP = 8  # fewer conditions than this on the same columns are quicker as masks


class _Group(NamedTuple):
    """Conditions that share a gate, and end in equalities or a threshold on the same columns."""

    gate: tuple[Term, ...]
    columns: tuple[str, ...]
    is_threshold: bool


class _Lookup(NamedTuple):
    """What a group adds to a row, in a table whose last column is for the rows that it misses.

    Attributes
    ----------
    find
        Finds each row's column of the table.
    outputs
        The table's rows, as places in the flattened draws by scores.
    """

    find: "_Finder"
    outputs: Integers
    table: Floats


class Scorer:
    """The scores of the lists in ``draws``.

    A row meets at most one of the equalities on a column or a pair of columns, and a run of the
    thresholds on a column. Such a group is looked up, at a cost that does not grow with its size.
    The other conditions are evaluated as `Masks`.
    """

    def __init__(
        self, conditions: Sequence[Condition], patches: Patches, draws: Draws, n_scores: int
    ) -> None:
        self._shape = (len(draws), n_scores)
        groups = _groups(conditions)
        group_of, place = np.full((2, len(conditions)), len(groups))
        for number, members in enumerate(groups.values()):
            positions = list(members.values())
            group_of[positions], place[positions] = number, np.arange(len(positions))
        others = np.flatnonzero(group_of == len(groups))
        place[others] = np.arange(len(others))

        condition, target = patches.condition[draws.patch], patches.target[draws.patch]
        output = np.repeat(np.arange(len(draws)), np.diff(draws.start)) * n_scores + target
        by_group = np.argsort(group_of[condition], kind="stable")
        ends = np.searchsorted(group_of[condition][by_group], np.arange(1, len(groups) + 1))
        *looked_up, masked = np.split(by_group, ends)

        self._lookups = []
        for (group, members), own in zip(groups.items(), looked_up, strict=True):
            outputs, row = np.unique(output[own], return_inverse=True)
            table = _summed(
                row, place[condition[own]], draws.theta[own], len(outputs), len(members) + 1
            )
            if group.is_threshold:
                table[:, :-1] = table[:, :-1].cumsum(axis=1)
            self._lookups.append(_Lookup(_Finder(group, list(members)), outputs, table))

        self._masks = Masks([conditions[position] for position in others.tolist()])
        self._blocks = []  # for each draw, the masks that it uses and their effects on the scores
        for first, end in pairwise(np.searchsorted(masked, draws.start)):
            own = masked[first:end]
            used, column = np.unique(place[condition[own]], return_inverse=True)
            effects = _summed(target[own], column, draws.theta[own], n_scores, len(used))
            self._blocks.append((used, effects))

    def __call__(self, frame: Frame) -> Floats:
        """The first list's scores, as rows by scores."""
        scores = np.empty((frame.n_rows, self._shape[1]))
        for rows, by_draw in self.by_draw(frame):
            scores[rows] = by_draw[0]
        return scores

    def by_draw(self, frame: Frame) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its draws-by-rows-by-scores scores."""
        finders = [lookup.find(frame) for lookup in self._lookups]
        widest = max([self._shape[0] * self._shape[1], *(len(used) for used, _ in self._blocks)])
        for rows, mask in self._masks.chunks(frame, width=widest):
            scores = np.concatenate([effects @ mask[used] for used, effects in self._blocks])
            for find, (_, outputs, table) in zip(finders, self._lookups, strict=True):
                scores[outputs] += table.take(find(rows), axis=1)
            yield rows, scores.reshape(*self._shape, -1).transpose(0, 2, 1)


def _summed(row: Integers, column: Integers, theta: Floats, *shape: int) -> Floats:
    sums = np.bincount(row * shape[1] + column, theta, shape[0] * shape[1])
    return sums.astype(np.float64).reshape(shape)


def _groups(conditions: Sequence[Condition]) -> dict[_Group, dict[tuple[Any, ...], int]]:
    """The groups that are worth a lookup, each with its conditions' positions by their values."""
    groups: defaultdict[Any, dict[tuple[Any, ...], int]] = defaultdict(dict)
    group: tuple[Any, ...]
    key: tuple[Any, ...]
    for position, condition in enumerate(conditions):
        match terms(condition):
            case (Equals() as first, Equals() as second):
                group, key = ((), (first.column, second.column), False), (first.value, second.value)
            case (*gate, Equals() as last) if len(gate) < 2:
                group, key = (tuple(gate), (last.column,), False), (last.value,)
            case (AtLeast() as last,):
                group, key = ((), (last.column,), True), (last.threshold,)
            case _:
                continue
        groups[group].setdefault(key, position)
    return {
        _Group(*group): dict(sorted(members.items()))
        for group, members in groups.items()
        if len(members) >= _FEWEST_FOR_LOOKUP
    }


class _Finder:
    """Finds the place of each row among a group's sorted values, or -1."""

    def __init__(self, group: _Group, values: list[tuple[Any, ...]]) -> None:
        self._group = group
        if group.is_threshold:
            self._keys = np.ravel(values)
            return
        # Levels are numbered from 1 in each column, which leaves 0 for those in no condition.
        self._numbers = [
            {level: i for i, level in enumerate(sorted(set(levels)), 1)}
            for levels in zip(*values, strict=True)
        ]
        digits = [[numbers[each[i]] for each in values] for i, numbers in enumerate(self._numbers)]
        self._keys = self._key(list(np.array(digits)))

    def _key(self, digits: Sequence[Integers]) -> Integers:
        return digits[0] if len(digits) == 1 else digits[0] << 32 | digits[1]

    def __call__(self, frame: Frame) -> Callable[[slice], Integers]:
        """A function from a slice of the frame's rows to their places."""
        columns = [frame[name] for name in self._group.columns]
        if self._group.is_threshold:
            numbers = np.append(columns[0].numbers, np.nan)
            places = np.where(np.isnan(numbers), 0, np.searchsorted(self._keys, numbers, "right"))
            return lambda rows: places[columns[0].codes[rows]] - 1
        number_of_code = [
            np.array([*(numbers.get(level, 0) for level in column.levels), 0], np.int64)
            for numbers, column in zip(self._numbers, columns, strict=True)
        ]

        def find(rows: slice) -> Integers:
            pairs = zip(number_of_code, columns, strict=True)
            key = self._key([numbers[column.codes[rows]] for numbers, column in pairs])
            place = np.minimum(np.searchsorted(self._keys, key), len(self._keys) - 1)
            is_met = self._keys[place] == key
            for term in self._group.gate:
                is_met &= holds(term, frame, rows)
            return np.where(is_met, place, -1)

        return find
