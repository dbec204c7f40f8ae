"""The move that changes the prior shares of columns and degrees: a conjugate Gibbs draw."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pbayes.patches.lists import noise
from pbayes.patches.lists.problem import ALWAYS, MAX_DEGREE, Problem
from pbayes.patches.lists.state import Shares, degree


def noise_shapes(n_patches: int, n_columns: int) -> noise.Shapes:
    """The uniform numbers that `redraw_shares` needs, for this many patches in all lists."""
    return {
        "column": (n_columns + n_patches * MAX_DEGREE,),
        "degree": (MAX_DEGREE + 1 + n_patches,),
    }


def redraw_shares(
    problem: Problem, terms: Int[Array, "lists patches places"], uniforms: noise.Uniforms
) -> Shares:
    """Draw both sets of shares from their Dirichlet conditionals."""
    columns = jnp.where(terms == ALWAYS, len(problem.is_column), problem.column[terms])
    return Shares(
        column=_log_dirichlet(problem.is_column, columns.ravel(), uniforms["column"]),
        degree=_log_dirichlet(
            jnp.ones(MAX_DEGREE + 1, bool), degree(terms).ravel(), uniforms["degree"]
        ),
    )


def _log_dirichlet(
    exists: Bool[Array, "kinds"], uses: Int[Array, "uses"], uniform: Float[Array, "kinds+uses"]
) -> Float[Array, "kinds"]:
    """Dirichlet(1 + counts), where uses past the last kind are not counted.

    Gamma(1 + count) is a sum of 1 + count exponentials, which needs no rejection loop.
    """
    base, extra = jnp.split(noise.exponential(uniform), [len(exists)])
    gamma = jnp.where(exists, base, 0).at[uses].add(extra, mode="drop")
    return jnp.log(gamma / gamma.sum())
