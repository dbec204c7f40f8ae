"""Random ensembles of the kind that the voting paper experiments on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances

from pbayes.errors import InputError


def prototype_ensembles(
    X: Any, y: Any, n_ensembles: int, prototypes: Any = (1, 1, 1, 1, 1), random_state: Any = 0
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Opinions of nearest-neighbour members that each keep a few random rows of every class.

    An ensemble votes on the rows that none of its members keeps, in their input order.

    Parameters
    ----------
    X, y
        Numeric features without gaps, and the classes.
    n_ensembles
        How many to draw.
    prototypes
        For each member, the rows that it keeps of each class. The default is the paper's.
    random_state
        The seed.

    Returns
    -------
    opinions : ndarray of shape (ensembles, examples, members)
    labels : ndarray of shape (ensembles, examples)
        Both as positions among the sorted classes.
    """
    codes = np.unique(y, return_inverse=True)[1]
    distances, generator = pairwise_distances(X), np.random.default_rng(random_state)
    drawn = [
        draw_ensemble(lambda kept: distances[:, kept], codes, prototypes, generator)
        for _ in range(n_ensembles)
    ]
    return np.array([opinions for opinions, _ in drawn]), np.array([labels for _, labels in drawn])


def draw_ensemble(
    distances_to: Callable[[NDArray[np.intp]], NDArray[np.float64]],
    codes: NDArray[np.integer],
    prototypes: Sequence[int],
    generator: np.random.Generator,
) -> tuple[NDArray[np.intp], NDArray[np.integer]]:
    """One of `prototype_ensembles`, given a function for every row's distance to some rows."""
    n_kept = sum(prototypes)
    by_class = rows_by_class(codes, n_kept)
    kept = np.array([generator.choice(rows, n_kept, replace=False) for rows in by_class])
    others = np.delete(np.arange(len(codes)), kept.ravel())
    distances = distances_to(kept.ravel())[others].reshape(len(others), *kept.shape)
    members = np.split(distances, np.cumsum(prototypes)[:-1], axis=2)
    return np.column_stack([own.min(axis=2).argmin(axis=1) for own in members]), codes[others]


def rows_by_class(codes: NDArray[np.integer], n_kept: int) -> list[NDArray[np.intp]]:
    """The rows of each class, once each is seen to have as many as the members keep."""
    by_class = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    if min(map(len, by_class)) < n_kept:
        raise InputError(
            f"The members keep {n_kept} rows of each class, but one class has only "
            f"{min(map(len, by_class))}. Keep fewer, or leave that class out."
        )
    return by_class
