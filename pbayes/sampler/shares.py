"""The move that changes the columns' shares of the prior: a conjugate Gibbs draw."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.sampler import noise
from pbayes.sampler.problem import ALWAYS, Problem


def noise_shape(n_places: int, n_columns: int) -> noise.Shape:
    """The shape of the uniform numbers that `redraw_shares` needs, for the places of all lists."""
    return (n_columns + n_places,)


def redraw_shares(
    problem: Problem, terms: Int[Array, "lists patches places"], uniform: Float[Array, "uniforms"]
) -> Float[Array, "columns"]:
    """Draw from Dirichlet(1 + the number of terms on each column).

    Gamma(1 + count) is a sum of 1 + count exponentials, which needs no rejection loop.
    """
    for_columns, for_places = jnp.split(noise.exponential(uniform), [len(problem.is_column)])
    terms = terms.ravel()
    gamma = jnp.where(problem.is_column, for_columns, 0)
    gamma = gamma.at[problem.column[terms]].add(jnp.where(terms == ALWAYS, 0, for_places))
    return gamma / gamma.sum()
