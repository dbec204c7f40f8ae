"""The patch paper's two experiments: cross-validation (Table 1) and learning curves (Figure 1)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import pbayes
from pbayes._arrays import Floats, Integers
from pbayes.estimators.folds import stratified_folds
from pbayes.experiments.papers import printed, weka
from pbayes.experiments.papers.datasets import DataSet
from pbayes.experiments.papers.methods import METHODS, Holdout
from pbayes.experiments.sweeps.grid import CellByCell, plain_grid
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import Spec
from pbayes.experiments.sweeps.store import fingerprint
from pbayes.outcomes import scoring
from pbayes.tables.frames import as_frame

CURVE_SETS = ("vote", "kr-vs-kp")
#: The sets without numeric columns, which the paper does not say how it cut.
NOMINAL_SETS = ("audiology", "kr-vs-kp", "mushroom", "primary-tumor", "splice", "vote")
CURVE_METHODS = ("NB", "Lg", "Lg tuned", "PL1", "PL2")


@dataclass(frozen=True)
class PatchPlan:
    """The size of a run. With ``most_rows``, each data set is a random sample of itself."""

    table_sets: tuple[str, ...]
    n_folds: int
    n_runs: int
    n_sizes: int
    most_rows: int | None = None

    @property
    def data_sets(self) -> list[str]:
        """The names of the data sets in Table 1 or on the curves."""
        return sorted({*self.table_sets, *CURVE_SETS})

    @property
    def percents(self) -> Floats:
        """The training sizes of the curves, from 1% to 90% of the rows on a log scale."""
        return np.geomspace(1, 90, self.n_sizes)


FULL, QUICK = (
    PatchPlan(tuple(printed.ERRORS), 10, 100, 10),
    PatchPlan(("vote",), 2, 3, 3, most_rows=200),
)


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
    sizes: Mapping[str, Integers]
    weka_folds: dict[str, dict[str, float]]


class _SampledSet:
    """One data set, or a random sample of it: how to split its rows, and how to score a split."""

    def __init__(self, data: DataSet, plan: PatchPlan, seed: int) -> None:
        rows = np.sort(np.random.default_rng(seed).permutation(len(data.y))[: plan.most_rows])
        self._frame, self._y = as_frame(data.X.iloc[rows]), data.y[rows]
        self._n_classes, self._n_folds, self._seed = int(data.y.max()) + 1, plan.n_folds, seed
        self.sizes = np.maximum(np.round(len(rows) * plan.percents / 100), 2).astype(np.intp)

    def split(self, train: Integers, test: Integers) -> Holdout:
        return Holdout(self._frame, train, self._y[train], test, self._n_classes, self._seed)

    def fold(self, seed: int, fold: int) -> Holdout:
        return self.split(*stratified_folds(self._y, self._n_folds, seed)[fold])

    def shuffled(self, seed: int) -> list[Holdout]:
        """A split for each training size. Each training set holds the smaller ones."""
        rows = np.random.default_rng([self._seed, seed]).permutation(len(self._y))
        return [self.split(rows[:size], rows[size:]) for size in self.sizes]

    def row_by_row(self, split: Holdout, method: str) -> dict[str, Any]:
        """The test rows, with a method's error and its log loss on each."""
        proba, y = METHODS[method](split), self._y[split.test]
        errors, losses = 100 * scoring.mistakes(proba, y), scoring.log_losses(proba, y)
        return {"rows": split.test.tolist(), "errors": errors.tolist(), "losses": losses.tolist()}

    def curve(self, splits: Sequence[Holdout], method: str) -> dict[str, Any]:
        """A method's mean error on each split."""
        return {"errors": [np.mean(self.row_by_row(split, method)["errors"]) for split in splits]}


def measure(
    data: Mapping[str, DataSet],
    plan: PatchPlan,
    seed: int,
    checkpoint: Path | None,
    progress: Callable[[str], None],
) -> Measured:
    """Run both experiments as sweeps. All methods see the same splits, which pairs their results.

    A sweep's folder in ``checkpoint`` is named by a digest of all that its results depend on, so a
    run with other data, another seed or another version of pbayes starts afresh beside it.
    """
    contents = [(X.to_csv(), list(map(str, X.dtypes)), y.tolist()) for X, y in data.values()]
    digest = checkpoint and fingerprint([pbayes.__version__, contents, vars(plan), seed])
    tables = {name: _SampledSet(data[name], plan, seed) for name in plan.data_sets}
    found = []
    for number, spec in enumerate([_table_1(tables, plan, seed), _figure_1(tables, plan)], 1):
        progress(f"Experiment {number} of 2: {spec.method}")
        folder = checkpoint / f"{number}-{digest}" if checkpoint else None
        with threadpool_limits(1):  # on matrices this small, more threads only wait for each other
            found.append(run_sweep(spec, folder, progress=progress).table)
    folds, runs = found
    return Measured(
        errors=_by_method(folds, lambda cells: _pooled(cells["errors"], cells["rows"])),
        losses=_by_method(folds, lambda cells: _pooled(cells["losses"], cells["rows"])),
        curves=_by_method(runs, lambda cells: np.stack(cells["errors"])),
        percents=plan.percents,
        sizes={name: tables[name].sizes for name in CURVE_SETS},
        weka_folds={name: on_wekas_folds(data[name]) for name in tables if name in NOMINAL_SETS},
    )


def _table_1(tables: Mapping[str, _SampledSet], plan: PatchPlan, seed: int) -> Spec:
    chosen = [tables[name] for name in plan.table_sets]
    grid = plain_grid(plan.table_sets, method=METHODS, seed=[seed], fold=range(plan.n_folds))
    problems = [CellByCell(table.fold, table.row_by_row, ["method"]) for table in chosen]
    return Spec("Table 1", grid, problems, dict.fromkeys(("rows", "errors", "losses"), "object"))


def _figure_1(tables: Mapping[str, _SampledSet], plan: PatchPlan) -> Spec:
    chosen = [tables[name] for name in CURVE_SETS]
    grid = plain_grid(CURVE_SETS, method=CURVE_METHODS, seed=range(plan.n_runs))
    problems = [CellByCell(table.shuffled, table.curve, ["method"]) for table in chosen]
    return Spec("Figure 1", grid, problems, {"errors": "object"})


def _by_method(table: Any, join: Callable[[Any], Floats]) -> dict[str, dict[str, Floats]]:
    """Join the cells of each data set and method."""
    return {
        name: {method: join(cells) for method, cells in part.groupby("method", sort=False)}
        for name, part in table.groupby("data", sort=False)
    }


def _pooled(values: Any, rows: Any) -> Floats:
    """The folds' values, in the order of the table's rows."""
    return np.hstack(values)[np.hstack(rows).argsort()]


def on_wekas_folds(data: DataSet) -> dict[str, float]:
    """The errors of NB and AODE on the folds of the paper's software, with every row."""
    table = _SampledSet(data, FULL, 0)
    splits = [table.split(train, test) for train, test in weka.default_folds(data.y)]
    return {
        method: np.hstack([table.row_by_row(split, method)["errors"] for split in splits]).mean()
        for method in ("NB", "AODE")
    }
