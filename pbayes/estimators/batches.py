"""Fit groups of patches to a first table, and to the batches of `partial_fit` that follow it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import compress, tee
from typing import Any

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.estimators.candidates import Group, observed_groups, single_groups
from pbayes.estimators.merged import EarlierRows, GroupRows, MeanField, MergedGroup, merge
from pbayes.estimators.training import TrainingSet
from pbayes.model.conditions import Equals, Missing, Term, terms
from pbayes.patches._fast.cells import Summary
from pbayes.patches._fast.sequence import PatchSequence
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior

#: Groups in turn, each with its patches as targets by conditions.
Solved = Iterator[tuple[Group, Summary]]


class FirstBatch:
    """Adds groups of patches to a table. The further arguments are those of `PatchSequence`."""

    def __init__(self, data: TrainingSet, ranked: Integers, *settings: Any) -> None:
        self._sequence = PatchSequence(*_ranked_rows(data, ranked), *settings)
        self._added: list[tuple[Group, Floats]] = []
        class_weight = np.bincount(data.labels, data.weight, len(ranked))[ranked].astype(float)
        self.rows = EarlierRows(class_weight, partial(_merge_table, data, ranked, self._added))

    def add(self, groups: Iterable[Group], prior: Prior, estimate: PointEstimate) -> Solved:
        """Add the groups' patches."""
        groups, again = tee(group for group in groups if group.conditions)
        summaries = self._sequence.add((group.cell for group in again), prior, estimate)
        for summary, group in zip(summaries, groups, strict=True):
            self._added.append((group._replace(cell=None), summary.theta))
            yield self._added[-1][0], summary


class LaterBatch:
    """Fits groups of patches again, to a new batch and the merged rows of the earlier ones.

    The patches before a group change too, and the group's merged rows must follow. Otherwise every
    column would count again what the first has learned, as in a stream that is sorted by class. So
    the rows lose the mean effect of the old patches, and get that of the new ones.

    The columns in ``changed`` have new intervals in this batch, or have lost their rare levels.
    Each comes with the levels that it still has, and its other conditions are forgotten.
    """

    def __init__(
        self,
        data: TrainingSet,
        ranked: Integers,
        earlier: EarlierRows,
        changed: Mapping[str, set[str]],
        shortcut: bool,
    ) -> None:
        self._scores, self._labels, self._weight = _ranked_rows(data, ranked)
        self._shortcut = shortcut
        self._most_cells = max((len(each.group.conditions) for each in earlier.groups), default=1)
        self._earlier: dict[Hashable, list[MergedGroup]] = defaultdict(list)  # one for each pass
        old, self._new = MeanField(earlier.class_weight), MeanField(earlier.class_weight)
        for merged in earlier.groups:
            rows = merged.rows._replace(scores=merged.rows.scores - old.scores(merged))
            if (valid := _still_valid(merged._replace(rows=rows), changed)).group.conditions:
                self._earlier[_key(merged.group)].append(valid)
            old.add(merged, merged.effect)
        self._merged: list[MergedGroup] = []
        class_weight = earlier.class_weight + np.bincount(self._labels, self._weight, len(ranked))
        self.rows = EarlierRows(class_weight, self._merged.copy)

    def add(self, groups: Iterable[Group], prior: Prior, estimate: PointEstimate) -> Solved:
        """Fit the groups' patches, with those of earlier conditions that this batch lacks."""
        for group in groups:
            passes = self._earlier[_key(group)]
            past = passes.pop(0) if passes else None
            if not past and group.cell.max() < 0:
                continue
            known = {each: i for i, each in enumerate(past.group.conditions)} if past else {}
            places = [known.setdefault(each, len(known)) for each in group.conditions]
            cell = np.array([*places, -1])[group.cell]
            rows = GroupRows(self._scores, self._labels, self._weight, cell)
            if past:
                moved = past.rows._replace(scores=past.rows.scores + self._new.scores(past))
                rows = GroupRows._make(map(np.concatenate, zip(rows, moved, strict=True)))

            most_cells = max(self._most_cells, len(known))
            sequence = PatchSequence(*rows[:3], most_cells, n_groups=1, shortcut=self._shortcut)
            [summary] = sequence.add([rows.cell], prior, estimate)
            merged = merge(Group(list(known), None, group.columns), rows, summary.theta)
            self._merged.append(merged)
            self._scores = self._scores + merged.effect[cell]
            if past:
                self._new.add(past, merged.effect)
            yield merged.group, summary


def _still_valid(merged: MergedGroup, changed: Mapping[str, set[str]]) -> MergedGroup:
    """The group without its conditions on the old intervals or the lost levels of some columns."""
    group, rows, effect = merged
    if changed.keys().isdisjoint(group.columns):
        return merged

    def is_valid(term: Term) -> bool:
        if term.column not in changed or isinstance(term, Missing):
            return True
        return isinstance(term, Equals) and term.value in changed[term.column]

    is_kept = np.array([all(map(is_valid, terms(each))) for each in group.conditions])
    rows = GroupRows(*(column[is_kept[rows.cell]] for column in rows))
    return MergedGroup(
        group._replace(conditions=list(compress(group.conditions, is_kept))),
        rows._replace(cell=np.cumsum(is_kept)[rows.cell] - 1),
        effect[np.append(is_kept, True)],
    )


def _key(group: Group) -> Hashable:
    """What a group has in common with its namesakes in other batches."""
    return group.columns or group.conditions[0]


def _ranked_rows(data: TrainingSet, ranked: Integers) -> tuple[Floats, Integers, Floats]:
    """The scores, labels and weights, with the classes in the order of their patches."""
    return data.scores()[:, ranked], np.argsort(ranked)[data.labels], data.weight


def _merge_table(
    data: TrainingSet, ranked: Integers, added: list[tuple[Group, Floats]]
) -> list[MergedGroup]:
    """Go through a finished fit again, and merge the rows as each group found them."""
    scores, labels, weight = _ranked_rows(data, ranked)
    position = {column.name: i for i, column in enumerate(data.used)}
    merged = []
    for whole, theta in added:
        if columns := [position[name] for name in whole.columns]:
            parts = [(next(observed_groups(data, columns, len(columns))), theta)]
        else:
            singles = single_groups(data, whole.conditions)
            parts = list(zip(singles, np.hsplit(theta, len(singles)), strict=True))
        for group, its_theta in parts:
            rows = GroupRows(scores, labels, weight, group.cell)
            merged.append(merge(whole._replace(conditions=group.conditions), rows, its_theta))
            scores += merged[-1].effect[group.cell]
    return merged
