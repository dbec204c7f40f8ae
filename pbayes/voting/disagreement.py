"""How much the members differ on each example."""

import functools
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_PAIRWISE_UP_TO = 64  # members; beyond that, sorting beats comparing all pairs


class Disagreement(Protocol):
    """A measure of how much the members differ.

    It gives the *square* of the paper's measure. For the built-in ones that is a ratio of two
    integers, rounded once, so examples that truly tie get the same float in any precision.
    """

    def __call__(self, opinions: Float[Array, "examples members"], /) -> Float[Array, " examples"]:
        """The squared disagreement on each example. NaN in ``opinions`` is an abstention."""


def ordinal_variance(opinions: Float[Array, "examples members"]) -> Float[Array, " examples"]:
    """The variance of the m opinions given: (m Σx² − (Σx)²) / m², the square of formula 5.

    >>> ordinal_variance(jnp.array([[6.0, 12, 2, 8], [1, 3, jnp.nan, jnp.nan]])).tolist()
    [13.0, 1.0]
    """
    count = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    steps = jnp.nan_to_num(opinions - jnp.nanmin(opinions, axis=1, keepdims=True))
    return jnp.maximum(count * (steps**2).sum(axis=1) - steps.sum(axis=1) ** 2, 0) / count**2


def nominal_variance(opinions: Float[Array, "examples members"]) -> Float[Array, " examples"]:
    """The chance that two of the m opinions, drawn with replacement, differ: 1 − Σ share².

    >>> nominal_variance(jnp.array([[0.0, 0, 1, 2], [7, 7, jnp.nan, 7]])).tolist()
    [0.625, 0.0]
    """
    count = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    if opinions.shape[1] <= _PAIRWISE_UP_TO:
        below = jnp.sum(opinions[:, :, None] > opinions[:, None, :], axis=2)
    else:
        ranked = jnp.sort(opinions, axis=1)
        below = jnp.where(jnp.isnan(ranked), 0, jax.vmap(jnp.searchsorted)(ranked, ranked))
    return 2 * below.sum(axis=1).astype(opinions.dtype) / count**2


@functools.partial(jax.jit, static_argnames="ordinal")
def built_in_variance(opinions: Float[Array, "examples members"], ordinal: bool) -> Array:
    """The squared disagreement, by the measure that suits the kind of class."""
    return ordinal_variance(opinions) if ordinal else nominal_variance(opinions)
