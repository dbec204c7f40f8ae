"""How much the voters differ on each example."""

import functools
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from pbayes.voting import steps
from pbayes.voting._fast import variance
from pbayes.voting.sparse import SparseOpinions

_PAIRWISE_UP_TO = 64  # voters; beyond that, sorting beats comparing all pairs


class Disagreement(Protocol):
    """A measure of how much the voters differ.

    It gives the *square* of the paper's measure. For the built-in ones that is a ratio of two
    integers, rounded once, so examples that truly tie get the same float in any precision.
    """

    def __call__(self, opinions: Float[Array, "examples voters"], /) -> Float[Array, " examples"]:
        """The squared disagreement on each example. NaN in ``opinions`` is an abstention."""


@functools.partial(jax.jit, static_argnames="ordinal")
def built_in_variance(opinions: steps.Opinions | SparseOpinions, ordinal: bool) -> Array:
    """The squared disagreement, by the measure that suits the kind of class."""
    if isinstance(opinions, SparseOpinions):
        return (
            variance.ordinal_of_sparse(opinions)
            if ordinal
            else variance.nominal_of_sparse(opinions)
        )
    if ordinal:
        return steps.ordinal_variance(opinions)
    if opinions.shape[1] <= _PAIRWISE_UP_TO:
        return steps.nominal_variance(opinions)
    return variance.nominal_by_sorting(opinions)


def own_variance(measure: Disagreement, opinions: steps.Opinions | SparseOpinions) -> Array:
    """The squared disagreement by a caller's own measure, which needs dense rows."""
    if isinstance(opinions, SparseOpinions):
        return opinions.map_rows(lambda row: jnp.squeeze(measure(row[None])))
    return measure(jnp.asarray(opinions))
