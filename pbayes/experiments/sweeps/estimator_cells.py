"""Any classifier or regressor as the cells of a sweep, which are fitted one at a time."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes import exact
from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, PbayesWarning
from pbayes.estimators.base import BasePatchClassifier, PatchEstimator
from pbayes.exact.approximations import approximate
from pbayes.exact.posterior import joint_posterior
from pbayes.exact.stopwatch import Stopwatch
from pbayes.experiments.sweeps.grid import CellByCell, Grid
from pbayes.experiments.sweeps.metrics import Extras
from pbayes.experiments.sweeps.splits import RowSplits
from pbayes.outcomes.classes import Classes
from pbayes.tables.labels import match_labels
from pbayes.tools.baselines import fit_rival

#: Settings that change how an estimator approximates its model, and not the model.
_OF_INFERENCE = ("approximation", "estimate", "order", "n_sweeps", "n_chains", "n_draws", "spread")
_OF_THE_SPLIT = ("seed", "fold", "train_size")


@dataclass
class _SharedSplit:
    """What the cells of a batch share: a split, some settings, and the exact averages so far."""

    train: Integers
    test: Integers
    seed: int
    reseed: int
    settings: dict[str, Any]
    averages: dict[Hashable, exact.Average] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class EstimatorProblem:
    """Cross-validation on one table of ``estimator``, or else of the setting of that name.

    Attributes
    ----------
    features
        The table as it was given, for estimators of other packages.
    class_order
        The categories of an ordered target, which an ordinal likelihood needs.
    """

    splits: RowSplits
    features: pd.DataFrame
    class_order: list[Any] | None
    estimator: Any
    extras: Extras

    def cell_by_cell(self, grid: Grid) -> CellByCell:
        """Cells that share an exact average run in one batch. Any other is a batch of its own."""
        settings = [name for name in grid.axes if name not in _OF_THE_SPLIT]
        if self.extras.reference is None:
            settings = [name for name in settings if name in _OF_INFERENCE]
        return CellByCell(self.share, self.score, settings if "kl" in self.extras.measured else ())

    def share(
        self, seed: int, fold: int, train_size: float, reseed: int = 0, **settings: Any
    ) -> _SharedSplit:
        """Split the rows."""
        train, test = self.splits.rows(seed, fold, train_size)
        return _SharedSplit(train, test, (seed + reseed) % 2**32, reseed, settings)

    def score(self, split: _SharedSplit, **varying: Any) -> dict[str, Any]:
        """Fit and measure one cell."""
        settings = split.settings | varying
        approximation = settings.pop("approximation", "sequential")
        estimator = self._set_up(settings.pop("estimator", self.estimator), settings, split)
        # Cells have the same model if they differ only in how they approximate it.
        model_key = tuple(id(x) for name, x in varying.items() if name not in _OF_INFERENCE)
        labels, outcome = self.splits.labels, self.splits.outcome
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PbayesWarning)  # each of many cells would repeat them
            with Stopwatch() as watch:
                if approximation == "exact":
                    model = self._average(estimator, model_key, split)
                else:
                    model = self._fit(estimator, approximation, split)
            on_train, on_test = (
                outcome.forecast(
                    model, self._features(estimator, rows), labels[rows], **self._base(rows)
                )
                for rows in (split.train, split.test)
            )
            predicted = outcome.predicted(on_test)
            found = {"seconds": getattr(model, "seconds", watch.seconds)}
            if "kl" in self.extras.measured:
                found |= self._distance(estimator, model_key, predicted, split)

        for prefix, rows, forecast in (
            ("", split.test, on_test),
            ("train_", split.train, on_train),
        ):
            metrics = outcome.metrics(forecast, labels[rows], np.ones(len(rows)))
            found |= {prefix + name: mean for name, (mean, _) in metrics.items()}
        sizes = {"n_train": len(split.train), "n_test": len(split.test)}
        return found | sizes | self.extras.score(labels[split.test], predicted)

    def _set_up(self, estimator: Any, settings: Mapping[str, Any], split: _SharedSplit) -> Any:
        """Return a clone with a cell's settings, and with its seed wherever none is set.

        In a batch that is reseeded, the seed also replaces those that are set.
        """
        estimator = clone(estimator).set_params(**clone(dict(settings), safe=False))
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and (value is None or split.reseed)
        ]
        estimator.set_params(**dict.fromkeys(unseeded, split.seed))
        given = estimator.get_params()
        if isinstance(estimator, PatchEstimator):
            estimator.set_params(column_types=self.splits.types | dict(given["column_types"] or {}))
        if isinstance(estimator, BasePatchClassifier) and isinstance(self.splits.outcome, Classes):
            classes = self.splits.outcome.classes
            order = self.class_order if given["classes"] is None else given["classes"]
            if order is not None and given.get("likelihood") is not None:
                positions, _ = match_labels(order, classes)
                classes = classes[positions[positions >= 0]]
            estimator.set_params(classes=classes)
        return estimator

    def _features(self, estimator: Any, rows: Integers) -> Any:
        is_ours = isinstance(estimator, PatchEstimator)
        return self.splits.frame.take(rows) if is_ours else self.features.iloc[rows]

    def _y(self, rows: Integers) -> Any:
        return self.splits.outcome.decode(self.splits.labels[rows])

    def _base(self, rows: Integers) -> dict[str, Any]:
        return {} if self.splits.offset is None else {"offset": self.splits.offset[rows]}

    def _fit(self, estimator: Any, approximation: Any, split: _SharedSplit) -> Any:
        X, y = self._features(estimator, split.train), self._y(split.train)
        if approximation != "sequential":
            posterior = joint_posterior(estimator, X, y)
            return approximate(posterior, approximation, random_state=split.seed)
        try:
            weight, base = np.ones(len(y)), self._base(split.train)
            return fit_rival(estimator, self.splits.outcome, X, y, weight, **base)
        except (TypeError, ValueError) as error:
            raise InputError(f"{type(estimator).__name__} cannot be fitted: {error}") from error

    def _average(self, estimator: Any, key: Hashable, split: _SharedSplit) -> exact.Average:
        """The exact average of an estimator's model, which is sampled once for all who share it."""
        if key not in split.averages:
            defaults = type(estimator)().get_params()
            usual = {name: defaults[name] for name in _OF_INFERENCE if name in defaults}
            plain = clone(estimator).set_params(**usual)
            X, y = self._features(plain, split.train), self._y(split.train)
            split.averages[key] = exact.average(
                plain, X, y, random_state=split.seed, **self._base(split.train)
            )
        return split.averages[key]

    def _distance(
        self, estimator: Any, key: Hashable, predicted: Floats, split: _SharedSplit
    ) -> dict[str, Any]:
        if self.extras.reference is not None:
            estimator, key = self._set_up(self.extras.reference, {}, split), "reference"
        average = self._average(estimator, key, split)
        distance = average.compare(
            self._features(estimator, split.test), predicted, **self._base(split.test)
        )
        return {"kl": distance.kl, "kl_noise": distance.noise, "converged": average.converged}
