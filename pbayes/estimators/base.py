"""What the patch estimators share: everything that follows from a fitted model."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pbayes.model.effects import Contributions, Effect, Interaction
from pbayes.model.fitted import PatchModel
from pbayes.model.schema import align
from pbayes.model.score_model import ScoreModel
from pbayes.model.scorecard import Scorecard
from pbayes.tables.frames import Frame
from pbayes.tables.labels import warn_of_other_order


class PatchEstimator(BaseEstimator):
    """A subclass builds a model in ``fit`` and passes it to ``_adopt``."""

    model_: ScoreModel[Any]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the mean size of all `contributions`."""
        return self._fitted().feature_importances_

    def effects(self, background: Any = None) -> dict[str, Effect]:
        """How each column acts. See `PatchModel.effects`."""
        return self._fitted().effects(background)

    def interactions(self, background: Any = None) -> list[Interaction]:
        """The strongest pairs of columns. See `PatchModel.interactions`."""
        return self._fitted().interactions(background)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "sqlite",
        *,
        ids: Sequence[str] = (),
        offset: str | None = None,
        exposure: str | None = None,
        threshold: Any = None,
        reasons: int = 0,
    ) -> str:
        """A query that gives the predictions. See `PatchModel.to_sql`."""
        return self._fitted().to_sql(
            table,
            dialect,
            ids=ids,
            offset=offset,
            exposure=exposure,
            threshold=threshold,
            reasons=reasons,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as JSON, atomically. `pbayes.load` reads it back."""
        self._fitted().save(path)

    def scorecard(self, X: Any = None, points_to_double: float = 20) -> Scorecard:
        """The score in whole points. See `PatchModel.scorecard`."""
        return self._fitted().scorecard(X, points_to_double)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.model_

    def _adopt(self, model: ScoreModel[Any]) -> None:
        self.model_ = model
        self.n_features_in_ = len(model.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.named:
            self.feature_names_in_ = np.array([column.name for column in model.columns], object)

    def _aligned(self, X: Any, **by_row: Any) -> Frame:
        check_is_fitted(self)
        warn_of_other_order(X, **by_row)
        return align(X, self.model_.columns, self.model_.named, type(self).__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        return tags


class BasePatchClassifier(ClassifierMixin, PatchEstimator):
    """The methods that take rows, for the two classifiers."""

    model_: PatchModel

    # With scikit-learn's metadata routing, cross-validation then splits these and passes them on.
    __metadata_request__fit: ClassVar = {"base_proba": True}
    __metadata_request__score: ClassVar = {"base_proba": True}

    def predict_proba(self, X: Any, base_proba: Any = None) -> NDArray[np.float64]:
        """The probability of each class in ``classes_``, for each row.

        Pass ``base_proba`` if, and only if, ``fit`` was given it.
        """
        frame = self._aligned(X)
        return self.model_.predict_proba(frame, base_proba)

    def predict(self, X: Any, base_proba: Any = None, *, threshold: Any = None) -> NDArray[Any]:
        """The most probable class of each row, or that by a threshold. See `PatchModel.predict`."""
        frame = self._aligned(X)
        return self.model_.predict(frame, base_proba, threshold=threshold)

    def reasons(
        self, X: Any, n_reasons: int = 3, *, threshold: Any = None, background: Any = None
    ) -> NDArray[Any]:
        """The columns that count most towards each decision. See `PatchModel.reasons`."""
        frame = self._aligned(X)
        return self.model_.reasons(frame, n_reasons, threshold=threshold, background=background)

    def score(self, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None) -> float:
        """The share of the rows that are predicted rightly."""
        frame = self._aligned(X, y=y, sample_weight=sample_weight)
        return self.model_.score(frame, y, sample_weight, base_proba)

    def explain(self, X: Any = None, base_proba: Any = None, *, top: int | None = None) -> Any:
        """The rules, or those behind each row of ``X``. See `PatchModel.explain`."""
        return self._fitted().explain(X, base_proba, top=top)

    def contributions(
        self, X: Any, base_proba: Any = None, *, background: Any = None
    ) -> Contributions:
        """What each column adds to each row's scores. See `PatchModel.contributions`."""
        frame = self._aligned(X)
        return self.model_.contributions(frame, base_proba, background=background)

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        self.classes_ = model.classes
