"""Folds for cross-validation that also work when classes are rare."""

import warnings
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from pbayes._arrays import Integers
from pbayes.errors import InputError


def stratified_folds(
    labels: Integers, n_folds: int, random_state: Any
) -> list[tuple[Integers, Integers]]:
    """Shuffled (training rows, test rows) pairs, with at most one fold for each row.

    A class with fewer rows than folds is absent from some test folds, and a class with one row
    from one training fold. If every class is that rare, the folds are not stratified.
    """
    n_folds = min(n_folds, len(labels))
    if n_folds < 2:
        raise InputError("Cross-validation needs at least two folds and two rows.")
    splitter = StratifiedKFold if np.bincount(labels).max() >= n_folds else KFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        folds = splitter(n_folds, shuffle=True, random_state=random_state)
        return list(folds.split(labels, labels))
