"""The state of one chain."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes._jax import pytree
from pbayes.patches.lists.problem import ALWAYS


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
class Shares:
    """The logarithms of the prior probabilities of each column, and of each degree from zero."""

    column: Float[Array, "columns"]
    degree: Float[Array, "degrees"]


@pytree
class State:
    """One classifier, with the learned parts of its prior."""

    lists: PatchList
    scale: Float[Array, ""]
    shares: Shares


def degree(terms: Int[Array, "*patches places"]) -> Int[Array, "*patches"]:
    """The number of terms in each conjunction."""
    return jnp.sum(terms != ALWAYS, axis=-1)
