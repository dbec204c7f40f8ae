"""A posterior given by draws: what an exact average and an approximation have in common."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.estimators.arviz_export import DrawnScores, TrainingWeights, draws_to_arviz
from pbayes.model.patches import INTERVAL_MASS
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.distance import central_interval
from pbayes.tables.frames import Frame
from pbayes.tables.labels import warn_of_other_order


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorDraws:
    """Draws of a model's unknowns, and their predictions for any rows.

    It does not know which model that is, or how the draws were made.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`. An amount has none.
    _scores
        What scores rows in each draw, chain after chain.
    _variables, _statistics
        The variables and the sampler's statistics that ArviZ shows, as chains by draws by anything.
    _weights
        Those of the training rows, if they had any.
    """

    classes: NDArray[Any] | None
    _: KW_ONLY
    _scores: DrawnScores
    _variables: dict[str, Any]
    _statistics: dict[str, Any] = field(default_factory=dict)
    _weights: TrainingWeights | None = None

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """Return the posterior mean of the probability of each class, for each row."""
        if self.classes is None:
            raise InputError("An amount has no classes. For its mean, use predict.")
        return self._expected(*self._scores._inputs(X, base_proba))

    def predict(self, X: Any, base_proba: Any = None, *, offset: Any = None) -> NDArray[Any]:
        """Return the posterior mean of an amount, or else the most probable class, for each row."""
        rows = self._scores._inputs(X, base_proba if offset is None else offset)
        return self._outcome.decide(self._expected(*rows))

    def predict_interval(
        self, X: Any, base_proba: Any = None, mass: float = INTERVAL_MASS, *, offset: Any = None
    ) -> tuple[Floats, Floats]:
        """Return the two ends of a central credible interval of each probability, or each mean."""
        if not 0 < mass < 1:
            raise InputError(f"mass must lie between 0 and 1, not {mass!r}.")
        rows = self._scores._inputs(X, base_proba if offset is None else offset)
        ends = summarise(self._scores, *rows, lambda draws, _: central_interval(draws, mass))
        lower, upper = self._outcome.decide(ends) if self.classes is None else ends
        return lower, upper

    def to_arviz(
        self,
        X: Any = None,
        base_proba: Any = None,
        *,
        offset: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """Return the draws for ArviZ, with their ``probability`` or ``mean`` on any rows ``X``.

        With ``y`` come the log likelihood, the observed data and the posterior predictive. For
        ``az.loo``, give the training rows. They keep the weights that they had in training, unless
        ``sample_weight`` gives others.
        """
        warn_of_other_order(X, y=y, sample_weight=sample_weight)
        rows = X, y, sample_weight, base_proba if offset is None else offset
        return draws_to_arviz(self._scores, self._variables, rows, self._weights, self._statistics)

    @property
    def _outcome(self) -> Outcome:
        return self._scores.outcome

    def _expected(self, frame: Frame, start: Floats) -> Floats:
        return summarise(self._scores, frame, start, lambda draws, _: draws.mean(axis=0))


def summarise(
    scores: DrawnScores, frame: Frame, start: Floats, summary: Callable[[Floats, slice], Floats]
) -> Floats:
    """Return a summary of the draws' predictions, without holding those of all rows at once.

    ``summary`` gets the predictions for a slice of the rows, as draws by rows by outputs, and that
    slice. It must keep the last two axes.
    """
    outcome, parameters = scores.outcome, scores.parameters
    blocks = [
        summary(outcome.expected(start[rows], by_draw, parameters), rows)
        for rows, by_draw in scores._scores_by_draw(frame)
    ]
    if not blocks:
        return summary(np.empty((len(parameters), 0, outcome.n_outputs)), slice(0))
    return np.concatenate(blocks, axis=-2)
