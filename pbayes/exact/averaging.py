"""The exact posterior average of an estimator's model: the yardstick for approximations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pbayes._convergence import Diagnostics
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.bayesian_base import BayesianEstimator
from pbayes.estimators.sequential import PatchClassifier
from pbayes.exact.approximations import Approximation, approximate
from pbayes.exact.draws import PosteriorDraws
from pbayes.exact.list_average import sample_list_posterior
from pbayes.exact.nuts import DRAWS_PER_ROUND, N_CHAINS, sample_joint_posterior
from pbayes.exact.posterior import JointPosterior, joint_posterior
from pbayes.outcomes.amounts import numbers_by_row
from pbayes.outcomes.distance import Distance, distance, unrounded
from pbayes.tables.frames import as_frame
from pbayes.tables.probabilities import read_probabilities


@dataclass(frozen=True, eq=False, repr=False)
class Average(PosteriorDraws):
    """The posterior of a classifier's model, sampled until its average has converged.

    Its methods take ``base_proba`` if, and only if, `average` was given it.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    model
        The NumPyro model with its data bound: a function that needs no arguments. With ``y=None``
        it simulates the training rows' classes.
    diagnostics
        R-hat and the effective sample size, on the predictions for training rows.
    """

    model: Callable[..., None]
    diagnostics: Diagnostics
    _joint: JointPosterior | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return f"<Average of {self._outcome}. {self.diagnostics}>"

    @property
    def converged(self) -> bool:
        """Whether the diagnostics became good within the budget."""
        return self.diagnostics.converged

    def compare(
        self,
        X: Any,
        proba: Any,
        *,
        sample_weight: Any = None,
        base_proba: Any = None,
        offset: Any = None,
    ) -> Distance:
        """Return how far anyone's predictions for the rows of ``X`` are from the average.

        ``proba`` has a column for each of `classes`, or for an amount each row's mean. A frame is
        matched by its names and index.
        """
        frame = as_frame(X)
        by_chain = self._mean_by_chain(X, base_proba if offset is None else offset)
        if self.classes is None:
            other = numbers_by_row(proba, frame, "The prediction")[:, None]
        else:
            other = unrounded(read_probabilities(proba, frame, self.classes, "proba"), by_chain)
        return distance(self._outcome, by_chain, other, sample_weight)

    def approximate(
        self,
        method: Any,
        *,
        n_steps: int | None = None,
        optimizer: Any = None,
        random_state: Any = 0,
    ) -> Approximation:
        """Return an approximation to the same posterior, fitted without the average's draws.

        Parameters
        ----------
        method
            "adf", "laplace", "mean-field", "full-rank", or a NumPyro guide for `model`: a function
            without arguments, an autoguide, or an autoguide's class.
        n_steps, optimizer
            For "mean-field", "full-rank" and guides: how many steps to take on the ELBO, and with
            which optax optimizer. The default is Adam, at a rate that decays to zero.
        random_state
            The seed of those steps, and of the approximation's draws.
        """
        if self._joint is None:
            raise InputError(
                "Only the average of a PatchClassifier can be approximated: a list of patches that "
                "is itself unknown has no gradient. To measure other probabilities, use compare."
            )
        return approximate(
            self._joint, method, n_steps=n_steps, optimizer=optimizer, random_state=random_state
        )


def average(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    random_state: Any = 0,
    *,
    base_proba: Any = None,
    offset: Any = None,
    prior: Any = None,
    max_draws: int | None = None,
) -> Average:
    """Return the posterior average of the model that an estimator stands for, given these rows.

    For a `PatchClassifier` that is `joint_model`: the patches that it would fit, under its priors,
    but all unknown at once. For the two Bayesian estimators it is `list_model`, and always the
    plain average, whatever its ``spread``. Chains run until R-hat and the effective sample size of
    their predictions are good. If the budget ends first, ``converged`` is false, with a warning.

    Parameters
    ----------
    estimator
        Only its settings are used, so it may be fitted or not, and it is left as it is.
    X, y, sample_weight, base_proba, offset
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
    rows = X, y, sample_weight, base_proba if offset is None else offset
    if isinstance(estimator, PatchClassifier):
        joint = joint_posterior(estimator, *rows, prior)
        draws, diagnostics = sample_joint_posterior(joint, seed, max_draws)
        return Average(model=joint.model, diagnostics=diagnostics, _joint=joint, **vars(draws))
    if not isinstance(estimator, BayesianEstimator):
        raise InputError(f"average takes a patch estimator, not {type(estimator).__name__}.")
    if prior is not None:
        raise InputError("Give a Bayesian estimator's prior to the estimator itself.")
    draws, diagnostics, model = sample_list_posterior(estimator, rows, seed, max_draws)
    return Average(model=model, diagnostics=diagnostics, **vars(draws))
