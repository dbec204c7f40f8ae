"""A few rules that stand in for a whole model: the paper's KL projection, of the classifier."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pbayes._arrays import Floats
from pbayes._jax import pytree
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.base import BasePatchClassifier
from pbayes.model.conditions import And, Condition, conjunction, terms
from pbayes.model.fitted import PatchModel
from pbayes.model.matching import Masks
from pbayes.model.patches import make_patches
from pbayes.patches.compaction import Teacher, choose_patches, fit_patches
from pbayes.tables.frames import Frame
from pbayes.tables.labels import as_weights
from pbayes.tools.scoring import distances

_MOST_CONDITIONS = 3000
_MOST_ROWS = 10_000
_MIXED_ROWS = 2000
_MIXED_WEIGHT = 0.5  # of all the real rows together
_MIXED_SHARE = 0.25  # of a row's cells


@pytree
class Compaction:
    """The result of `compact`. Its fidelity is measured on the rows that it was fitted to.

    Attributes
    ----------
    model
        The compact model: a plain list of patches, as a `PatchClassifier` makes.
    kl
        The mean KL divergence of its probabilities from the full model's, in nats.
    mean_gap, largest_gap
        The mean and the maximum, over rows, of the largest difference in a class's probability.
    agreement
        The share of rows on which both predict the same class.
    converged
        Whether the optimiser met its tolerance.
    """

    model: PatchModel
    kl: float
    mean_gap: float
    largest_gap: float
    agreement: float
    converged: bool


def compact(
    model: BasePatchClassifier | PatchModel,
    X: Any,
    n_patches: int = 30,
    *,
    sample_weight: Any = None,
    base_proba: Any = None,
    random_state: Any = 0,
) -> Compaction:
    """Project a fitted model onto at most ``n_patches`` patches.

    The patches are chosen among the model's conditions and their parts, and their θ minimise the
    KL divergence from the model's probabilities, with optax.

    Parameters
    ----------
    model
        A fitted patch classifier, or a `PatchModel`.
    X, sample_weight, base_proba
        Rows like those that will be predicted, usually the training rows. No labels are needed.
    n_patches
        The most patches to keep, at most 1,000. A patch is one condition for one class.
    random_state
        For the rows that are drawn from a large table, and those that are mixed from a small one.
    """
    if isinstance(model, BasePatchClassifier):
        check_is_fitted(model)
        model = model.model_
    if not isinstance(model, PatchModel):
        raise InputError(f"compact takes a fitted patch classifier, not {type(model).__name__}.")
    n_patches = check_integer("n_patches", n_patches, 1, 1000)
    generator = np.random.default_rng(as_seed(random_state))
    frame, start = model._inputs(X, base_proba)
    if not frame.n_rows:
        raise InputError("compact needs rows on which to compare the models, but X is empty.")
    weight = as_weights(sample_weight, frame.n_rows)

    rows, teacher = _rows_to_imitate(model, frame, start, weight, generator)
    conditions = _candidates(model)
    covers = np.hstack([mask for _, mask in Masks(conditions).chunks(rows)]).astype(np.float32)
    chosen, target, theta = choose_patches(covers, teacher, n_patches)
    theta, converged = fit_patches(covers[chosen], target, theta, teacher)

    used, position = np.unique(chosen, return_inverse=True)
    kept = tuple(conditions[i] for i in used)
    support = np.array([weight[condition.covers(frame)].sum() for condition in kept])
    patches = make_patches(position, target, theta=theta, support=support[position])
    small = replace(model, conditions=kept, patches=patches, draws=None, spread=1.0, link=None)

    fidelity = distances(model._proba(frame, start), small._proba(frame, start), weight)
    return Compaction(model=small, converged=converged, **fidelity)


def _candidates(model: PatchModel) -> list[Condition]:
    """The conditions that matter most in the model, and their parts; the shortest first."""
    patches = model.patches
    effect = np.abs(patches.theta) * np.sqrt(patches.support)
    strength = np.bincount(patches.condition, effect, len(model.conditions))
    found: dict[Condition, None] = {And(): None}
    for position in np.argsort(-strength, kind="stable"):
        whole = terms(model.conditions[position])
        for size in {1, 2, len(whole)}:
            found |= dict.fromkeys(map(conjunction, combinations(whole, size)))
        if len(found) >= _MOST_CONDITIONS:
            break
    return sorted(found, key=lambda condition: len(terms(condition)))


def _rows_to_imitate(
    model: PatchModel, frame: Frame, start: Floats, weight: Floats, generator: np.random.Generator
) -> tuple[Frame, Teacher]:
    """The rows to imitate the model on: the given ones, and some that mix two of them.

    A small table has many patches that agree on all its rows and differ on new ones. The mixed
    rows, with a third of the weight, settle such ties as the model would.
    """
    real = np.flatnonzero(weight)
    if len(real) > _MOST_ROWS:
        real = generator.choice(real, _MOST_ROWS, replace=False)
    first, second = generator.choice(len(weight), (2, _MIXED_ROWS), p=weight / weight.sum())
    swapped = generator.random((len(frame.names), _MIXED_ROWS)) < _MIXED_SHARE
    sources = np.hstack([np.tile(real, (len(swapped), 1)), np.where(swapped, second, first)])
    rows, start = frame.take(sources), start[np.concatenate([real, first])]
    mixed_weight = np.full(_MIXED_ROWS, _MIXED_WEIGHT * weight[real].sum() / _MIXED_ROWS)
    weight = np.concatenate([weight[real], mixed_weight])
    return rows, Teacher(model._proba(rows, start), start, weight * len(real) / weight.sum())
