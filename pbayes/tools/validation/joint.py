"""Set a whole sequential fit beside the average over all its patches at once."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array
from sklearn.base import clone

from pbayes._arrays import Floats
from pbayes._arviz import arviz, to_arviz
from pbayes._jax import pytree
from pbayes.errors import InputError, PbayesWarning
from pbayes.estimators.folds import stratified_folds
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet
from pbayes.exact.chains import sample_chain
from pbayes.exact.joint import joint_model, joint_scores
from pbayes.model.matching import Masks
from pbayes.model.scores import softmax
from pbayes.patches.priors import Prior
from pbayes.tables import limits
from pbayes.tools import scoring

N_ORDERS = 8
_N_FOLDS = 4  # one of which is held out
_N_CHAINS, _N_WARMUP, _N_DRAWS = 2, 300, 400
_MOST_ROWS_DIAGNOSED = 200


@pytree
class JointComparison:
    """Sequential fits beside the joint average of the same patches, on held-out rows.

    Attributes
    ----------
    orders
        One row for the estimator's own order, and then one for each random order: the mean ``kl``
        from the joint average, the ``mean_gap`` and ``largest_gap`` in probability, the
        ``agreement`` in the predicted class, and the ``log_loss``.
    order_gap
        The mean gap between the fits in two random orders.
    log_loss
        The log loss of the joint average.
    noise
        The mean gap that NUTS's Monte Carlo error alone accounts for.
    r_hat, divergences
        NUTS's diagnostics. R-hat is the largest for a held-out row's probability.
    """

    orders: pd.DataFrame
    order_gap: float
    log_loss: float
    noise: float
    r_hat: float
    divergences: int
    n_held_out: int


@pytree
class _PatchPriors:
    """A prior for each patch: one of a few."""

    priors: list[Prior]
    which: Any

    def log_density(self, theta: Array) -> Array:
        return jnp.choose(self.which, [p.log_density(theta) for p in self.priors], mode="clip")


def compare_with_joint(
    fitted: PatchClassifier, data: TrainingSet, seed: int, tell: Callable[[str], None]
) -> JointComparison:
    """Refit on three quarters of ``data``, sequentially and jointly, and compare on the rest."""
    size = len(data.labels) * len(fitted.model_.conditions)
    if size > limits.MAX_JOINT_CELLS:
        raise InputError(
            f"The joint average would need {size:,} rows times conditions, and the limit is "
            f"{limits.MAX_JOINT_CELLS:,}. Use degree 1, or fewer rows or columns."
        )
    train, test = stratified_folds(data.labels, _N_FOLDS, seed)[0]
    labels, weight = data.labels[test], data.weight[test]

    tell(f"Fitting {1 + N_ORDERS} orders on three quarters of the rows")
    settings: dict[str, dict[str, Any]] = {
        f"random {i + 1}": {"order": "random", "random_state": (seed + i) % 2**32}
        for i in range(N_ORDERS)
    }
    fits = {
        name: _refit(fitted, data, train, settings.get(name, {})) for name in ("own", *settings)
    }
    held_out, start = data.frame.take(test), data.scores()[test]
    sequential = {name: fit.model_._proba(held_out, start) for name, fit in fits.items()}

    tell(f"Sampling the joint posterior of {len(fits['own'].model_.patches):,} patches with NUTS")
    by_chain, of_truth, divergences = _joint_average(fits["own"], data, train, test, seed)
    average = by_chain.mean(axis=0)

    def log_loss(proba: Floats) -> float:
        return scoring.mean_and_error(scoring.log_losses(proba, labels), weight)[0]

    def mean_gap(one: Floats, other: Floats) -> float:
        return scoring.distances(one, other, weight)["mean_gap"]

    orders = {
        name: scoring.distances(average, proba, weight) | {"log_loss": log_loss(proba)}
        for name, proba in sequential.items()
    }
    pairs = combinations([sequential[name] for name in settings], 2)
    return JointComparison(
        orders=pd.DataFrame.from_dict(orders, orient="index").rename_axis("order"),
        order_gap=float(np.mean([mean_gap(*pair) for pair in pairs])),
        log_loss=log_loss(average),
        noise=mean_gap(
            by_chain[0], average
        ),  # with two chains, as far as the average is from truth
        r_hat=float(np.nanmax(arviz().rhat(to_arviz({"p": of_truth}))["p"])),
        divergences=divergences,
        n_held_out=len(test),
    )


def _refit(
    fitted: PatchClassifier, data: TrainingSet, rows: Any, settings: dict[str, Any]
) -> PatchClassifier:
    types = {column.name: column.kind for column in data.columns}
    estimator = clone(fitted).set_params(classes=data.classes, column_types=types, **settings)
    base = softmax(data.scores()[rows]) if fitted.model_.needs_base else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PbayesWarning)  # the fit on all rows has given them
        y = data.classes[data.labels[rows]]
        return estimator.fit(data.frame.take(rows), y, data.weight[rows], base)


def _joint_average(
    fitted: PatchClassifier, data: TrainingSet, train: Any, test: Any, seed: int
) -> tuple[Any, Any, int]:
    """Each chain's held-out average, draws of some true classes' probability, and divergences."""
    model, n_classes, start = fitted.model_, len(data.classes), data.scores()
    covers = np.hstack([mask for _, mask in Masks(model.conditions).chunks(data.frame)]).T
    distinct = {id(prior): prior for prior in fitted._priors}
    which = np.array([list(distinct).index(id(prior)) for prior in fitted._priors])
    condition, target = model.patches.condition, model.patches.target

    @jax.jit
    def chain(key: Array, covers: Array, prior: Prior) -> tuple[Array, Array, Array]:
        rows: Any = (data.labels[train], n_classes, data.weight[train], prior, start[train])
        posterior = partial(joint_model, covers[train], condition, target, *rows)
        sites, diverging = sample_chain(posterior, key, _N_WARMUP, _N_DRAWS)
        held_out = covers[test]

        def add_draw(total: Array, theta: Array) -> tuple[Array, Array]:
            proba = jax.nn.softmax(
                start[test] + joint_scores(theta, held_out, condition, target, n_classes)
            )
            of_truth = proba[np.arange(len(test)), data.labels[test]]
            return total + proba / _N_DRAWS, of_truth[:_MOST_ROWS_DIAGNOSED]

        average, of_truth = jax.lax.scan(add_draw, jnp.zeros_like(start[test]), sites["theta"])
        return average, of_truth, diverging.sum()

    prior = _PatchPriors(list(distinct.values()), which)
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(seed), _N_CHAINS)
        chains = jax.device_get([chain(key, covers.astype(np.float64), prior) for key in keys])
    by_chain, of_truth, divergences = map(np.stack, zip(*chains, strict=True))
    return by_chain, of_truth, int(divergences.sum())
