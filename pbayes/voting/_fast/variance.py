"""The squared disagreement (formula 5), by the quickest way for the kind of table."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pbayes.crowds.sparse import SparseOpinions
from pbayes.voting import steps

_PAIRWISE_UP_TO = 64  # voters; beyond that, sorting beats comparing all pairs


@functools.partial(jax.jit, static_argnames="ordinal")
def built_in_variance(opinions: steps.Opinions | SparseOpinions, ordinal: bool) -> Array:
    """Return each example's squared disagreement, by the measure that suits the kind of class."""
    if isinstance(opinions, SparseOpinions):
        return ordinal_of_sparse(opinions) if ordinal else nominal_of_sparse(opinions)
    if ordinal:
        return steps.ordinal_variance(opinions)
    if opinions.shape[1] <= _PAIRWISE_UP_TO:
        return steps.nominal_variance(opinions)
    return nominal_by_sorting(opinions)


def nominal_by_sorting(opinions: Float[Array, "examples voters"]) -> Float[Array, " examples"]:
    """`steps.nominal_variance`, with the pairs that differ counted from each opinion's rank."""
    m = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    ranked = jnp.sort(opinions, axis=1)
    below = jnp.where(jnp.isnan(ranked), 0, jax.vmap(jnp.searchsorted)(ranked, ranked))
    return 2 * below.sum(axis=1).astype(opinions.dtype) / m**2


def nominal_of_sparse(table: SparseOpinions) -> Float[Array, " examples"]:
    """`nominal_by_sorting`, with one sort of all the answers by example and class."""
    example, said = lax.sort((table.example, table.said), num_keys=2)
    starts_example = jnp.diff(example, prepend=-1) != 0
    starts_class = starts_example | (said != jnp.roll(said, 1))

    def latest(is_start: Array) -> Array:
        return lax.cummax(jnp.where(is_start, jnp.arange(len(said)), 0))

    below = (latest(starts_class) - latest(starts_example)).astype(said.dtype)
    differing_pairs = jax.ops.segment_sum(below, example, len(table))
    return 2 * differing_pairs / jnp.maximum(table.n_answers(), 1) ** 2


def ordinal_of_sparse(table: SparseOpinions) -> Float[Array, " examples"]:
    """`steps.ordinal_variance`, with its sums taken over each example's answers."""
    m = jnp.maximum(table.n_answers(), 1)
    above_least = table.said + table.largest(-table.said)
    return jnp.maximum(m * table.total(above_least**2) - table.total(above_least) ** 2, 0) / m**2
