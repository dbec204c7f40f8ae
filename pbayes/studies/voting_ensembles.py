"""Random ensembles of the kind that the voting paper experiments on."""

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
    by_class = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    n_kept = sum(prototypes)
    if min(map(len, by_class)) < n_kept:
        raise InputError(
            f"The members keep {n_kept} rows of each class, but one class has only "
            f"{min(map(len, by_class))}. Keep fewer, or leave that class out."
        )
    distances, generator = pairwise_distances(X), np.random.default_rng(random_state)
    opinions, labels = [], []
    for _ in range(n_ensembles):
        kept = np.array([generator.choice(rows, n_kept, replace=False) for rows in by_class])
        others = np.setdiff1d(np.arange(len(codes)), kept)
        members = np.split(distances[others[:, None, None], kept], np.cumsum(prototypes)[:-1], 2)
        opinions.append(np.column_stack([own.min(axis=2).argmin(axis=1) for own in members]))
        labels.append(codes[others])
    return np.array(opinions), np.array(labels)
