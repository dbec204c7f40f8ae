"""What ``monotonic_cst`` and ``interaction_cst`` ask of a table's columns and of its outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pbayes._arrays import Integers
from pbayes.errors import InputError
from pbayes.estimators.training import TrainingSet
from pbayes.tables.constraints import read_constraints
from pbayes.tables.encoding import checked_kinds, in_order

#: A likelihood is tried at so many draws of its parameters, each with so many rows of scores.
_PROBES = (8, 64)


def with_constraints(data: TrainingSet, settings: Mapping[str, Any]) -> TrainingSet:
    """Return the rows under an estimator's constraints, with each monotone column in order."""
    found = read_constraints(settings, data.columns)
    if not found:
        return data
    kinds = checked_kinds(settings["column_types"] or {}, data.frame.names)
    columns = tuple(
        in_order(c, data.frame[c.name], data.weight, settings["n_bins"], kinds.get(c.name))
        if c.name in found.monotone
        else c
        for c in data.columns
    )
    return replace(data.with_columns(columns), constraints=found)


def list_signs(data: TrainingSet) -> Integers:
    """Return for each list whether a monotone prediction rises (1) or falls (-1) with its score.

    A list that does not move the prediction, as that of a spread, gets 0 and stays free. The signs
    are found by trying the outcome at many scores, so they serve a user's own likelihood too.
    """
    outcome, generator = data.outcome, np.random.default_rng(0)
    if not data.constraints.monotone:
        return np.zeros(outcome.n_lists, int)
    sizes = np.geomspace(0.3, 4, _PROBES[1])[:, None]
    scores = sizes * generator.normal(size=(*_PROBES, outcome.n_lists))
    parameters = generator.normal(size=(_PROBES[0], outcome.n_parameters))
    start = np.zeros((_PROBES[1], data.scores().shape[1]))
    before, *after = (
        outcome.expected(start, outcome.scores_of(scores + step), parameters)
        for step in (0, *np.eye(outcome.n_lists) / 2)
    )
    if outcome.n_outputs > (1 if outcome.probabilities(before) is None else 2):
        raise InputError(
            "monotonic_cst constrains one number: the probability of the second of two classes, or "
            f"a mean. This model predicts {outcome.n_outputs}, for {outcome}. Group the classes "
            "into two, or fit ordered ones as numbers with the regressor."
        )
    change, rounding = (after - before)[..., -1], 1e-12 * np.abs(before[..., -1])
    rises, falls = ((sign * change > rounding).any(axis=(1, 2)) for sign in (1, -1))
    if (rises & falls).any() or not (rises | falls).any():
        raise InputError(
            "monotonic_cst needs a likelihood whose mean, or probability of the second class, "
            "moves one way only with each score. That of this likelihood does not."
        )
    return rises.astype(int) - falls
