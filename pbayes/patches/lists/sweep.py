"""One chain's start, and one sweep of all the moves."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from pbayes.patches.lists import effects, noise, scale, shares, terms
from pbayes.patches.lists.likelihood import one_against_rest
from pbayes.patches.lists.problem import ALWAYS, MAX_DEGREE, Problem
from pbayes.patches.lists.state import PatchList, Shares, State


def neutral_state(problem: Problem, n_patches: int) -> State:
    """The classifier that changes nothing: patches without terms or effect, and even shares."""
    n_lists, n_rows = problem.is_class.shape
    is_column = np.asarray(problem.is_column)

    def full(shape: tuple[int, ...], value: float) -> Array:
        return jax.device_put(np.full(shape, value, np.float32))

    lists = PatchList(
        terms=jax.device_put(np.full((n_lists, n_patches, MAX_DEGREE), ALWAYS, np.int32)),
        theta=full((n_lists, n_patches), 0),
        intercept=full((n_lists,), 0),
        score=full((n_lists, n_rows), 0),
        support=full((n_lists, n_patches), np.asarray(problem.weight).sum()),
        curvature=full((n_lists, n_rows), 0.5 / max(n_lists, 2)),
        step_size=full((n_lists,), 0.3),
    )
    column = np.where(is_column, -np.log(is_column.sum()), -np.inf).astype(np.float32)
    even = Shares(jax.device_put(column), full((MAX_DEGREE + 1,), -np.log(MAX_DEGREE + 1)))
    return State(lists, full((), 0.5), even)


def sweep(problem: Problem, state: State, key: Array, tune: Bool[Array, ""]) -> State:
    """Apply every move once. Unless ``tune`` is set, this leaves the posterior invariant."""
    n_lists, n_patches = state.lists.theta.shape
    for_each_list = [
        {name: (n_lists, *shape) for name, shape in shapes.items()}
        for shapes in (
            terms.noise_shapes(n_patches, len(problem.share)),
            effects.noise_shapes(n_patches),
        )
    ]
    for_shares = shares.noise_shapes(n_lists * n_patches, len(problem.is_column))
    term_noise, effect_noise, scale_noise, share_noise = noise.uniforms(
        key, [*for_each_list, scale.noise_shapes(), for_shares]
    )

    def visit(scores: Array, each: tuple) -> tuple[Array, PatchList]:
        index, patches, term_noise, effect_noise = each
        regression = one_against_rest(problem, scores, index)
        patches = terms.redraw_terms(
            problem, regression, patches, state.scale, state.shares, term_noise
        )
        patches = effects.move_effects(
            problem, regression, patches, state.scale, effect_noise, tune
        )
        return scores.at[index].set(patches.score), patches

    each = (jnp.arange(n_lists), state.lists, term_noise, effect_noise)
    _, lists = jax.lax.scan(visit, state.lists.score, each)
    state = replace(state, lists=lists)
    state = scale.move_scale(problem, state, scale_noise)
    return replace(state, shares=shares.redraw_shares(problem, lists.terms, share_noise))
