"""The move that changes conditions: an exact Gibbs draw of one term of each patch.

Take a patch out, and let dᵢ be what row i gains in log likelihood from θ. The log likelihood of
any condition is then the sum of dᵢ over its rows. So one matrix product gives the exact conditional
over every term that could stand in one place, and nothing is approximated or rejected.

A new condition often wants a new θ. So the draw is over two values of θ as well: the present one,
and a rival that is as likely to have been proposed from it as the other way round.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.patches.lists import noise, prior
from pbayes.patches.lists.likelihood import OneAgainstRest
from pbayes.patches.lists.problem import ALWAYS, Problem
from pbayes.patches.lists.state import PatchList, Shares, degree

#: How often the rival of θ is −θ. Otherwise it lies a random step away.
_FLIP_RATE = 0.2
#: The size of that step over the prior scale is log-uniform between these.
_STEP_RANGE = (0.25, 2.0)
_BLOCK = 16


def noise_shapes(n_patches: int, n_terms: int) -> noise.Shapes:
    """The uniform numbers that `redraw_terms` needs."""
    return {"rival": (3, n_patches), "race": (n_patches, _BLOCK + 2 * n_terms // _BLOCK)}


def redraw_terms(
    problem: Problem,
    regression: OneAgainstRest,
    patches: PatchList,
    scale: Float[Array, ""],
    shares: Shares,
    uniforms: noise.Uniforms,
) -> PatchList:
    """Redraw the last term of each patch in turn, and move it to the front.

    The places take turns, so three calls redraw every term.
    """
    kept = patches.terms[:, :-1]
    thetas = jnp.stack([patches.theta, _rival(patches.theta, scale, uniforms["rival"])], axis=1)
    log_theta_prior = -((thetas / scale) ** 2) / 2
    log_term_prior = prior.log_term_prior(problem, shares)
    log_placing_prior = prior.log_placing_prior(shares)
    n_terms = len(log_term_prior)
    # A place stays empty at these log odds against having some term.
    log_odds_empty = -jnp.diff(log_placing_prior)[degree(kept)]

    def redraw(score: Array, patch: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        parent, covered, thetas, log_theta_prior, log_odds_empty, clocks = patch
        without = score - thetas[0] * covered
        gain = regression.log_likelihood(without + thetas[:, None])
        gain = parent * (gain - regression.log_likelihood(without))
        log_prior = jnp.where(jnp.arange(n_terms) == ALWAYS, log_odds_empty, log_term_prior)
        log_posterior = problem.sum_by_term(gain) + log_prior + log_theta_prior[:, None]
        which, term = jnp.divmod(_categorical(log_posterior.ravel(), clocks), n_terms)
        return without + thetas[which] * parent * problem.covers(term[None]), (term, thetas[which])

    parents = problem.covers(kept)
    covered = parents * problem.covers(patches.terms[:, -1:])
    clocks = noise.exponential(uniforms["race"])
    each = (parents, covered, thetas, log_theta_prior, log_odds_empty, clocks)
    score, (drawn, theta) = jax.lax.scan(redraw, patches.score, each)
    return replace(patches, terms=jnp.column_stack([drawn, kept]), theta=theta, score=score)


def _rival(
    theta: Float[Array, "patches"], scale: Float[Array, ""], uniform: Float[Array, "3 patches"]
) -> Float[Array, "patches"]:
    low, high = _STEP_RANGE
    step = scale * low * (high / low) ** uniform[0] * noise.symmetric(uniform[1])
    return jnp.where(uniform[2] < _FLIP_RATE, -theta, theta + step)


def _categorical(
    log_weight: Float[Array, "choices"], clocks: Float[Array, "clocks"]
) -> Int[Array, ""]:
    """Draw a block of choices and then one of the block, each by a race of exponential clocks.

    A single race would need a random number for every choice, and a running sum is slow on a CPU.
    """
    weight = jnp.exp(log_weight - log_weight.max()).reshape(-1, _BLOCK)
    block = jnp.argmax(weight.sum(axis=1) / clocks[_BLOCK:])
    return (block * _BLOCK + jnp.argmax(weight[block] / clocks[:_BLOCK])).astype(jnp.int32)
