"""A posterior given by draws: what an exact average and an approximation have in common."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorDraws:
    """Draws of a model's unknowns, with the function that turns them into predictions.

    It does not know which model that is, or how the draws were made. Its methods take
    ``base_proba`` if, and only if, `average` was given it.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    _draws
        The draws, in whatever form ``_proba_given`` takes.
    _proba_given
        A function of draws, a table and its base probabilities. It yields the probabilities for one
        block of rows after another, each as chains by draws by rows by classes.
    _variables, _statistics
        The variables and the sampler's statistics that ArviZ shows, as chains by draws by anything.
    """

    classes: NDArray[Any]
    _: KW_ONLY
    _draws: Any
    _proba_given: Callable[[Any, Any, Any], Iterator[Floats]]
    _variables: dict[str, Any]
    _statistics: dict[str, Any] = field(default_factory=dict)

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """Return the posterior mean of the probability of each class, for each row."""
        return self._proba_by_chain(X, base_proba).mean(axis=0)

    def to_arviz(self, X: Any = None, base_proba: Any = None) -> Any:
        """Return the draws for ArviZ, with each one's ``probability`` on the rows of any ``X``."""
        variables = dict(self._variables)
        if X is not None:
            variables["probability"] = self._summarise(X, base_proba, lambda proba: proba)
        dims = {"alpha": ["patch"], "theta": ["patch"], "probability": ["row", "class"]}
        return to_arviz(variables, self._statistics, coords={"class": self.classes}, dims=dims)

    def _proba_by_chain(self, X: Any, base_proba: Any) -> Floats:
        return self._summarise(X, base_proba, lambda proba: proba.mean(axis=1))

    def _summarise(self, X: Any, base_proba: Any, summary: Callable[[Floats], Floats]) -> Floats:
        """Return a summary of the draws' probabilities, without holding those of all rows at once.

        ``summary`` gets chains by draws by rows by classes, and must keep the last two axes.
        """
        n_chains, n_draws = next(iter(self._variables.values())).shape[:2]
        no_rows = summary(np.empty((n_chains, n_draws, 0, len(self.classes))))
        blocks = self._proba_given(self._draws, X, base_proba)
        return np.concatenate([no_rows, *map(summary, blocks)], axis=-2)
