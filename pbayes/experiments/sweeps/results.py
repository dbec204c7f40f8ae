"""A sweep's tidy table, its means with standard errors, and paired comparisons. No JAX."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pbayes._arrays import Integers
from pbayes.errors import InputError, listed

Label = str | int | float | bool

#: The axes that means are taken over.
REPEATS = ("seed", "fold")
_OF_A_CLASSIFIER = {"n_train": "int", "n_test": "int"} | dict.fromkeys(
    ("error", "log_loss", "train_error", "train_log_loss"), "float"
)
#: What a regressor's cells give in place of their method's `METRICS`.
OF_A_REGRESSOR = {"n_train": "int", "n_test": "int"} | dict.fromkeys(
    ("rmse", "crps", "coverage", "train_rmse", "train_crps", "train_coverage"), "float"
)
#: What each cell gives, by method, with the name of its NumPy type. Floats are averaged.
METRICS = {
    "patches": _OF_A_CLASSIFIER,
    "bayesian": _OF_A_CLASSIFIER,
    "estimator": _OF_A_CLASSIFIER,
    "voting": {"n_test": "int"}
    | dict.fromkeys(("error", "equal_vote_error", "best_member_error", "majority_error"), "float")
    | {"in_range": "bool"},
}


class Manifest(NamedTuple):
    """What a sweep's results are for.

    Attributes
    ----------
    grid
        The labels along each axis.
    digests
        For the data sets, and for values that a label does not spell out, by axis and label.
    metrics
        The type of each: "float", "int", "bool", or "object" where each cell gives an array.
    """

    method: str
    grid: dict[str, list[Label]]
    digests: dict[str, dict[str, str]]
    metrics: Mapping[str, str]

    def labels_of(self, numbers: Integers) -> dict[str, Any]:
        """For each axis, the labels of some cells. Labels of several types keep their types."""
        places = np.unravel_index(numbers, [len(labels) for labels in self.grid.values()])
        return {
            name: pd.Index(labels, object if len(set(map(type, labels))) > 1 else None).take(place)
            for (name, labels), place in zip(self.grid.items(), places, strict=True)
        }


class Finished(NamedTuple):
    """A batch's cells by number, each metric's values for them, and where they were computed."""

    numbers: Integers
    metrics: Mapping[str, Any]
    environment: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class SweepResults:
    """What a sweep found.

    Attributes
    ----------
    method
        "patches", "bayesian", "estimator" or "voting".
    grid
        The labels along each axis: the data, every setting, the seed and any fold.
    table
        A row for each finished cell, in the grid's order, with a column for each axis and metric.
    environments
        Each combination of device, precision and versions, with the number of cells that it ran.
    """

    method: str
    grid: dict[str, list[Label]]
    table: pd.DataFrame
    environments: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<SweepResults: {len(self.table):,} of {self.n_cells:,} cells>\n{self.summary()}"

    @property
    def n_cells(self) -> int:
        """The number of cells in the grid. The table of an unfinished sweep has fewer."""
        return math.prod(map(len, self.grid.values()))

    @property
    def varied(self) -> list[str]:
        """The settings that have more than one value."""
        return [name for name in self._settings[1:] if len(self.grid[name]) > 1]

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each metric's mean over seeds and folds, and as ``<metric>_se`` its standard error.

        Parameters
        ----------
        by
            The settings to keep apart; the others are averaged over. By default, "data" and
            all those that vary.
        """
        return self._means(self.table, self._kept(by))

    def compare(
        self, setting: str, baseline: Label | None = None, by: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Like `summary`, for each value of a setting less the baseline, cell by cell.

        The two cells of a pair share their rows or their ensemble, so the standard error of a
        difference is usually far below those of the two means.

        Parameters
        ----------
        setting
            The setting whose values to compare.
        baseline
            The label of one value; by default, the first.
        by
            As for `summary`.
        """
        baseline = choose_baseline(self.grid, setting, baseline)
        others = [name for name in self.grid if name != setting]
        is_baseline = self.table[setting] == baseline
        base = self.table.loc[is_baseline, [*others, *self._averaged]]
        pairs = self.table[~is_baseline].merge(base, on=others, suffixes=("", "_base"))
        for metric in self._averaged:
            pairs[metric] -= pairs[f"{metric}_base"]
        return self._means(pairs, list(dict.fromkeys([*self._kept(by), setting])))

    @property
    def _settings(self) -> list[str]:
        return [name for name in self.grid if name not in REPEATS]

    @property
    def _averaged(self) -> list[str]:
        return list(self.table.drop(columns=list(self.grid)).select_dtypes("float"))

    def _kept(self, by: str | Sequence[str] | None) -> list[str]:
        kept = ["data", *self.varied] if by is None else [by] if isinstance(by, str) else list(by)
        if not kept or not set(kept) <= set(self._settings):
            raise InputError(f"by is {by!r}. Name one or more of {listed(self._settings, 20)}.")
        return list(dict.fromkeys(kept))

    def _means(self, cells: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        """Means over runs, each a seed and a fold. A missing number leaves its mean missing."""
        repeats, metrics = [name for name in REPEATS if name in self.grid], self._averaged
        cells = cells.set_index([*by, *repeats])[metrics]
        runs = cells.groupby(level=[*by, *repeats], sort=False).mean().groupby(level=by, sort=False)
        is_missing = cells.isna().groupby(level=by, sort=False).any()
        # Folds share training rows, so their mean varies more than that of independent runs:
        # Nadeau and Bengio (2003), Inference for the Generalization Error.
        overlap = 1 / (len(self.grid["fold"]) - 1) if "fold" in self.grid else 0
        counts = runs.size()
        errors = runs.std().mul(np.sqrt(1 / counts + overlap), axis=0).mask(is_missing)
        means, columns = runs.mean().mask(is_missing), {"n_runs": counts}
        for metric in metrics:
            columns |= {metric: means[metric], f"{metric}_se": errors[metric]}
        return pd.DataFrame(columns).reset_index()


def choose_baseline(grid: Mapping[str, Sequence[Label]], setting: str, given: Any) -> Label:
    """The label to compare a setting's other values with. It may be given as its text."""
    varied = [name for name in list(grid)[1:] if name not in REPEATS and len(grid[name]) > 1]
    if setting not in varied:
        choices = f"Choose from {listed(varied, 20)}." if varied else "Give it two or more."
        raise InputError(f"{setting!r} is not a setting with values to compare. {choices}")
    labels = grid[setting]
    exact = (label for label in labels if given is None or given == label)
    alike = (label for label in labels if _loosely(given) == _loosely(label))
    if (found := next(exact, next(alike, None))) is None:
        raise InputError(f"{setting} has no value {given!r}. Choose from {listed(labels, 20)}.")
    return found


def _loosely(label: Any) -> str:
    return str(label).replace(" ", "").casefold()


def gather(manifest: Manifest, batches: Sequence[Finished]) -> SweepResults:
    """Join finished batches. A cell that two of them hold counts once."""
    numbers = np.concatenate([np.empty(0, int), *(batch.numbers for batch in batches)])
    numbers, kept = np.unique(numbers, return_index=True)
    columns = manifest.labels_of(numbers)
    for name, kind in manifest.metrics.items():
        values = chain.from_iterable(batch.metrics[name] for batch in batches)
        columns[name] = np.fromiter(values, kind)[kept]

    origin = np.repeat(np.arange(len(batches)), [len(batch.numbers) for batch in batches])[kept]
    counts: Counter[str] = Counter()
    for batch, count in zip(batches, np.bincount(origin, minlength=len(batches)), strict=True):
        counts[json.dumps(batch.environment)] += int(count)
    environments = [json.loads(text) | {"n_cells": count} for text, count in counts.most_common()]
    return SweepResults(manifest.method, manifest.grid, pd.DataFrame(columns), environments)
