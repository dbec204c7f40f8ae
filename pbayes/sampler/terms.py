"""The move that changes conditions: an exact Gibbs draw of every term of every patch.

Take a patch out, and let dᵢ be what row i gains in log likelihood from its θ. The log likelihood of
any condition is then the sum of dᵢ over its rows. So one matrix product gives the exact conditional
over all the terms that could stand in one place: nothing is approximated, and nothing rejected.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.sampler import noise
from pbayes.sampler.likelihood import OneAgainstRest
from pbayes.sampler.problem import MAX_DEGREE, Problem
from pbayes.sampler.state import PatchList

_BLOCK = 16


def noise_shape(n_patches: int, n_terms: int) -> noise.Shape:
    """The shape of the uniform numbers that `redraw_terms` needs."""
    return (n_patches, MAX_DEGREE, _BLOCK + n_terms // _BLOCK)


def redraw_terms(
    problem: Problem,
    regression: OneAgainstRest,
    patches: PatchList,
    log_prior: Float[Array, "terms"],
    uniform: Float[Array, "patches places clocks"],
) -> PatchList:
    """Redraw each place of each patch in turn, given all the others."""

    def redraw_patch(score: Array, patch: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        terms, theta, clocks = patch
        without = score - theta * problem.covers(terms)
        gain = regression.gain(without, theta)

        def redraw_first(terms: Array, clocks: Array) -> tuple[Array, None]:
            log_posterior = log_prior + problem.sum_by_term(gain * problem.covers(terms[1:]))
            # The new term goes last, so after a full round each is back in its place.
            return jnp.append(terms[1:], _categorical(log_posterior, clocks)), None

        terms, _ = jax.lax.scan(redraw_first, terms, clocks)
        return without + theta * problem.covers(terms), terms

    each = (patches.terms, patches.theta, noise.exponential(uniform))
    score, terms = jax.lax.scan(redraw_patch, patches.score, each)
    return replace(patches, terms=terms, score=score)


def _categorical(
    log_weight: Float[Array, "choices"], clocks: Float[Array, "clocks"]
) -> Int[Array, ""]:
    """Draw a block of choices and then one of the block, each by a race of exponential clocks.

    A single race would need a random number for every choice, and a running sum is slow on a CPU.
    """
    weight = jnp.exp(log_weight - log_weight.max()).reshape(-1, _BLOCK)
    block = jnp.argmax(weight.sum(axis=1) / clocks[_BLOCK:])
    return block * _BLOCK + jnp.argmax(weight[block] / clocks[:_BLOCK])
