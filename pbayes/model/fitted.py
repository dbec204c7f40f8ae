"""The fitted model that both patch classifiers make."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model.conditions import Condition
from pbayes.model.matching import Masks, Scorer
from pbayes.model.patches import INTERVAL_MASS, Draws, Patches
from pbayes.model.schema import align, find_unseen, warn_unseen
from pbayes.model.scores import base_scores, softmax
from pbayes.tables.encoding import Column
from pbayes.tables.frames import Frame

if TYPE_CHECKING:
    from pbayes.model.explanations import RowExplanation, Rule


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PatchModel:
    """A list of patches that predicts, explains itself and is saved, with NumPy alone.

    Get one from a classifier's ``model_`` or from `pbayes.load`.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    columns
        The columns of the training table, with their types.
    named
        Whether those had names. If so, a new table's columns are matched by name.
    conditions
        The distinct conditions, which `patches` refers to by position.
    patches
        Every patch with a summary of its posterior, as parallel arrays.
    draws
        For an average over whole classifiers, those classifiers. Otherwise None.
    spread
        The share of its distance from the mean score that each draw keeps in `predict_proba`.
        With 1 that is the plain posterior average. Intervals are those of the draws as they are.
    needs_base
        Whether the patches correct another classifier, so that its probabilities must be
        passed as ``base_proba``.
    target
        The name of the column of classes, if it had one.
    missing
        The markers of a missing value that ``pbayes fit`` was given, for `pbayes.read_table`.
    """

    classes: NDArray[Any]
    columns: tuple[Column, ...]
    named: bool
    conditions: tuple[Condition, ...]
    patches: Patches
    draws: Draws | None = None
    spread: float = 1.0
    needs_base: bool = False
    target: str | None = None
    missing: tuple[str, ...] | None = None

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

    def predict_interval(
        self, X: Any, base_proba: Any = None, mass: float = INTERVAL_MASS
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of a central credible interval around each probability."""
        if not 0 < mass < 1:
            raise InputError(f"mass must lie between 0 and 1, not {mass!r}.")
        frame, start = self._inputs(X, base_proba)
        ends = np.empty((2, *start.shape))
        for rows, proba in self._proba_by_draw(frame, start):
            ends[:, rows] = np.quantile(proba, [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        return ends[0], ends[1]

    @overload
    def explain(self, *, top: int | None = None) -> "list[Rule]": ...
    @overload
    def explain(
        self, X: Any, base_proba: Any = None, *, top: int | None = None
    ) -> "list[RowExplanation]": ...
    def explain(self, X: Any = None, base_proba: Any = None, *, top: int | None = None) -> Any:
        """The model's rules, strongest first; or, given a table, the rules behind each row.

        Parameters
        ----------
        X, base_proba
            The rows to explain, as for `predict_proba`.
        top
            Keep only this many rules. What the others add to a row's score is then its ``rest``.
        """
        from pbayes.model.explanations import explain_rows, strongest_rules

        if top is not None and top < 0:
            raise InputError(f"top must not be negative, but is {top}.")
        if X is None:
            return strongest_rules(self, top)
        frame, start = self._inputs(X, base_proba)
        return explain_rows(self, frame, start, self._proba(frame, start), top)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `pbayes.load` reads it back."""
        from pbayes.model.storage import save

        save(self, path)

    def _inputs(self, X: Any, base_proba: Any) -> tuple[Frame, Floats]:
        frame = align(X, self.columns, self.named)
        start = self._start(frame.n_rows, base_proba)
        warn_unseen(find_unseen(frame, self.columns))
        return frame, start

    def _start(self, n_rows: int, base_proba: Any) -> Floats:
        if self.needs_base and base_proba is None:
            raise InputError(
                "This model corrects another classifier. Pass that one's probabilities for these "
                "rows (base_proba=, or --proba)."
            )
        if base_proba is None:
            return np.zeros((n_rows, len(self.classes)))
        if not self.needs_base:
            raise InputError("This model was fitted without base_proba, so it must not get any.")
        return base_scores(base_proba, n_rows, self.classes)

    def _proba(self, frame: Frame, start: Floats) -> Floats:
        if self.draws is None:
            return softmax(start + self._scorer(frame))
        mean = np.empty_like(start)
        for rows, proba in self._proba_by_draw(frame, start, self.spread):
            mean[rows] = proba.mean(axis=0)
        return mean

    def _proba_by_draw(
        self, frame: Frame, start: Floats, spread: float = 1.0
    ) -> Iterator[tuple[slice, Floats]]:
        """Slices of the rows, each with its draws-by-rows-by-classes probabilities."""
        for rows, mask in self._masks.chunks(frame, len(self._by_draw) * len(self.classes)):
            scores = np.stack([(effects @ mask[used]).T for used, effects in self._by_draw])
            common = start[rows] + (1 - spread) * scores.mean(axis=0)
            yield rows, softmax(common + spread * scores)

    @cached_property
    def _scorer(self) -> Scorer:
        effects = np.zeros((len(self.conditions), len(self.classes)))
        np.add.at(effects, (self.patches.condition, self.patches.target), self.patches.theta)
        return Scorer(self.conditions, effects)

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self.conditions)

    @cached_property
    def _by_draw(self) -> list[tuple[NDArray[np.integer], Floats]]:
        """For each draw, the conditions that it uses and their classes-by-conditions effects."""
        if self.draws is None:
            raise InputError(
                "Only an average over classifiers has intervals for its probabilities. Fit a "
                "BayesianPatchClassifier (--model bayesian)."
            )
        found = []
        for first, end in zip(self.draws.start[:-1], self.draws.start[1:], strict=True):
            patch, theta = self.draws.patch[first:end], self.draws.theta[first:end]
            used, position = np.unique(self.patches.condition[patch], return_inverse=True)
            effects = np.zeros((len(self.classes), len(used)))
            np.add.at(effects, (self.patches.target[patch], position), theta)
            found.append((used, effects))
        return found
