"""`average`: the yardstick for approximations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
from scipy.special import expit

from pbayes._arrays import Floats
from pbayes._convergence import sample_until_converged
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.bayesian import BayesianPatchClassifier
from pbayes.estimators.sequential import PatchClassifier
from pbayes.exact.approximations import Approximation, approximate
from pbayes.exact.list_average import list_average
from pbayes.exact.nuts import DRAWS_PER_ROUND, N_CHAINS, nuts_rounds
from pbayes.exact.posterior import JointPosterior, joint_posterior
from pbayes.exact.yardstick import Average

_FEWEST_DRAWS, _MOST_DRAWS = 4_000, 20_000
#: The default budget keeps at most this many values of θ, which is a gigabyte.
_MOST_VALUES = 250_000_000


def average(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    random_state: Any = 0,
    *,
    base_proba: Any = None,
    prior: Any = None,
    max_draws: int | None = None,
) -> Average:
    """The posterior average of the model that an estimator stands for, given these rows.

    For a `PatchClassifier` that is `joint_model`: the patches that it would fit, under its priors,
    but all unknown at once. For a `BayesianPatchClassifier` it is `list_model`, and always the
    plain average, whatever its ``spread``. Chains run until R-hat and the effective sample size of
    their predictions are good. If the budget ends first, ``converged`` is false, with a warning.

    Parameters
    ----------
    estimator
        Only its settings are used, so it may be fitted or not, and it is left as it is.
    X, y, sample_weight, base_proba
        As for its ``fit``.
    random_state
        The seed of the chains.
    prior
        In place of a `PatchClassifier`'s priors, any that `joint_model` takes: one that differs
        from patch to patch, or a hierarchical one.
    max_draws
        The budget, over all chains and after warm-up. The default is 20,000 for a list of fixed
        patches and 8,000 for lists that vary, or fewer where those would take over a gigabyte.
    """
    seed = as_seed(random_state)
    if max_draws is not None:
        check_integer("max_draws", max_draws, N_CHAINS * DRAWS_PER_ROUND)
    if isinstance(estimator, PatchClassifier):
        posterior = joint_posterior(estimator, X, y, sample_weight, base_proba, prior)
        return joint_average(posterior, seed, max_draws)
    if not isinstance(estimator, BayesianPatchClassifier):
        raise InputError(f"average takes a patch classifier, not {type(estimator).__name__}.")
    if prior is not None:
        raise InputError("Give a BayesianPatchClassifier's prior to the estimator itself.")
    return list_average(estimator, (X, y, sample_weight, base_proba), seed, max_draws)


def joint_average(posterior: JointPosterior, seed: int, max_draws: int | None = None) -> Average:
    """Sample a joint posterior with NUTS."""
    max_draws = max_draws or min(_MOST_DRAWS, _MOST_VALUES // len(posterior.sequential.patches))
    round_size = N_CHAINS * DRAWS_PER_ROUND
    with jax.enable_x64(True):
        (sites, statistics), diagnostics = sample_until_converged(
            nuts_rounds(posterior, seed),
            most_rounds=max_draws // round_size,
            fewest_rounds=_FEWEST_DRAWS // round_size,
        )
    classes = posterior.sequential.classes
    return JointAverage(classes, posterior.model, diagnostics, posterior, sites, statistics)


@dataclass(frozen=True, eq=False, repr=False)
class JointAverage(Average):
    """The `Average` of a `PatchClassifier`."""

    _posterior: JointPosterior
    _draws: dict[str, Any]
    _statistics: dict[str, Any]

    def approximate(
        self,
        method: Any,
        *,
        n_steps: int | None = None,
        optimizer: Any = None,
        random_state: Any = 0,
    ) -> Approximation:
        """See `Average.approximate`."""
        return approximate(
            self._posterior, method, n_steps=n_steps, optimizer=optimizer, random_state=random_state
        )

    def _proba_by_draw(self, X: Any, base_proba: Any) -> Iterator[Floats]:
        return self._posterior.proba_by_draw(self._draws["theta"], X, base_proba)

    def _sites(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, list[str]]]:
        sites = self._draws | {"alpha": expit(self._draws["theta"])}
        return sites, self._statistics, {"alpha": ["patch"], "theta": ["patch"]}
