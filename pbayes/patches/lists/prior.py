"""The prior over classifiers.

For every patch of every list, independently::

    degree ~ Categorical(degree shares)         from 0 to 3 terms, in places chosen at random
    column ~ Categorical(column shares)         for each term
    term   ~ Categorical(the vocabulary's shares within that column)
    θ      ~ Normal(0, scale²)

and for the classifier as a whole::

    intercept ~ Normal(0, INTERCEPT_SCALE²)     for each list
    scale ~ HalfNormal(SCALE_SCALE)
    degree shares, column shares ~ Dirichlet(1, ..., 1)
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pbayes.patches.lists.problem import MAX_DEGREE, Problem
from pbayes.patches.lists.state import Shares

INTERCEPT_SCALE = 4.0
SCALE_SCALE = 2.0

_LOG_PLACINGS = np.log([math.comb(MAX_DEGREE, degree) for degree in range(MAX_DEGREE + 1)])


def log_scale_density(scale: Float[Array, ""]) -> Float[Array, ""]:
    """The log density of log(scale), up to a constant."""
    return jnp.log(scale) - (scale / SCALE_SCALE) ** 2 / 2


def log_term_prior(problem: Problem, shares: Shares) -> Float[Array, "terms"]:
    """The log probability of each term, in a place that has one."""
    return shares.column[problem.column] + jnp.log(problem.share)


def log_placing_prior(shares: Shares) -> Float[Array, "degrees"]:
    """By their number, the log probability that just these places have a term."""
    return shares.degree - _LOG_PLACINGS.astype(np.float32)
