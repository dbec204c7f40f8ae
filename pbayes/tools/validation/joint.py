"""Set a whole sequential fit beside the average over all its patches at once."""

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes import exact
from pbayes._arrays import Floats
from pbayes._jax import pytree
from pbayes.errors import PbayesWarning
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet
from pbayes.tables.labels import encode_labels
from pbayes.tools import scoring
from pbayes.tools.holdout import hold_out

N_ORDERS = 8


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
        NUTS's diagnostics. R-hat is the largest for a training row's probability.
    converged
        Whether NUTS converged, as `pbayes.exact.Diagnostics` judges it.
    """

    orders: pd.DataFrame
    order_gap: float
    log_loss: float
    noise: float
    r_hat: float
    divergences: int
    n_held_out: int
    converged: bool


def compare_with_joint(
    fitted: PatchClassifier, data: TrainingSet, seed: int, tell: Callable[[str], None]
) -> JointComparison:
    """Refit on three quarters of ``data``, sequentially and jointly, and compare on the rest."""
    estimator, train, test = hold_out(fitted, data, fitted.model_.needs_base, seed)
    labels, weight, base = encode_labels(test.y, data.classes), test.sample_weight, test.base_proba

    def sequential(**settings: Any) -> Floats:
        return clone(estimator).set_params(**settings).fit(*train).predict_proba(test.X, base)

    with warnings.catch_warnings():
        # The fit on all rows has given its warnings, and the verdict tells of convergence.
        warnings.simplefilter("ignore", PbayesWarning)
        tell("Sampling the joint posterior on three quarters of the rows, with NUTS")
        average = exact.average(estimator, **train._asdict(), random_state=seed)
        tell(f"Fitting {1 + N_ORDERS} orders on those rows")
        shuffled = {
            f"random {i + 1}": sequential(order="random", random_state=(seed + i) % 2**32)
            for i in range(N_ORDERS)
        }
        fits = {"own": sequential()} | shuffled
        joint = average.predict_proba(test.X, base)
        noise = average.compare(test.X, joint, sample_weight=weight, base_proba=base).mean_gap_noise

    orders = {
        name: scoring.distances(joint, proba, weight)
        | {"log_loss": scoring.mean_log_loss(proba, labels, weight)}
        for name, proba in fits.items()
    }
    pairs = combinations(shuffled.values(), 2)
    return JointComparison(
        orders=pd.DataFrame.from_dict(orders, orient="index").rename_axis("order"),
        order_gap=float(np.mean([scoring.distances(*pair, weight)["mean_gap"] for pair in pairs])),
        log_loss=scoring.mean_log_loss(joint, labels, weight),
        noise=noise,
        r_hat=average.diagnostics.r_hat,
        divergences=average.diagnostics.divergences,
        n_held_out=len(labels),
        converged=average.converged,
    )
