"""Random ensembles of the kind that the voting paper experiments on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pbayes._arrays import Floats, Integers
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.training import row_labels
from pbayes.tables.labels import encode_labels, find_classes


def prototype_ensembles(
    X: Any, y: Any, n_ensembles: int, *, prototypes: Any = (1, 1, 1, 1, 1), random_state: Any = 0
) -> tuple[Integers, Integers]:
    """Opinions of nearest-neighbour voters that each keep a few random rows of every class.

    An ensemble votes on the rows that none of its voters keeps, in their input order.

    Parameters
    ----------
    X, y
        Numeric features without gaps, and the classes.
    n_ensembles
        How many to draw.
    prototypes
        For each voter, the rows that it keeps of each class. The default is the paper's.
    random_state
        The seed.

    Returns
    -------
    opinions : ndarray of shape (ensembles, examples, voters)
    labels : ndarray of shape (ensembles, examples)
        Both as positions among the sorted classes.
    """
    features, generator = _checked_features(X), np.random.default_rng(as_seed(random_state))
    labels = row_labels(y, len(features))
    codes = encode_labels(labels, find_classes(labels))
    prototypes = [check_integer("Each of prototypes", n, 1) for n in np.ravel(prototypes)]
    drawn = [
        draw_ensemble(features, codes, prototypes, generator)
        for _ in range(check_integer("n_ensembles", n_ensembles, 1))
    ]
    return np.array([opinions for opinions, _ in drawn]), np.array([labels for _, labels in drawn])


def _checked_features(X: Any) -> Floats:
    with suppress(TypeError, ValueError):
        features = np.asarray(X, np.float64)
        if features.ndim == 2 and features.size and np.isfinite(features).all():
            return features
    raise InputError("X must be a table of numbers without gaps. Encode text, and fill the gaps.")


def draw_ensemble(
    features: Floats,
    codes: Integers,
    prototypes: Sequence[int],
    generator: np.random.Generator,
) -> tuple[Integers, Integers]:
    """One of `prototype_ensembles`, from checked arguments."""
    n_kept = sum(prototypes)
    by_class = rows_by_class(codes, n_kept)
    kept = np.array([generator.choice(rows, n_kept, replace=False) for rows in by_class])
    others = np.delete(np.arange(len(codes)), kept.ravel())
    distances = cdist(features[others], features[kept.ravel()]).reshape(len(others), *kept.shape)
    voters = np.split(distances, np.cumsum(prototypes)[:-1], axis=2)
    return np.column_stack([own.min(axis=2).argmin(axis=1) for own in voters]), codes[others]


def rows_by_class(codes: Integers, n_kept: int) -> list[Integers]:
    """The rows of each class, once each is seen to have as many as the voters keep."""
    by_class: list[Integers] = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    if min(map(len, by_class)) < n_kept:
        raise InputError(
            f"The voters keep {n_kept} rows of each class, but one class has only "
            f"{min(map(len, by_class))}. Keep fewer, or leave that class out."
        )
    return by_class
