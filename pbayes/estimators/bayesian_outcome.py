"""The outcome that a `BayesianPatchClassifier`'s ``likelihood`` and ``class_weight`` ask for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed, warn
from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.likelihood import Softmax
from pbayes.outcomes.own_classes import OwnClasses
from pbayes.tables.labels import as_labels, as_weights, match_labels
from pbayes.tables.values import factorize, simplified

#: A class weight of zero counts as this share of the largest, as a score must be finite.
_NO_WEIGHT = 1e-30


def with_likelihood(data: TrainingSet, likelihood: Any, order: Any) -> TrainingSet:
    """The rows under a likelihood of the user's own. ``order`` is that of the classes, or None.

    Where each class has a score, their order means nothing, and the likelihood gets them sorted.
    """
    if likelihood is None or type(likelihood) is Softmax:
        return data
    assert isinstance(data.outcome, Classes)
    outcome = OwnClasses.of(data.outcome, likelihood, range(len(data.classes)))
    if not outcome.is_by_class and order is not None:
        positions, _ = match_labels(as_labels(order), data.classes)
        ascending = list(dict.fromkeys(positions[positions >= 0].tolist()))
        outcome = replace(outcome, ranks=tuple(np.argsort(ascending).tolist()))
    elif not outcome.is_by_class and np.isnan(factorize(data.classes).numbers).any():
        warn(
            f"The likelihood gets the classes in alphabetical order: {listed(data.classes)}. "
            "If they have another, list them in it (classes=), or make y an ordered categorical."
        )
    return replace(data, outcome=outcome)


def with_class_weight(data: TrainingSet, class_weight: Any, are_declared: bool) -> TrainingSet:
    """The rows under an outcome that multiplies each class's odds by its weight, at prediction.

    By Bayes' rule, that gives the probabilities in a world with such shares. Weighting the rows
    instead would count a rare class's few rows as many, and overfit them.
    """
    if class_weight is None:
        return data
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(data.labels, data.weight, len(data.classes))
        factors = totals[totals > 0].mean() / np.where(
            totals > 0, totals, totals[totals > 0].mean()
        )
    elif isinstance(class_weight, Mapping):
        factors = _factors_by_class(class_weight, data.classes, are_declared)
    else:
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict by class, not {class_weight!r}."
        )
    assert isinstance(data.outcome, Classes)
    shift = np.log(np.maximum(factors, _NO_WEIGHT * factors.max()))
    return replace(
        data,
        outcome=replace(data.outcome, log_class_weight=tuple(shift.tolist())),
        start=None if data.start is None else data.start + shift,
    )


def _factors_by_class(class_weight: Mapping[Any, Any], classes: Any, are_declared: bool) -> Floats:
    """Each class's weight. A label that is no class may be one that these rows happen to lack."""
    positions, unknown = match_labels(as_labels(list(class_weight)), classes)
    gists = {simplified(level) for level in factorize(classes).levels}
    if unknown:
        named = f"class_weight names {listed(unknown)}, but the classes are {listed(classes)}."
        if are_declared or gists & set(map(simplified, unknown)):
            raise InputError(named)
        warn(f"{named} No row has it, so it is passed over.")
    factors = np.ones(len(classes))
    try:
        given = np.array(list(class_weight.values()), float)
        factors[positions[positions >= 0]] = given[positions >= 0]
        return as_weights(factors, len(factors))
    except (TypeError, ValueError):
        raise InputError("class_weight must hold numbers from 0 up, not all zero.") from None
