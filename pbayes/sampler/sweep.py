"""One sweep: every move, once."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from pbayes.sampler import effects, noise, prior, scale, shares, terms
from pbayes.sampler.likelihood import one_against_rest
from pbayes.sampler.problem import Problem
from pbayes.sampler.state import PatchList, State


def sweep(problem: Problem, state: State, key: Array, tune: Bool[Array, ""]) -> State:
    """Apply every move. Unless ``tune`` is set, this leaves the posterior invariant."""
    n_lists, n_patches = state.lists.theta.shape
    for_terms, for_effects, for_scale, for_shares = noise.uniforms(
        key,
        (n_lists, *terms.noise_shape(n_patches, len(problem.share))),
        (n_lists, *effects.noise_shape(n_patches)),
        scale.NOISE_SHAPE,
        shares.noise_shape(state.lists.terms.size, len(state.shares)),
    )
    log_prior = prior.log_term_prior(problem, state.shares)

    def visit(scores: Array, each: tuple) -> tuple[Array, PatchList]:
        index, patches, for_terms, for_effects = each
        regression = one_against_rest(problem, scores, index)
        patches = terms.redraw_terms(problem, regression, patches, log_prior, for_terms)
        patches = effects.move_effects(problem, regression, patches, state.scale, for_effects, tune)
        return scores.at[index].set(patches.score), patches

    each = (jnp.arange(n_lists), state.lists, for_terms, for_effects)
    _, lists = jax.lax.scan(visit, state.lists.score, each)
    state = scale.move_scale(problem, replace(state, lists=lists), for_scale)
    return replace(state, shares=shares.redraw_shares(problem, lists.terms, for_shares))
