"""The score model: rows in, named scores out. Whatever else it says, it asks of its outcome."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model import saving, sql
from pbayes.model.conditions import terms
from pbayes.model.contents import SomeOutcome
from pbayes.model.effects import Contributions, Effect, Explainer, Interaction
from pbayes.model.estimator import FrozenEstimator
from pbayes.model.explanations import explain_rows
from pbayes.model.matching import Masks
from pbayes.model.new_rows import NewRows
from pbayes.model.offsets import OffsetColumn
from pbayes.model.patches import INTERVAL_MASS
from pbayes.model.points import make_scorecard
from pbayes.model.profile import Background, Histogram, Profile
from pbayes.model.reasons import Reasons, check_reasons
from pbayes.model.rules import RankedRules
from pbayes.model.schema import align
from pbayes.model.scorecard import Scorecard
from pbayes.model.scorer import Scorer
from pbayes.model.shapley import MOST_PARTS
from pbayes.tables.frames import Frame

_NO_BACKGROUND = (
    "Explanations by column need rows to average over, and this model has kept none, as in a file "
    "of version 1. Pass some, such as the training rows: effects(X), interactions(X) or "
    "contributions(X_new, background=X)."
)


class ScoreModel(FrozenEstimator[SomeOutcome]):
    """Lists of patches that score rows, explain themselves and are saved, with NumPy alone.

    A subclass adds the methods that take rows, under the names that its users know. Here ``base``
    stands for what a caller gives those rows to start from, such as ``base_proba``.
    """

    def __repr__(self) -> str:
        draws = "" if self.draws is None else f", {len(self.draws)} draws"
        return f"<{type(self).__name__} of {self.outcome}: {len(self.patches):,} patches{draws}>"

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
        """A query that gives ``prediction``, and for classes ``p_CLASS``, for each row of a table.

        Parameters
        ----------
        table
            Its name, or its schema and its name. It needs the columns that the rules mention.
        dialect
            "sqlite", "duckdb" or "postgresql".
        ids
            Columns to copy to the result, by which to tell its rows apart.
        offset, exposure
            For a model that was fitted with offsets, the column that holds them, or the one whose
            logarithms they are. A row that lacks a valid one gets NULL.
        threshold, reasons
            For classes: decide as `PatchModel.predict` does, and add so many of the
            `PatchModel.reasons`, from ``reason_1`` on.
        """
        outcome: Any = self.outcome.with_threshold(threshold)
        model = replace(self, outcome=outcome)
        if column := OffsetColumn.named(offset, exposure):
            model = replace(model, offset_column=column)
        ids = [ids] if isinstance(ids, str) else ids
        return sql.to_sql(model, table, dialect, ids, self._reasons(reasons) if reasons else None)

    def scorecard(self, X: Any = None, points_to_double: float = 20) -> Scorecard:
        """Return the model's score in whole points, by column and then by conjunction.

        Parameters
        ----------
        X
            Rows on which to measure how far the card's predictions lie from the model's.
        points_to_double
            So many points double the odds or the rate. Other amounts keep their own units.
        """
        rows = None if X is None else align(X, self.columns, self.named)
        return make_scorecard(self, points_to_double, rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `pbayes.load` reads it back."""
        saving.save(self, self._profile, path)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds no training rows, and nothing that can be worked out again.
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"background": self._profile}

    # These are the subclasses' methods that take a table.

    def _scores(self, X: Any, base: Any) -> Floats:
        frame, start = self._inputs(X, base)
        return self.outcome.offset(start) + self._scorer(frame)

    def _interval(self, X: Any, base: Any, mass: float) -> tuple[Floats, Floats]:
        if not 0 < mass < 1:
            raise InputError(f"mass must lie between 0 and 1, not {mass!r}.")
        _, lower, upper = self._expected_and_interval(*self._inputs(X, base), mass)
        return lower, upper

    def _explain(self, X: Any, base: Any, top: int | None) -> Any:
        if top is not None and top < 0:
            raise InputError(f"top must not be negative, but is {top}.")
        if X is None:
            return self._rules.strongest(top)
        frame, start = self._inputs(X, base)
        expected = self._expected(frame, start)
        return explain_rows(self, self._masks.chunks(frame), start, expected, top)

    def _contributions(self, X: Any, base: Any, background: Any) -> Contributions:
        frame, start = self._inputs(X, base)
        frequencies = self._profile_of(background).frequencies
        return Contributions(
            values=self._explainer.values(frame, frequencies),
            baseline=self._explainer.baseline(frequencies),
            base=self.outcome.offset(start),
            columns=tuple(column.name for column in self.columns),
            classes=self.outcome.names,
        )

    # The methods below serve the rest of the package, which checks a table once with `_inputs`
    # and then passes on its frame and its start.

    def _inputs(self, X: Any, base: Any) -> tuple[Frame, Floats]:
        """The table under the model's column names, and what its rows start from."""
        frame = align(X, self.columns, self.named)
        start = self.outcome.start(self._base(base, frame), frame)
        NewRows(self.columns, self._histograms).look_at(frame).warn()
        return frame, start

    def _base(self, given: Any, frame: Frame) -> Any:
        """The caller's base, or else the offsets in the column that the model remembers."""
        return self.offset_column.read(frame) if given is None and self.offset_column else given

    def _expected(self, frame: Frame, start: Floats) -> Floats:
        """The expected outcome, as rows by outputs: for classes, their probabilities."""
        if self.draws is None:
            return self.outcome.expected(start, self._scorer(frame), self.parameters[0])
        expected = np.empty((frame.n_rows, self.outcome.n_outputs))
        for rows, scores in self._scores_by_draw(frame):
            expected[rows] = self._average(start[rows], scores)
        return expected

    def _expected_and_interval(
        self, frame: Frame, start: Floats, mass: float = INTERVAL_MASS
    ) -> tuple[Floats, Floats, Floats]:
        """The expected outcome and the two ends of its interval, from one pass over the draws."""
        if self.draws is None:
            raise InputError(
                "Only an average over lists of patches has credible intervals. Fit a Bayesian "
                "model (--model bayesian), and do not make it compact."
            )
        expected, lower, upper = np.empty((3, frame.n_rows, self.outcome.n_outputs))
        for rows, scores in self._scores_by_draw(frame):
            expected[rows] = self._average(start[rows], scores)
            by_draw = self.outcome.expected(start[rows], scores, self.parameters)
            lower[rows], upper[rows] = np.quantile(by_draw, [(1 - mass) / 2, (1 + mass) / 2], 0)
        return expected, lower, upper

    def _average(self, start: Floats, scores: Floats) -> Floats:
        """The mean prediction of the draws, once `spread` has pulled their scores together."""
        pulled = (1 - self.spread) * scores.mean(axis=0) + self.spread * scores
        return self.outcome.expected(start, pulled, self.parameters).mean(axis=0)

    def _expected_by_draw(self, frame: Frame, start: Floats) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its expected outcomes as draws by rows by outputs."""
        for rows, scores in self._scores_by_draw(frame):
            yield rows, self.outcome.expected(start[rows], scores, self.parameters)

    def _scores_by_draw(self, frame: Frame) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its sums of θ as draws by rows by scores."""
        return self._scorer_of_draws.by_draw(frame)

    def _reasons(self, n_reasons: int, background: Any = None) -> Reasons:
        """What finds so many reasons for a decision."""
        n_reasons = check_reasons(self, n_reasons)
        frequencies = self._profile_of(background).frequencies
        return Reasons(self, self._explainer.conjunctions, frequencies, n_reasons)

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
    def _histograms(self) -> list[Histogram]:
        if isinstance(self.background, Background):  # which spares the rest of the profile
            return self.background.histograms(self.columns)
        return [] if self.background is None else self.background.histograms

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    @cached_property
    def _rules(self) -> RankedRules:
        if self.draws is None or self._profile is None:
            return RankedRules.of_patches(self)
        return RankedRules.of_average(self, self._explainer, self._profile)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.conditions, self.patches, self.patches.as_one_draw(), self._n_scores)

    @cached_property
    def _scorer_of_draws(self) -> Scorer:
        return Scorer(self.conditions, self.patches, self._lists, self._n_scores)

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self.conditions)
