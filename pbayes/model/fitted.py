"""The fitted model that both patch classifiers make."""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model.effects import Contributions
from pbayes.model.explanations import RowExplanation
from pbayes.model.patches import INTERVAL_MASS
from pbayes.model.rules import Rule
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes.classes import Classes
from pbayes.tables.labels import as_labels, as_weights, known_labels


class PatchModel(ScoreModel[Classes]):
    """A list of patches that predicts classes, explains itself and is saved, with NumPy alone.

    Get one from a classifier's ``model_`` or from `pbayes.load`. Its attributes, such as
    ``columns``, ``conditions`` and ``patches``, are described in `ModelContents`.
    To scikit-learn it is a fitted classifier, which ``fit`` leaves as it is.
    """

    @property
    def classes(self) -> NDArray[Any]:
        """The class labels, in the order of the columns of `predict_proba`."""
        return self.outcome.classes

    classes_ = classes

    def scores(self, X: Any, base_proba: Any = None) -> Floats:
        """For each row and class, the sum of θ over the patches that fire (equation 4).

        For an average over classifiers this is the posterior mean of the score. Under a likelihood
        of your own whose scores are not those of classes, there is a column for each of its scores.
        """
        return self._scores(X, base_proba)

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """The probability of each class in `classes`, for each row."""
        return self._expected(*self._inputs(X, base_proba))

    def predict(self, X: Any, base_proba: Any = None, *, threshold: Any = None) -> NDArray[Any]:
        """The most probable class of each row.

        With a ``threshold`` such as ``{"bad": 0.2}``, it is that class where its probability is
        higher, and elsewhere the most probable of the others.
        """
        return self.outcome.with_threshold(threshold).decide(self.predict_proba(X, base_proba))

    def reasons(
        self, X: Any, n_reasons: int = 3, *, threshold: Any = None, background: Any = None
    ) -> NDArray[Any]:
        """Return the names of the columns that count most towards what `predict` decides.

        The array is rows by reasons, the strongest first by `contributions`. A column that counts
        against the decision is no reason, so a row may end in None.
        """
        outcome = self.outcome.with_threshold(threshold)
        reasons = self._reasons(n_reasons, background)
        frame, start = self._inputs(X, None)
        return reasons.of_rows(frame, outcome.decided(self._expected(frame, start)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None) -> float:
        """The share of the rows that are predicted rightly."""
        predicted = self.outcome.decided(self.predict_proba(X, base_proba))
        labels = known_labels(as_labels(np.ravel(y) if np.ndim(y) == 2 else y), self.classes)
        if len(labels) != len(predicted):
            raise InputError(f"X has {len(predicted):,} rows, but y has {len(labels):,} labels.")
        return float(
            np.average(predicted == labels, weights=as_weights(sample_weight, len(labels)))
        )

    def predict_interval(
        self, X: Any, base_proba: Any = None, mass: float = INTERVAL_MASS
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central credible interval around each probability."""
        return self._interval(X, base_proba, mass)

    @overload
    def explain(self, *, top: int | None = None) -> list[Rule]: ...
    @overload
    def explain(
        self, X: Any, base_proba: Any = None, *, top: int | None = None
    ) -> list[RowExplanation]: ...
    def explain(self, X: Any = None, base_proba: Any = None, *, top: int | None = None) -> Any:
        """The model's rules, strongest first; or, given a table, the patches behind each row.

        Parameters
        ----------
        X, base_proba
            The rows to explain, as for `predict_proba`.
        top
            Keep only this many. What the others add to a row's score is then its ``rest``.
        """
        return self._explain(X, base_proba, top)

    def contributions(
        self, X: Any, base_proba: Any = None, *, background: Any = None
    ) -> Contributions:
        """What each column adds to each row's `scores`, as exact Shapley values.

        A column that is left out takes its values from the training rows, or from ``background``.
        """
        return self._contributions(X, base_proba, background)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
