"""The moves that change the prior scale of θ.

Given the θ, the scale is pinned to their spread, and given the scale, so are they: taking turns
would only creep. So a second move stretches the scale and every θ together. It merely multiplies
the scores, and lets a chain on separable data reach sure predictions in a few sweeps.
"""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pbayes.sampler import noise
from pbayes.sampler.likelihood import log_likelihood
from pbayes.sampler.prior import INTERCEPT_SCALE, log_scale_density
from pbayes.sampler.problem import Problem
from pbayes.sampler.state import State

#: The stretch's step in each round: short for data that fix the scores, long for data that don't.
_STRETCH_STEPS = (0.05, 0.15, 0.4)
#: The uniform numbers that `move_scale` needs: to step and to accept, in each round, for each move.
NOISE_SHAPE = (2, len(_STRETCH_STEPS), 2)


def move_scale(problem: Problem, state: State, uniform: Float[Array, "2 rounds 2"]) -> State:
    """A few rounds of both Metropolis moves, each a random walk in log(scale)."""
    lists = state.lists
    n_lists, n_thetas = len(lists.intercept), lists.theta.size
    theta_energy = jnp.sum(lists.theta**2) / 2
    intercept_energy = jnp.sum((lists.intercept / INTERCEPT_SCALE) ** 2) / 2

    def one_round(carry: tuple[Array, ...], draws: tuple[Array, Array]) -> tuple[tuple, None]:
        (scale, stretch, fit), (step, threshold) = carry, draws

        log_factor = step[0]
        proposed = scale * jnp.exp(log_factor)
        log_ratio = log_scale_density(proposed) - log_scale_density(scale) - n_thetas * log_factor
        log_ratio -= stretch**2 * theta_energy * (proposed**-2 - scale**-2)
        scale = jnp.where(threshold[0] < log_ratio, proposed, scale)

        # The Jacobian cancels the change in the prior of the θ, but not in that of the intercepts.
        log_factor = step[1]
        factor = jnp.exp(log_factor)
        new_fit = log_likelihood(problem, stretch * factor * lists.score)
        log_ratio = jnp.sum(new_fit - fit)
        log_ratio += log_scale_density(factor * scale) - log_scale_density(scale)
        log_ratio += n_lists * log_factor - stretch**2 * intercept_energy * (factor**2 - 1)
        is_accepted = threshold[1] < log_ratio
        factor = jnp.where(is_accepted, factor, 1)
        return (factor * scale, factor * stretch, jnp.where(is_accepted, new_fit, fit)), None

    start = (state.scale, jnp.ones_like(state.scale), log_likelihood(problem, lists.score))
    sizes = jnp.array([(2.4 / math.sqrt(2 * n_thetas), size) for size in _STRETCH_STEPS])
    draws = (sizes * noise.normal(uniform[0]), jnp.log(uniform[1]))
    (scale, stretch, _), _ = jax.lax.scan(one_round, start, draws)
    lists = replace(
        lists,
        theta=stretch * lists.theta,
        intercept=stretch * lists.intercept,
        score=stretch * lists.score,
    )
    return replace(state, lists=lists, scale=scale)
