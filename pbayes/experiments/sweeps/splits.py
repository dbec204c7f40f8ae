"""The rows of a cell, and all that `PatchClassifier` learns from them before any patch."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError
from pbayes.estimators import candidates
from pbayes.estimators.folds import stratified_folds
from pbayes.estimators.training import TrainingSet, training_set
from pbayes.experiments.sweeps.sources import Source, labelled_table
from pbayes.model.offsets import OffsetColumn
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.normal import Normal
from pbayes.outcomes.poisson import Poisson
from pbayes.tables.encoding import FEW_VALUES, encode, learn_columns

_REMEMBERED_BYTES = 64 << 20
_CACHES = ("split", "_fold_of_rows")


class EncodedSplit(NamedTuple):
    """A cell's training and test rows together, with equal rows merged.

    Attributes
    ----------
    data
        The rows, encoded as the training rows alone decide. A weight counts training rows.
    tested
        How many test rows each stands for.
    ranked
        The classes, in the order in which they get their patches.
    """

    data: TrainingSet
    tested: Integers
    ranked: Integers


class RowSplits:
    """A table with its encoded outcomes, and the ways to split its rows.

    ``outcome`` measures the predictions of every estimator, whichever likelihood that has.
    """

    outcome: Outcome
    labels: NDArray[Any]
    #: Each row's offset, if the data set has an exposure.
    offset: Floats | None = None

    def __init__(self, source: Source, n_folds: int) -> None:
        self.frame, self._y, self.types = labelled_table(source)
        self.n_rows, self.n_folds = self.frame.n_rows, n_folds
        if n_folds > self.n_rows:
            raise InputError(f"folds is {n_folds:,}, but there are only {self.n_rows:,} rows.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in _CACHES}

    @property
    def fewest_training_rows(self) -> int:
        """What the largest fold leaves to train on."""
        return self.n_rows - math.ceil(self.n_rows / self.n_folds)

    def check_sizes(self, sizes: list[float]) -> None:
        """Refuse a training size that a fold cannot give."""
        if max(sizes) > self.fewest_training_rows:
            raise InputError(
                f"grid.train_size: {max(sizes):,} is more than the {self.fewest_training_rows:,} "
                "rows that a fold leaves to train on. Give fewer, or a share such as 1.0."
            )

    def rows(self, seed: int, fold: int, size: float) -> tuple[Integers, Integers]:
        """The training rows and the test rows. A smaller size takes a part of a larger one's."""
        in_test = self._fold_of_rows(seed) == fold
        train = np.flatnonzero(~in_test)
        if (count := n_training_rows(size, len(train))) < len(train):
            train = np.sort(np.random.default_rng([seed, fold]).permutation(train)[:count])
        return train, np.flatnonzero(in_test)

    @cached_property
    def _fold_of_rows(self) -> Any:
        @lru_cache(4)
        def fold_of_rows(seed: int) -> Integers:
            folds = np.empty(self.n_rows, np.int32)
            pairs = stratified_folds(self.outcome.strata(self.labels), self.n_folds, seed)
            for fold, (_, test) in enumerate(pairs):
                folds[test] = fold
            return folds

        return fold_of_rows


class AmountSplits(RowSplits):
    """A table of amounts or counts."""

    def __init__(self, source: Source, n_folds: int) -> None:
        super().__init__(source, n_folds)
        self.outcome = Normal() if source.exposure is None else Poisson()
        self.labels = Normal().encode(self._y)
        if source.exposure is not None:
            self.offset = OffsetColumn(source.exposure, is_exposure=True).read(self.frame)
            if not np.exp(self.offset).all():
                raise InputError(f"The exposure {source.exposure!r} is 0 in some rows. Drop them.")


class Splits(RowSplits):
    """A table of classes, whose splits can also be encoded for stacked cells."""

    def __init__(self, source: Source, n_folds: int) -> None:
        super().__init__(source, n_folds)
        if source.exposure is not None:
            raise InputError(
                "An exposure is for a regressor. Set grid.likelihood to one of counts."
            )
        self._whole = self.whole(n_bins=4)
        self.outcome, self.labels = self._whole.outcome, self._whole.labels
        self.classes = self._whole.classes
        names = [name for name in self.frame.names if self.types.get(name) != "ignore"]
        self.n_columns, self.n_classes = len(names), len(self._whole.classes)
        cells = [self._whole.labels, *(self.frame[name].codes for name in names)]
        _, self._first, self._merged = np.unique(
            np.column_stack(cells), axis=0, return_index=True, return_inverse=True
        )
        self.n_distinct = len(self._first)
        # Any rows make such a column nominal, and a level that they lack gets no weight.
        self._settled = {
            column.name: (column, codes[self._first])
            for column, codes in zip(self._whole.used, self._whole.codes, strict=True)
            if self._is_always_nominal(column.name)
        }

    def _is_always_nominal(self, name: str) -> bool:
        values = self.frame[name]
        if name in self.types or len(values.distinct) > FEW_VALUES:
            return self.types.get(name) == "nominal"
        return values.categorical or bool(np.isnan(values.numbers).all())

    def whole(self, n_bins: int) -> TrainingSet:
        """All the rows, encoded. It serves to check settings and to foresee shapes."""
        return training_set(self.frame, self._y, n_bins=n_bins, column_types=self.types)

    @cached_property
    def split(self) -> Any:
        """The `EncodedSplit` for a seed, a fold, a training size and a number of bins."""
        size = self.n_distinct * (4 * self.n_columns + 32) + 1000 * self.n_columns
        return lru_cache(max(1, _REMEMBERED_BYTES // size))(self._split)

    def _split(self, seed: int, fold: int, size: float, n_bins: int) -> EncodedSplit:
        train, test = self.rows(seed, fold, size)
        weight, tested = (
            np.bincount(self._merged[r], None, self.n_distinct) for r in (train, test)
        )
        kept = np.flatnonzero(weight + tested)

        columns, encoded = self._whole.columns, dict(self._settled)
        if len(encoded) < self.n_columns:
            types = self.types | dict.fromkeys(encoded, "ignore")
            learned = learn_columns(self.frame.take(train), np.ones(len(train)), n_bins, types)
            for column in learned:
                if column.kind != "ignore":
                    codes = encode(column, self.frame[column.name])[self._first]
                    encoded[column.name] = column, codes
            columns = tuple(encoded.get(column.name, [column])[0] for column in learned)
        used = [encoded[column.name][1] for column in columns if column.kind != "ignore"]
        data = replace(
            self._whole,
            frame=self.frame.take(self._first[kept]),
            columns=columns,
            codes=np.array(used or np.empty((0, self.n_distinct), np.int8))[:, kept],
            labels=self._whole.labels[self._first[kept]],
            weight=weight[kept].astype(float),
        )
        return EncodedSplit(data, tested[kept], candidates.class_order(data))


def n_training_rows(size: float, n_available: int) -> int:
    """A whole number counts rows, and a fraction is a share of those that the fold leaves.

    >>> n_training_rows(50, 391), n_training_rows(0.1, 391), n_training_rows(0.001, 391)
    (50, 39, 1)
    """
    return size if isinstance(size, int) else max(1, round(size * n_available))
