"""A posterior given by draws: what an exact average and an approximation have in common."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz
from pbayes.errors import InputError
from pbayes.outcomes.base import Outcome


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorDraws:
    """Draws of a model's unknowns, with the function that turns them into predictions.

    It does not know which model that is, or how the draws were made.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`. An amount has none.
    _outcome
        What is predicted.
    _draws
        The draws, in whatever form ``_expected_given`` takes.
    _expected_given
        A function of draws, a table and its base probabilities. It yields the expected outcome,
        such as probabilities, in blocks of rows: each is chains by draws by rows by outputs.
    _variables, _statistics
        The variables and the sampler's statistics that ArviZ shows, as chains by draws by anything.
    """

    classes: NDArray[Any] | None
    _: KW_ONLY
    _outcome: Outcome
    _draws: Any
    _expected_given: Callable[[Any, Any, Any], Iterator[Floats]]
    _variables: dict[str, Any]
    _statistics: dict[str, Any] = field(default_factory=dict)

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """Return the posterior mean of the probability of each class, for each row."""
        if self.classes is None:
            raise InputError("An amount has no classes. For its mean, use predict.")
        return self._mean_by_chain(X, base_proba).mean(axis=0)

    def predict(self, X: Any, base_proba: Any = None, *, offset: Any = None) -> NDArray[Any]:
        """Return the posterior mean of an amount, or else the most probable class, for each row."""
        by_chain = self._mean_by_chain(X, base_proba if offset is None else offset)
        return self._outcome.decide(by_chain.mean(axis=0))

    def to_arviz(self, X: Any = None, base_proba: Any = None, *, offset: Any = None) -> Any:
        """Return the draws for ArviZ, with their ``probability`` or ``mean`` on any rows ``X``."""
        variables, dims = self._variables, {"alpha": ["patch"], "theta": ["patch"]}
        coords: dict[str, Any] = {}
        if X is not None:
            by_draw = self._summarise(
                X, base_proba if offset is None else offset, lambda draws: draws
            )
            name, values, coords = self._outcome.for_arviz(by_draw)
            variables, dims[name] = variables | {name: values}, ["row", *coords]
        return to_arviz(variables, self._statistics, coords=coords, dims=dims)

    def _mean_by_chain(self, X: Any, base_proba: Any) -> Floats:
        return self._summarise(X, base_proba, lambda draws: draws.mean(axis=1))

    def _summarise(self, X: Any, base_proba: Any, summary: Callable[[Floats], Floats]) -> Floats:
        """Return a summary of the draws' predictions, without holding those of all rows at once.

        ``summary`` gets chains by draws by rows by outputs, and must keep the last two axes.
        """
        n_chains, n_draws = next(iter(self._variables.values())).shape[:2]
        no_rows = summary(np.empty((n_chains, n_draws, 0, self._outcome.n_outputs)))
        blocks = self._expected_given(self._draws, X, base_proba)
        return np.concatenate([no_rows, *map(summary, blocks)], axis=-2)
