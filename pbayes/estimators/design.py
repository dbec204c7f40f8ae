"""Lay a table out for `pbayes.patches.fit`, in the groups in which a sequential fit took it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers, padded
from pbayes.errors import InputError
from pbayes.model.conditions import terms
from pbayes.model.fitted import PatchModel
from pbayes.model.matching import Masks
from pbayes.outcomes.classes import count_targets
from pbayes.patches._fast.sequence import padded_rows
from pbayes.patches.design import Design, Stage
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior
from pbayes.tables import limits
from pbayes.tables.frames import Frame


class Plan(NamedTuple):
    """How a sequential fit went through its conditions.

    Attributes
    ----------
    ranked
        The classes, in the order in which they got their patches.
    stages
        Each stage's degree, which is 0 for a user's own conditions, and the sizes of its groups.
    """

    ranked: Integers
    estimate: PointEstimate
    pair_prior: Prior
    stages: list[tuple[int, list[int]]]


def make_design(
    model: PatchModel, plan: Plan, frame: Frame, start: Floats, labels: Integers | None
) -> Design:
    """The design of some rows that are aligned with the model, and perhaps of their classes."""
    _check_size(frame.n_rows, sum(len(sizes) for _, sizes in plan.stages))
    n_targets, first, stages = count_targets(len(model.classes)), 0, []
    for degree, sizes in plan.stages:
        patches = []
        for size in filter(None, sizes):  # a column of rare levels may have no condition
            patches.append(first + np.arange(n_targets * size).reshape(n_targets, size))
            first += n_targets * size
        if patches:
            stages.append(_stage(model, frame, patches, degree))

    # A row's pairs follow from its single values, so they tell no further rows apart.
    keys = [*(stage.cell.T for stage in stages if not stage.is_pairs), start]
    keys += [] if labels is None else [labels]
    _, kept, row = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    size, place_of_class = padded_rows(len(kept)), np.argsort(plan.ranked)

    def merged(stage: Stage) -> Stage:
        cell = padded(stage.cell[:, kept], len(stage.cell), size, fill=-1)
        return Stage(cell, stage.patch, stage.columns, stage.is_pairs)

    return Design(
        _stages=tuple(map(merged, stages)),
        _row=row.ravel().astype(np.int32),
        _labels=None if labels is None else padded(place_of_class[labels[kept]], size, dtype="i4"),
        _start=padded(start[kept].T[plan.ranked], len(plan.ranked), size),
        _place_of_class=place_of_class.astype(np.int32),
        _pair_prior=plan.pair_prior,
        _estimate=plan.estimate,
        _n_patches=len(model.patches),
        _n_columns=len(model.columns),
    )


def _stage(model: PatchModel, frame: Frame, patches: Sequence[Integers], degree: int) -> Stage:
    """A stage, from the targets-by-conditions positions of the patches in each of its groups."""
    groups = [group for patch in patches for group in _groups(model, frame, patch)]
    cells, patches = zip(*groups, strict=True)
    n_targets, n_cells = len(patches[0]), max(patch.shape[1] for patch in patches)
    table = [padded(p, n_targets, n_cells, fill=len(model.patches), dtype="i4") for p in patches]
    position = {column.name: i for i, column in enumerate(model.columns)}

    def ends(patch: Integers) -> list[int]:
        parts = terms(model.conditions[model.patches.condition[patch[0, 0]]])
        return [position[parts[0].column], position[parts[-1].column]]

    columns = np.array(list(map(ends, patches)), np.int32) if degree else None
    return Stage(np.stack(cells), np.stack(table), columns, is_pairs=degree == 2)


def _groups(model: PatchModel, frame: Frame, patch: Integers) -> Iterator[tuple[Any, Integers]]:
    """Each row's cell in a group. Conditions that overlap in this table are taken one by one."""
    conditions = [model.conditions[i] for i in model.patches.condition[patch[0]]]
    cell = np.empty(frame.n_rows, np.min_scalar_type(-len(conditions)))
    for rows, mask in Masks(conditions).chunks(frame):
        n_met = mask.sum(axis=0)
        if n_met.max() > 1:
            for single in np.hsplit(patch, len(conditions)):
                yield from _groups(model, frame, single)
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
