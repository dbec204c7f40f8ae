"""Folds for cross-validation that also work when classes are rare."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from pbayes.errors import InputError

Rows = NDArray[np.integer]


def stratified_folds(y_codes: Rows, n_folds: int, random_state: Any) -> list[tuple[Rows, Rows]]:
    """Shuffled (training rows, test rows) pairs, with at most one fold for each row.

    A class with fewer rows than folds is absent from some test folds, and a class with one row
    from one training fold. If every class is that rare, the folds are not stratified.
    """
    n_folds = min(n_folds, len(y_codes))
    if n_folds < 2:
        raise InputError("Cross-validation needs at least two folds and two rows.")
    splitter = StratifiedKFold if np.bincount(y_codes).max() >= n_folds else KFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        folds = splitter(n_folds, shuffle=True, random_state=random_state)
        return list(folds.split(y_codes, y_codes))
