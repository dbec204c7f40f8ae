"""What a sequential fit keeps of its rows, so that its posteriors can be the next batch's priors.

A patch's posterior is its first prior times the likelihood of its rows. So the rows that met a
condition are merged into one for each class, with their total weight and their mean probabilities.
That keeps the slope of each likelihood at the estimate, suits any prior, and is exact where the
rows have equal probabilities. It is a form of assumed density filtering (Opper, 1998, "A Bayesian
approach to on-line learning").
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import softmax, xlogy

from pbayes._arrays import Floats, Integers, padded
from pbayes.estimators.candidates import Group
from pbayes.model.conditions import terms


class GroupRows(NamedTuple):
    """Rows as a group's patches find them. Classes are numbered as they get their patches."""

    scores: Floats
    labels: Integers
    weight: Floats
    cell: Integers


class MergedGroup(NamedTuple):
    """A group with its merged rows, and what each of its conditions adds to each score."""

    group: Group
    rows: GroupRows
    effect: Floats


def merge(group: Group, rows: GroupRows, theta: Floats) -> MergedGroup:
    """Merge the rows of each condition and class, keeping their mean patched probabilities."""
    n_classes = rows.scores.shape[1]
    effect = padded(theta.T, len(group.conditions) + 1, n_classes)  # The last row is for cell -1.
    rows = GroupRows._make(column[rows.cell >= 0] for column in rows)
    keys, place = np.unique(rows.cell * np.intp(n_classes) + rows.labels, return_inverse=True)
    weight = np.bincount(place, rows.weight).astype(float)
    cell, labels = np.divmod(keys, n_classes)
    proba = _means(softmax(rows.scores + effect[rows.cell], axis=1), place, rows.weight, weight)
    scores = np.log(np.maximum(proba, np.finfo(float).tiny)) - effect[cell]
    return MergedGroup(group, GroupRows(scores, labels, weight, cell), effect)


def _means(values: Floats, place: Integers, weight: Floats, totals: Floats) -> Floats:
    """The weighted mean of the rows of ``values`` in each place, whose total weight is given."""
    shares = (weight / totals[place], (place, np.arange(len(place))))
    return coo_array(shares, (len(totals), len(place))) @ values


class EarlierRows:
    """The weight of each class so far, and the merged rows of every group.

    Most fits never go on, so the rows are merged only when they are needed.
    """

    def __init__(self, class_weight: Floats, merge: Callable[[], list[MergedGroup]]) -> None:
        self.class_weight, self._merge = class_weight, merge

    @cached_property
    def groups(self) -> list[MergedGroup]:
        """The groups in the order of their patches. A user's own conditions each make one."""
        groups = self._merge()
        del self._merge  # and with it the training rows
        return groups

    def information(self) -> dict[str, float]:
        """Each column's mutual information with the class, in nats times the total weight."""
        found = {}
        for group, rows, _ in self.groups:
            if len(group.columns) == 1:
                by_class = self.class_weight[rows.labels] / self.class_weight.sum()
                expected = by_class * np.bincount(rows.cell, rows.weight)[rows.cell]
                found[group.columns[0]] = xlogy(rows.weight, rows.weight / expected).sum().round(9)
        return found

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds no training rows.
        return {"class_weight": self.class_weight, "groups": self.groups}


class MeanField:
    """What some groups of patches add to the scores of another group's merged rows.

    Which conditions of two groups the same rows met is not kept. So a merged row gets the mean
    effect on its class, plus the excess on its class's rows that share one of its values.
    """

    def __init__(self, class_weight: Floats) -> None:
        self._class_weight = class_weight
        self._by_class = np.zeros((len(class_weight), len(class_weight)))
        self._by_value: dict[Hashable, Floats] = defaultdict(lambda: 0 * self._by_class)
        #: A user's neighbouring conditions on the same columns are taken to cover other rows, and
        #: so get the effects by class as they were before the first of them.
        self._columns: set[str] = set()
        self._before_neighbours = self._by_class

    def scores(self, merged: MergedGroup) -> Floats:
        """What the groups that were added so far add to these merged rows."""
        group, rows, _ = merged
        columns = {term.column for term in terms(group.conditions[0])}
        if group.columns or columns != self._columns:
            self._before_neighbours = self._by_class
        self._columns = set() if group.columns else columns
        scores = self._before_neighbours[rows.labels]
        for values, place in _values(merged):
            scores += np.array([self._by_value[value] for value in values])[place, rows.labels]
        return scores

    def add(self, merged: MergedGroup, effect: Floats) -> None:
        """Add a group whose conditions have this effect on the scores."""
        rows, n_classes = merged.rows, len(self._class_weight)
        by_class = _means(effect[rows.cell], rows.labels, rows.weight, self._class_weight)
        self._by_class = self._by_class + by_class
        excess = effect[rows.cell] - by_class[rows.labels]
        for values, place in _values(merged):
            place = place * n_classes + rows.labels
            totals = np.bincount(place, rows.weight, len(values) * n_classes).astype(float)
            means = _means(excess, place, rows.weight, totals).reshape(-1, *by_class.shape)
            for value, mean in zip(values, means, strict=True):
                self._by_value[value] += mean


def _values(merged: MergedGroup) -> Iterator[tuple[list[Hashable], Integers]]:
    """For each column of a group, its distinct values and the one that each merged row has."""
    for name in merged.group.columns:
        values: dict[Hashable, int] = {}
        parts = (tuple(t for t in terms(c) if t.column == name) for c in merged.group.conditions)
        place = np.array([values.setdefault(part, len(values)) for part in parts])
        yield list(values), place[merged.rows.cell]
