"""The patch paper's two experiments: cross-validation (Table 1) and learning curves (Figure 1)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pbayes._arrays import Floats
from pbayes.estimators.folds import stratified_folds
from pbayes.experiments.papers import printed, weka
from pbayes.experiments.papers.checkpoints import fingerprint, kept
from pbayes.experiments.papers.datasets import DataSet
from pbayes.experiments.papers.methods import METHODS, Split
from pbayes.tables.frames import as_frame
from pbayes.tools import scoring

Rows = NDArray[np.integer]

CURVE_SETS = ("vote", "kr-vs-kp")
#: The sets without numeric columns, which the paper does not say how it cut.
NOMINAL_SETS = ("audiology", "kr-vs-kp", "mushroom", "primary-tumor", "splice", "vote")
CURVE_METHODS = ("NB", "Lg", "Lg tuned", "PL1", "PL2")


@dataclass(frozen=True)
class Plan:
    """The size of a run. With ``most_rows``, each data set is a random sample of itself."""

    table_sets: tuple[str, ...]
    n_folds: int
    n_runs: int
    n_sizes: int
    most_rows: int | None = None

    @property
    def data_sets(self) -> list[str]:
        """Those of Table 1 and those of the curves."""
        return sorted({*self.table_sets, *CURVE_SETS})

    @property
    def percents(self) -> Floats:
        """The training sizes of the curves, from 1% to 90% of the rows on a log scale."""
        return np.geomspace(1, 90, self.n_sizes)


FULL, QUICK = Plan(tuple(printed.ERRORS), 10, 100, 10), Plan(("vote",), 2, 3, 3, most_rows=200)


@dataclass(frozen=True, eq=False)
class Measured:
    """Results by data set and then by method. Errors are in percent.

    Attributes
    ----------
    errors, losses
        For each row, when it was held out: 100 or 0, and the log loss.
    curves
        The error on the remaining rows, by run and training size.
    sizes
        By data set, the number of training rows at each of ``percents``.
    weka_folds
        See `on_wekas_folds`.
    """

    errors: dict[str, dict[str, Floats]]
    losses: dict[str, dict[str, Floats]]
    curves: dict[str, dict[str, Floats]]
    percents: Floats
    sizes: Mapping[str, Rows]
    weka_folds: dict[str, dict[str, float]]


class _Trial:
    """One data set, on whose splits the methods are scored."""

    def __init__(self, data: DataSet, plan: Plan, seed: int, checkpoint: Path | None) -> None:
        rows = np.sort(np.random.default_rng(seed).permutation(len(data.y))[: plan.most_rows])
        X, self.y = data.X.iloc[rows], data.y[rows]
        self.sizes = np.maximum(np.round(len(rows) * plan.percents / 100), 2).astype(np.intp)
        self._frame, self._n_classes = as_frame(X), int(data.y.max()) + 1
        self._seed, self._checkpoint = seed, checkpoint
        self._identity = fingerprint(X.to_csv(), X.dtypes.astype(str), self.y, seed)

    def fold(self, train: Rows, test: Rows, methods: Iterable[str]) -> dict[str, Floats]:
        """By method, the test rows' errors and their log losses."""
        return self._scores("fold", [(train, test)], methods, np.concatenate)

    def curve(self, run: int, methods: Iterable[str]) -> dict[str, Floats]:
        """By method, the error at each size. Each training set holds the smaller ones."""
        rows = np.random.default_rng([self._seed, run]).permutation(len(self.y))
        splits = [(rows[:size], rows[size:]) for size in self.sizes]
        return self._scores("curve", splits, methods, lambda s: np.array([e.mean() for e, _ in s]))

    def _scores(
        self,
        kind: str,
        rows: Sequence[tuple[Rows, Rows]],
        methods: Iterable[str],
        summary: Callable[[list[Floats]], Floats],
    ) -> dict[str, Floats]:
        splits = [
            Split(self._frame, train, self.y[train], test, self._n_classes, self._seed)
            for train, test in rows
        ]

        def score(method: str, split: Split) -> Floats:
            proba, y = METHODS[method](split), self.y[split.test]
            return np.array([100 * scoring.mistakes(proba, y), scoring.log_losses(proba, y)])

        def piece(method: str) -> Floats:
            return summary([score(method, split) for split in splits])

        inputs = (self._identity, kind, fingerprint(rows))
        return {m: kept(self._checkpoint, (*inputs, m), partial(piece, m)) for m in methods}


def measure(
    data: Mapping[str, DataSet],
    plan: Plan,
    seed: int,
    checkpoint: Path | None,
    progress: Callable[[str], None],
) -> Measured:
    """Run both experiments. All methods see the same splits, so their differences are paired."""
    trials = {name: _Trial(data[name], plan, seed, checkpoint) for name in plan.data_sets}
    errors, losses, curves = {}, {}, {}
    with threadpool_limits(1):  # on matrices this small, more threads only wait for each other
        for name in plan.table_sets:
            trial = trials[name]
            pooled = {method: np.empty((2, len(trial.y))) for method in METHODS}
            for number, (train, test) in enumerate(stratified_folds(trial.y, plan.n_folds, seed)):
                progress(f"Table 1, {name}: fold {number + 1} of {plan.n_folds}")
                for method, scores in trial.fold(train, test, METHODS).items():
                    pooled[method][:, test] = scores
            errors[name] = {method: scores[0] for method, scores in pooled.items()}
            losses[name] = {method: scores[1] for method, scores in pooled.items()}
        for name in CURVE_SETS:
            runs = []
            for run in range(plan.n_runs):
                progress(f"Figure 1, {name}: run {run + 1} of {plan.n_runs}")
                runs.append(trials[name].curve(run, CURVE_METHODS))
            curves[name] = {m: np.array([run[m] for run in runs]) for m in CURVE_METHODS}
        weka_folds = {name: on_wekas_folds(data[name]) for name in trials if name in NOMINAL_SETS}
    sizes = {name: trials[name].sizes for name in CURVE_SETS}
    return Measured(errors, losses, curves, plan.percents, sizes, weka_folds)


def on_wekas_folds(data: DataSet) -> dict[str, float]:
    """The errors of NB and AODE on the folds of the paper's software, with every row."""
    trial = _Trial(data, FULL, 0, None)
    folds = [trial.fold(*fold, ("NB", "AODE")) for fold in weka.default_folds(trial.y)]
    return {method: np.hstack([fold[method][0] for fold in folds]).mean() for method in folds[0]}
