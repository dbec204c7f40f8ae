"""Patch learning as the cells of a sweep: its settings, and each batch's arrays."""

import math
import numbers
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from pbayes._jax import bucket
from pbayes.errors import InputError
from pbayes.estimators import candidates
from pbayes.estimators.sequential import PatchClassifier
from pbayes.studies.sweeps import patch_kernels
from pbayes.studies.sweeps.choices import (
    Setting,
    are_numbers,
    at_key,
    is_list,
    one_of,
    whole_number,
)
from pbayes.studies.sweeps.extensions import read_estimate, read_prior
from pbayes.studies.sweeps.grid import Cells, Choice, Demand, Grid, structure
from pbayes.studies.sweeps.patch_kernels import Rows, Widths
from pbayes.studies.sweeps.sources import Source
from pbayes.studies.sweeps.splits import Splits, n_training_rows

_SPLIT = ("seed", "fold", "train_size", "n_bins")
_FEWEST_ROWS = 64  # that a cell is padded to


def _read_size(size: Any) -> Choice:
    if are_numbers([size]) and isinstance(size, numbers.Integral) and size > 1:
        return Choice(int(size), int(size))
    if are_numbers([size]) and not isinstance(size, numbers.Integral) and 0 < size <= 1:
        return Choice(float(size), float(size))
    raise InputError(
        f"{size!r} is not a size. Give a share of the training rows, such as 0.25 or 1.0 for all, "
        "or a whole number of rows from 2."
    )


def _read_order(order: Any) -> Choice:
    if is_list(order):
        return Choice(f"columns({', '.join(map(str, order))})", tuple(order))
    return one_of(candidates.ORDERS)(order)


def _read_pair_prior(prior: Any) -> Choice:
    is_auto = isinstance(prior, str) and prior == "auto"
    return Choice("auto", "auto") if is_auto else read_prior(prior)


_DEFAULT = PatchClassifier()

FORMS = {"table": ("nominal", "numeric", "ignore")}
SETTINGS = {
    "degree": Setting(whole_number(1, 2), _DEFAULT.degree),
    "estimate": Setting(read_estimate, _DEFAULT.estimate, takes_names=True),
    "prior": Setting(read_prior, _DEFAULT.prior, takes_names=True, is_one=are_numbers),
    "pair_prior": Setting(
        _read_pair_prior, _DEFAULT.pair_prior, takes_names=True, is_one=are_numbers
    ),
    "order": Setting(_read_order, _DEFAULT.order, takes_names=True),
    "n_passes": Setting(whole_number(1, 1000), _DEFAULT.n_passes),
    "n_bins": Setting(whole_number(2, 1000), _DEFAULT.n_bins),
    "train_size": Setting(_read_size, 1.0),
}


def load(source: Source, grid: Grid) -> "PatchProblem":
    """Check the grid against a table."""
    splits = Splits(source, len(grid.axes["fold"]))
    fewest = splits.n_rows - math.ceil(splits.n_rows / splits.n_folds)
    if (largest := max(grid.values("train_size"))) > fewest:
        raise InputError(
            f"grid.train_size: {largest:,} is more than the {fewest:,} rows that a fold leaves to "
            "train on. Give fewer, or a share such as 1.0."
        )
    widths = {}
    for n_bins in grid.values("n_bins"):
        whole = splits.whole(n_bins)
        widths[n_bins] = Widths.of(whole.codes)
        with at_key("grid.degree"):
            patches_each = _n_targets(splits) * max(grid.values("n_passes"))
            candidates.count_cells(whole, max(grid.values("degree")), patches_each)
    with at_key("grid.order"):
        for order in grid.values("order"):
            candidates.column_order(whole, order, 0)
    return PatchProblem(splits, widths)


def _n_targets(splits: Splits) -> int:
    return 1 if splits.n_classes == 2 else splits.n_classes


class PatchProblem:
    """Cross-validation of `PatchClassifier` on one table.

    Parameters
    ----------
    widths
        Those of the whole table, by number of bins. Few batches need more, so most share a shape.
    """

    def __init__(self, splits: Splits, widths: dict[int, Widths]) -> None:
        self._splits, self._widths = splits, widths

    def kind(self, name: str, value: Any) -> Hashable:
        """Priors of one form can share a batch, and so can sizes that are padded alike."""
        if name in ("prior", "pair_prior"):
            return structure(_pair_prior(value, self._splits.n_columns))
        if name == "train_size":
            return self._padded_rows(value)
        return value if name in ("degree", "estimate", "n_passes", "n_bins") else None

    def demand(self, cells: Cells) -> Demand:
        """The work is the number of times that a row meets a patch."""
        splits, n_rows = self._splits, self._padded_rows(cells.shared("train_size"))
        degree, widths = cells.shared("degree"), self._widths[cells.shared("n_bins")]
        n_groups = splits.n_columns + math.comb(splits.n_columns, 2) * (degree - 1)
        return Demand(
            patch_kernels.memory(n_rows, splits.n_columns, splits.n_classes, widths, degree),
            n_rows * n_groups * _n_targets(splits) * cells.shared("n_passes"),
        )

    def prepare(self, cells: Cells) -> Callable[[], dict[str, Any]]:
        """Split and encode the table for each cell."""
        rows = cells.stack(self._rows, "order", *_SPLIT)
        priors = [cells.stack(lambda prior: prior, "prior")]
        if cells.shared("degree") == 2 and self._splits.n_columns > 1:
            priors.append(cells.stack(self._pair_prior, "pair_prior", *_SPLIT))
        widths = self._widths[cells.shared("n_bins")].at_least(Widths.of(rows.codes))
        estimate, n_passes = cells.shared("estimate"), cells.shared("n_passes")
        return partial(patch_kernels.fit_and_test, rows, priors, estimate, widths, n_passes)

    def _padded_rows(self, size: float) -> int:
        splits = self._splits
        n_train = n_training_rows(size, splits.n_rows - splits.n_rows // splits.n_folds)
        n_rows = n_train + math.ceil(splits.n_rows / splits.n_folds)
        return min(splits.n_distinct, bucket(n_rows, _FEWEST_ROWS))

    def _pair_prior(self, prior: Any, *split: Any) -> Any:
        return _pair_prior(prior, len(self._splits.split(*split).data.codes))

    def _rows(self, order: Any, seed: int, fold: int, size: float, n_bins: int) -> Rows:
        data, tested, ranked = self._splits.split(seed, fold, size, n_bins)
        n_rows, (n_used, n_real) = self._padded_rows(size), data.codes.shape
        codes = np.full((self._splits.n_columns, n_rows), -1, data.codes.dtype)
        codes[:n_used, :n_real] = data.codes[candidates.column_order(data, order, seed)]
        by_row = np.zeros((3, n_rows), np.int32)
        by_row[:, :n_real] = np.argsort(ranked)[data.labels], data.weight, tested
        return Rows(codes, *by_row, ranked)


def _pair_prior(prior: Any, n_columns: int) -> Any:
    return _DEFAULT._pair_prior(n_columns) if isinstance(prior, str) else prior
