"""The fitted model that both patch classifiers make."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model import saving, sql
from pbayes.model.conditions import terms
from pbayes.model.effects import Contributions, Effect, Explainer, Interaction
from pbayes.model.estimator import FrozenClassifier
from pbayes.model.explanations import RowExplanation, Rule, explain_rows, strongest_rules
from pbayes.model.matching import Masks
from pbayes.model.patches import INTERVAL_MASS, Draws
from pbayes.model.profile import Background, Profile
from pbayes.model.schema import Unseen, align
from pbayes.model.scorecard import Scorecard, make_scorecard
from pbayes.model.scorer import Scorer
from pbayes.model.scores import base_scores, softmax
from pbayes.model.shapley import MOST_PARTS
from pbayes.tables.frames import Frame
from pbayes.tables.labels import as_labels, as_weights, known_labels

_NO_BACKGROUND = (
    "Explanations by column need rows to average over, and this model has kept none, as in a file "
    "of version 1. Pass some, such as the training rows: effects(X), interactions(X) or "
    "contributions(X_new, background=X)."
)


class PatchModel(FrozenClassifier):
    """A list of patches that predicts, explains itself and is saved, with NumPy alone.

    Get one from a classifier's ``model_`` or from `pbayes.load`. Its attributes, such as
    ``classes``, ``columns``, ``conditions`` and ``patches``, are described in `ModelContents`.
    To scikit-learn it is a fitted classifier, which ``fit`` leaves as it is.
    """

    def __repr__(self) -> str:
        draws = "" if self.draws is None else f", {len(self.draws)} draws"
        return f"<PatchModel: {len(self.patches):,} patches, {len(self.classes)} classes{draws}>"

    def scores(self, X: Any, base_proba: Any = None) -> Floats:
        """For each row and class, the sum of θ over the patches that fire (equation 4).

        For an average over classifiers this is the posterior mean of the score.
        """
        frame, start = self._inputs(X, base_proba)
        return start + self._scorer(frame)

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """The probability of each class in `classes`, for each row."""
        return self._proba(*self._inputs(X, base_proba))

    def predict(self, X: Any, base_proba: Any = None) -> NDArray[Any]:
        """The most probable class of each row."""
        return self.classes[self.predict_proba(X, base_proba).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None) -> float:
        """The share of the rows that are predicted rightly."""
        predicted = self.predict_proba(X, base_proba).argmax(axis=1)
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
        if not 0 < mass < 1:
            raise InputError(f"mass must lie between 0 and 1, not {mass!r}.")
        _, lower, upper = self._proba_and_interval(*self._inputs(X, base_proba), mass)
        return lower, upper

    @overload
    def explain(self, *, top: int | None = None) -> list[Rule]: ...
    @overload
    def explain(
        self, X: Any, base_proba: Any = None, *, top: int | None = None
    ) -> list[RowExplanation]: ...
    def explain(self, X: Any = None, base_proba: Any = None, *, top: int | None = None) -> Any:
        """The model's rules, strongest first; or, given a table, the rules behind each row.

        Parameters
        ----------
        X, base_proba
            The rows to explain, as for `predict_proba`.
        top
            Keep only this many rules. What the others add to a row's score is then its ``rest``.
        """
        if top is not None and top < 0:
            raise InputError(f"top must not be negative, but is {top}.")
        if X is None:
            return strongest_rules(self, top)
        frame, start = self._inputs(X, base_proba)
        return explain_rows(self, self._masks.chunks(frame), start, self._proba(frame, start), top)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the mean size of all `contributions`."""
        if self.background is None:
            raise AttributeError(_NO_BACKGROUND)
        importance = self._profile_of(None).importance
        return importance / (importance.sum() or 1)

    def effects(self, background: Any = None) -> dict[str, Effect]:
        """How each column in use acts, by its name, the most important first.

        ``background`` is a table to average over, in place of the training rows.
        """
        profile = self._profile_of(background)
        return {
            self.columns[position].name: self._explainer.effect(position, profile)
            for position in np.argsort(-profile.importance, kind="stable").tolist()
            if self.columns[position].kind != "ignore"
        }

    def interactions(self, background: Any = None) -> list[Interaction]:
        """Up to 50 pairs of columns that act together, the strongest first."""
        profile = self._profile_of(background)
        return [
            Interaction(self.columns[first].name, self.columns[second].name, float(strength))
            for (first, second), strength in zip(profile.pairs, profile.pair_strength, strict=True)
        ]

    def contributions(
        self, X: Any, base_proba: Any = None, *, background: Any = None
    ) -> Contributions:
        """What each column adds to each row's `scores`, as exact Shapley values.

        A column that is left out takes its values from the training rows, or from ``background``.
        """
        frame, start = self._inputs(X, base_proba)
        frequencies = self._profile_of(background).frequencies
        return Contributions(
            values=self._explainer.values(frame, frequencies),
            baseline=self._explainer.baseline(frequencies),
            base=start,
            columns=tuple(column.name for column in self.columns),
            classes=self.classes,
        )

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "sqlite", *, ids: Sequence[str] = ()
    ) -> str:
        """A query that gives ``prediction`` and ``p_CLASS`` for each row of a table.

        Parameters
        ----------
        table
            Its name, or its schema and its name. It needs the columns that the rules mention.
        dialect
            "sqlite", "duckdb" or "postgresql".
        ids
            Columns to copy to the result, by which to tell its rows apart.
        """
        return sql.to_sql(self, table, dialect, [ids] if isinstance(ids, str) else ids)

    def scorecard(self, X: Any = None, points_to_double: float = 20) -> Scorecard:
        """A short model in whole points. Given rows, it measures the loss from rounding on them."""
        masks = (
            [] if X is None else [mask for _, mask in self._masks.chunks(self._inputs(X, None)[0])]
        )
        return make_scorecard(self, points_to_double, np.hstack(masks) if masks else None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `pbayes.load` reads it back."""
        saving.save(self, self._profile, path)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds no training rows, and nothing that can be worked out again.
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"background": self._profile}

    # The methods below serve the rest of the package, which checks a table once with `_inputs`
    # and then passes on its frame and its starting scores.

    def _inputs(self, X: Any, base_proba: Any) -> tuple[Frame, Floats]:
        """The table under the model's column names, and the scores that its rows start from."""
        frame = align(X, self.columns, self.named)
        start = self._start(frame, base_proba)
        Unseen(self.columns).look_at(frame).warn()
        return frame, start

    def _start(self, frame: Frame, base_proba: Any) -> Floats:
        """The scores before any patch: zeros, or the logarithms of another model's output."""
        if self.needs_base and base_proba is None:
            raise InputError(
                "This model corrects another classifier. Pass that one's probabilities for these "
                "rows (base_proba=, or --proba). In cross-validation, turn on scikit-learn's "
                "metadata routing, pass params={'base_proba': ...}, and keep the default scoring."
            )
        if base_proba is None:
            return np.zeros((frame.n_rows, len(self.classes)))
        if not self.needs_base:
            raise InputError("This model was fitted without base_proba, so it must not get any.")
        return base_scores(base_proba, frame, self.classes)

    def _proba(self, frame: Frame, start: Floats) -> Floats:
        """The probability of each class, for rows that have been checked."""
        if self.draws is None:
            return softmax(start + self._scorer(frame))
        proba = np.empty_like(start)
        for rows, scores in self._scores_by_draw(frame):
            proba[rows] = self._average(start[rows], scores)
        return proba

    def _proba_and_interval(
        self, frame: Frame, start: Floats, mass: float = INTERVAL_MASS
    ) -> tuple[Floats, Floats, Floats]:
        """The probabilities and the two ends of their intervals, from one pass over the draws."""
        proba, lower, upper = np.empty((3, *start.shape))
        quantiles = [(1 - mass) / 2, (1 + mass) / 2]
        for rows, scores in self._scores_by_draw(frame):
            proba[rows] = self._average(start[rows], scores)
            lower[rows], upper[rows] = np.quantile(self._link(start[rows] + scores), quantiles, 0)
        return proba, lower, upper

    def _average(self, start: Floats, scores: Floats) -> Floats:
        """The mean probability over the draws, once `spread` has pulled their scores together."""
        common = start + (1 - self.spread) * scores.mean(axis=0)
        return self._link(common + self.spread * scores).mean(axis=0)

    def _proba_by_draw(self, frame: Frame, start: Floats) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its draws-by-rows-by-classes probabilities."""
        for rows, scores in self._scores_by_draw(frame):
            yield rows, self._link(start[rows] + scores)

    def _scores_by_draw(self, frame: Frame) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its draws-by-rows-by-classes sums of θ."""
        return self._scorer_of_draws.by_draw(frame)

    def _background(self, frame: Frame, weight: Floats) -> Background:
        """Rows that are aligned with the model, as its background."""
        used = (column.name for column in self.columns if column.kind != "ignore")
        return Background({name: frame[name] for name in used}, weight)

    def _profile_of(self, X: Any) -> Profile:
        """The profile of a table, or else that of the training rows."""
        if X is None and self._profile is not None:
            return self._profile
        if X is None or not (frame := align(X, self.columns, self.named)).n_rows:
            raise InputError(_NO_BACKGROUND)
        return self._explainer.profile(self._background(frame, np.ones(frame.n_rows)))

    @cached_property
    def _profile(self) -> Profile | None:
        if not isinstance(self.background, Background):
            return self.background
        widths = (len({term.column for term in terms(condition)}) for condition in self.conditions)
        return (
            self._explainer.profile(self.background)
            if max(widths, default=0) <= MOST_PARTS
            else None
        )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def _link(self, scores: Floats) -> Floats:
        return softmax(scores) if self.link is None else self.link(scores)

    @cached_property
    def _scorer(self) -> Scorer:
        n_patches = len(self.patches)
        mean = Draws(
            start=np.array([0, n_patches]), patch=np.arange(n_patches), theta=self.patches.theta
        )
        return Scorer(self.conditions, self.patches, mean, len(self.classes))

    @cached_property
    def _scorer_of_draws(self) -> Scorer:
        if self.draws is None:
            raise InputError(
                "Only an average over classifiers has intervals for its probabilities. Fit a "
                "BayesianPatchClassifier (--model bayesian)."
            )
        return Scorer(self.conditions, self.patches, self.draws, len(self.classes))

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self.conditions)
