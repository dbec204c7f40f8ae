"""The state of one chain."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int

from pbayes._jax import pytree
from pbayes.sampler.problem import ALWAYS, MAX_DEGREE, Problem


@pytree
class PatchList:
    """The patches of one class. In a `State` every field has a leading axis over the classes.

    Attributes
    ----------
    terms
        The terms of each conjunction, with `ALWAYS` in the unused places.
    theta, intercept
        What each patch adds to the score of the class, and what every row gets.
    score
        Their sum on each row.
    support
        The weight of the rows that each patch covers, as of the last move of the θ.
    curvature, step_size
        The tuning of Hamiltonian Monte Carlo: a running mean of p (1 − p) on each row, and the
        size of a leapfrog step. Both are fixed after the warm-up.
    """

    terms: Int[Array, "patches places"]
    theta: Float[Array, "patches"]
    intercept: Float[Array, ""]
    score: Float[Array, "rows"]
    support: Float[Array, "patches"]
    curvature: Float[Array, "rows"]
    step_size: Float[Array, ""]


@pytree
class State:
    """One classifier, with the learned parts of its prior: θ's scale and the columns' shares."""

    lists: PatchList
    scale: Float[Array, ""]
    shares: Float[Array, "columns"]


def neutral_state(problem: Problem, n_patches: int) -> State:
    """The classifier that changes nothing, in NumPy arrays.

    Every θ is zero, so the first sweep draws each chain's conditions from the prior.
    """
    n_lists, n_rows = problem.is_class.shape
    is_column = np.asarray(problem.is_column, np.float32)

    def full(value: float, *shape: int, dtype: type = np.float32) -> Any:
        return np.full(shape, value, dtype)

    lists = PatchList(
        terms=full(ALWAYS, n_lists, n_patches, MAX_DEGREE, dtype=np.int32),
        theta=full(0, n_lists, n_patches),
        intercept=full(0, n_lists),
        score=full(0, n_lists, n_rows),
        support=full(np.asarray(problem.weight).sum(), n_lists, n_patches),
        curvature=full(0.5 / max(n_lists, 2), n_lists, n_rows),
        step_size=full(0.3, n_lists),
    )
    return State(lists, scale=full(0.5), shares=is_column / is_column.sum())
