"""The fitted model of an amount or a count."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.model.effects import Contributions
from pbayes.model.fitted import PatchModel
from pbayes.model.patches import INTERVAL_MASS
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes.amounts import Amounts
from pbayes.outcomes.base import Outcome
from pbayes.tables import limits
from pbayes.tables.frames import Frame
from pbayes.tables.labels import as_numbers, as_weights


class RegressionModel(ScoreModel[Amounts]):
    """Lists of patches that give each row a predictive distribution, with NumPy alone.

    Get one from a regressor's ``model_``, from `pbayes.compact` or from `pbayes.load`. It explains
    itself and is saved as a `PatchModel` is. Its methods take an ``offset`` if, and only if, the
    fit was given one. To scikit-learn it is a fitted regressor, which ``fit`` leaves as it is.
    """

    def scores(self, X: Any, offset: Any = None) -> Floats:
        """Return the posterior mean of each score, as rows by scores.

        The first is the mean or its logarithm, and any second is the logarithm of the spread.
        """
        return self._scores(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Return the mean outcome of each row."""
        return self.outcome.decide(self._expected(*self._inputs(X, offset)))

    def predict_interval(
        self, X: Any, offset: Any = None, mass: float = INTERVAL_MASS
    ) -> tuple[Floats, Floats]:
        """Return the ends of a central credible interval of each row's mean.

        New outcomes vary far more than their mean is in doubt: for those, see `predict_quantiles`.
        """
        lower, upper = self._interval(X, offset, mass)
        return self.outcome.decide(lower), self.outcome.decide(upper)

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.05, 0.95), offset: Any = None
    ) -> Floats:
        """Return quantiles of a new outcome, as rows by quantiles. A lone number has no axis."""
        levels = as_numbers(np.ravel(quantiles), "quantiles", "")
        if not (len(levels) and ((levels > 0) & (levels < 1)).all()):
            raise InputError(f"Quantiles must lie between 0 and 1, but are {quantiles!r}.")
        found = self._quantiles(*self._inputs(X, offset), levels)
        return found if np.ndim(quantiles) else found[:, 0]

    def sample(
        self, X: Any, n_draws: int = 1, random_state: Any = 0, offset: Any = None
    ) -> NDArray[Any]:
        """Return new outcomes, as draws by rows.

        All the rows of a draw share one model from the posterior, so their total varies rightly.
        """
        frame, start = self._inputs(X, offset)
        check_integer("n_draws", n_draws, 1, limits.MAX_SCORES // max(frame.n_rows, 1))
        generator = np.random.default_rng(as_seed(random_state))
        chosen = np.resize(generator.permutation(len(self.parameters)), n_draws)
        blocks = [
            self.outcome.simulate(start[rows], scores[chosen], self.parameters[chosen], generator)
            for rows, scores in self._scores_by_draw(frame)
        ]
        return np.concatenate(blocks, axis=1) if blocks else np.empty((n_draws, 0))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R², the share of the variance of ``y`` that the means account for."""
        expected = self._expected(*self._inputs(X, offset))
        actual = as_numbers(y, "The target", "Drop those rows, or give them a value.")
        if actual.size != expected.size:
            raise InputError(f"y has shape {actual.shape}, but the means have {expected.shape}.")
        weight = as_weights(sample_weight, len(expected))
        self.outcome.decide(expected)  # which refuses a likelihood that has no mean
        return self.outcome.agreement(actual.reshape(expected.shape), expected, weight)

    def explain(self, X: Any = None, offset: Any = None, *, top: int | None = None) -> Any:
        """Return the rules, or the patches behind each row. See `PatchModel.explain`."""
        return self._explain(X, offset, top)

    def contributions(self, X: Any, offset: Any = None, *, background: Any = None) -> Contributions:
        """Return what each column adds to each row's `scores`. See `PatchModel.contributions`."""
        return self._contributions(X, offset, background)

    def _quantiles(self, frame: Frame, start: Floats, levels: Floats) -> Floats:
        blocks = [
            self.outcome.quantiles(start[rows], scores, self.parameters, levels)
            for rows, scores in self._scores_by_draw(frame)
        ]
        return np.concatenate(blocks) if blocks else np.empty((0, len(levels)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def model_of(outcome: Outcome, **contents: Any) -> Any:
    """Return the fitted model whose methods suit the outcome."""
    kind: Any = RegressionModel if isinstance(outcome, Amounts) else PatchModel
    return kind(outcome=outcome, **contents)
