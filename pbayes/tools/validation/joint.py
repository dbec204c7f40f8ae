"""Set a whole sequential fit beside the average over all its patches at once."""

import warnings
from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes._jax import pytree
from pbayes.errors import PbayesWarning
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.distance import distance
from pbayes.tools.approximations import EXACT, SEQUENTIAL, compare_approximations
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
    """Return what ``pbayes approximate`` measures, for fits in random orders."""
    estimator, train, test = hold_out(fitted, data, fitted.model_.needs_base, seed)
    # The fit on all rows has given its warnings, and the verdict tells of convergence.
    with warnings.catch_warnings(action="ignore", category=PbayesWarning):
        tell(f"Fitting {N_ORDERS} random orders on three quarters of the rows")
        shuffled = {}
        for i in range(N_ORDERS):
            other = clone(estimator).set_params(order="random", random_state=(seed + i) % 2**32)
            shuffled[f"random {i + 1}"] = other.fit(*train).predict_proba(test.X, test.base_proba)
        found = compare_approximations(estimator, train, test, (), shuffled, None, seed, tell)

    table = found.methods.loc[:, :"log_loss"].rename(columns={"gap": "largest_gap"})
    gaps = [
        distance(data.outcome, one[None], other, test.sample_weight).mean_gap
        for one, other in combinations(shuffled.values(), 2)
    ]
    return JointComparison(
        orders=table.drop(EXACT).rename({SEQUENTIAL: "own"}).rename_axis("order"),
        order_gap=float(np.mean(gaps)),
        log_loss=float(table.loc[EXACT, "log_loss"]),
        noise=float(table.loc[EXACT, "mean_gap"]),
        r_hat=found.diagnostics.r_hat,
        divergences=found.diagnostics.divergences,
        n_held_out=found.n_test,
        converged=found.diagnostics.converged,
    )
