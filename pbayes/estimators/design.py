"""Lay a table out for `pbayes.patches.fit`, in the groups in which a sequential fit took it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers, padded
from pbayes.errors import InputError
from pbayes.estimators.candidates import Group
from pbayes.model.conditions import Condition
from pbayes.model.fitted import PatchModel
from pbayes.model.matching import Masks
from pbayes.outcomes.classes import count_targets
from pbayes.patches._fast.groups import Groups
from pbayes.patches._fast.sequence import padded_rows
from pbayes.patches.design import Design
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior
from pbayes.tables import limits
from pbayes.tables.frames import Frame


class Schedule(NamedTuple):
    """How a sequential fit goes through its conditions.

    Attributes
    ----------
    order, ranked
        The names of the columns and the positions of the classes, as they get their patches.
    stages
        The groups of each pass over the values, the pairs, or a user's own conditions.
    """

    order: list[str]
    ranked: Integers
    estimate: PointEstimate
    pair_prior: Prior
    stages: list[list[Group]]

    def patches(self) -> Iterator[tuple[int, Group, Integers]]:
        """Each group's stage, the group, and its patches' positions as targets by conditions."""
        n_targets, first = count_targets(len(self.ranked)), 0
        for stage, groups in enumerate(self.stages):
            for group in groups:
                size = n_targets * len(group.conditions)
                yield stage, group, first + np.arange(size).reshape(n_targets, -1)
                first += size


def make_design(
    model: PatchModel, schedule: Schedule, frame: Frame, start: Floats, labels: Integers | None
) -> Design:
    """The design of some rows that are aligned with the model, and perhaps of their classes."""
    _check_size(frame.n_rows, sum(map(len, schedule.stages)))
    position = {column.name: i for i, column in enumerate(model.columns)}
    laid_out = []
    for stage, group, patch in schedule.patches():
        columns = [position[name] for name in group.columns] or [0]
        origin = (stage, columns[0], columns[-1])
        for cell, part in _disjoint(group.conditions, patch, frame):
            laid_out.append((cell, part, origin, len(columns) == 2))
    cells, patches, origins, are_pairs = zip(*laid_out, strict=True)
    cell, is_pair = np.stack(cells), np.array(are_pairs)
    shape = (len(patches[0]), max(patch.shape[1] for patch in patches))

    # A row's pairs follow from its single values, so they tell no further rows apart.
    keys = [cell[~is_pair].T, start, *([] if labels is None else [labels])]
    _, kept, row = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    size, place_of_class = padded_rows(len(kept)), np.argsort(schedule.ranked)
    codes = padded(cell[:, kept], len(cell), size, fill=-1)
    return Design(
        _groups=Groups(codes, shape[1], is_pair if is_pair.any() else None),
        _patch=np.stack([padded(p, *shape, fill=len(model.patches), dtype="i4") for p in patches]),
        _origin=np.array(origins, np.int32),
        _row=row.ravel().astype(np.int32),
        _labels=None if labels is None else padded(place_of_class[labels[kept]], size, dtype="i4"),
        _start=padded(start[kept].T[schedule.ranked], len(schedule.ranked), size),
        _place_of_class=place_of_class.astype(np.int32),
        _pair_prior=schedule.pair_prior,
        _estimate=schedule.estimate,
        _n_patches=len(model.patches),
        _n_columns=len(model.columns),
    )


def _disjoint(
    conditions: list[Condition], patch: Integers, frame: Frame
) -> Iterator[tuple[Any, Integers]]:
    """Each row's cell in a group, with its patches. Conditions that overlap here go one by one."""
    cell = np.empty(frame.n_rows, np.min_scalar_type(-len(conditions)))
    for rows, mask in Masks(conditions).chunks(frame):
        n_met = mask.sum(axis=0)
        if n_met.max() > 1:
            for i, condition in enumerate(conditions):
                yield from _disjoint([condition], patch[:, [i]], frame)
            return
        cell[rows] = np.where(n_met > 0, mask.argmax(axis=0), -1)
    yield cell, patch


def _check_size(n_rows: int, n_groups: int) -> None:
    if n_rows == 0:
        raise InputError("A design needs rows, but X is empty.")
    if n_rows * n_groups > limits.MAX_CELLS:
        raise InputError(
            f"A design of {n_rows:,} rows and {n_groups:,} columns or pairs of columns is past the "
            f"limit of {limits.MAX_CELLS:,} cells. Use degree 1, or fewer rows or columns."
        )
