"""The prior over classifiers.

Each of the three places of each patch is empty with probability EMPTY_RATE. Otherwise::

    column ~ Categorical(shares)
    term   ~ Categorical(the vocabulary's shares within that column)

and::

    θ         ~ Normal(0, scale²)               for each patch
    intercept ~ Normal(0, INTERCEPT_SCALE²)     for each list
    scale     ~ LogNormal(LOG_SCALE_MEAN, LOG_SCALE_SD²)
    shares    ~ Dirichlet(1, ..., 1)
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from pbayes.sampler.problem import ALWAYS, Problem

EMPTY_RATE = 0.2
INTERCEPT_SCALE = 4.0
LOG_SCALE_MEAN, LOG_SCALE_SD = -1.0, 0.8


def log_scale_density(scale: Float[Array, ""]) -> Float[Array, ""]:
    """The log density of log(scale), up to a constant."""
    return -(((jnp.log(scale) - LOG_SCALE_MEAN) / LOG_SCALE_SD) ** 2) / 2


def log_term_prior(problem: Problem, shares: Float[Array, "columns"]) -> Float[Array, "terms"]:
    """The log probability of each term in one place."""
    filled = (1 - EMPTY_RATE) * shares[problem.column] * problem.share
    return jnp.log(filled.at[ALWAYS].set(EMPTY_RATE))
