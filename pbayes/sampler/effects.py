"""The move that changes θ: Hamiltonian Monte Carlo on one list, its conditions fixed.

Patches overlap, so their θ are strongly correlated. The mass matrix is therefore the Hessian of the
log posterior, with each row's curvature taken from the warm-up and not from the present θ. It is
rebuilt for the present conditions, and under it a few leapfrog steps cross the posterior.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from pbayes.sampler import noise
from pbayes.sampler.likelihood import OneAgainstRest
from pbayes.sampler.prior import INTERCEPT_SCALE
from pbayes.sampler.problem import Problem
from pbayes.sampler.state import PatchList

_LEAPFROG_STEPS = 4
_TARGET_ACCEPTANCE = 0.75
_TUNING_RATE = 0.2
#: Keeps the Cholesky factor real in float32 when two patches cover the same heavy rows.
_JITTER = 1e-5
#: A batch of triangular systems up to this size is solved in the calling thread.
_SMALL_SOLVE = 128


def noise_shape(n_patches: int) -> noise.Shape:
    """The shape of the uniform numbers that `move_effects` needs."""
    return (n_patches + 3,)


def move_effects(
    problem: Problem,
    regression: OneAgainstRest,
    patches: PatchList,
    scale: Float[Array, ""],
    uniform: Float[Array, "patches+3"],
    tune: Bool[Array, ""],
) -> PatchList:
    """Move every θ and the intercept. The scores are summed afresh, so no rounding builds up."""
    for_step, for_accept, for_momentum = uniform[0], uniform[1], uniform[2:]
    design = problem.covers(jnp.pad(patches.terms, ((0, 1), (0, 0))))
    precision = jnp.append(jnp.full_like(patches.theta, scale), INTERCEPT_SCALE) ** -2
    factor = _mass_factor(design, regression.weight * patches.curvature, precision)
    step = patches.step_size * (0.5 + for_step)

    def leapfrog(index: Array, point: tuple[Array, ...]) -> tuple[Array, ...]:
        # Kick, drift, kick, with neighbouring half kicks joined. In the other order the energy
        # error of a chain far from the mode is positive, and it would stay there.
        theta, score, momentum = point
        theta += jnp.where(index > 0, step, 0) * _solve(factor, momentum, transpose=True)
        score = theta @ design
        slope = design @ regression.gradient(score) - precision * theta
        kick = jnp.where(index % _LEAPFROG_STEPS == 0, step / 2, step)
        return theta, score, momentum + kick * _solve(factor, slope, transpose=False)

    old = jnp.append(patches.theta, patches.intercept)
    old_score, old_momentum = old @ design, noise.normal(for_momentum)
    new, score, momentum = jax.lax.fori_loop(
        0, _LEAPFROG_STEPS + 1, leapfrog, (old, old_score, old_momentum)
    )
    log_ratio = jnp.sum(regression.log_likelihood(score) - regression.log_likelihood(old_score))
    log_ratio -= jnp.sum(precision * (new**2 - old**2) + momentum**2 - old_momentum**2) / 2
    acceptance = jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))
    is_accepted = for_accept < acceptance
    theta, score = jnp.where(is_accepted, new, old), jnp.where(is_accepted, score, old_score)

    rate = jnp.where(tune, _TUNING_RATE, 0)
    step_size = patches.step_size * jnp.exp(rate * (acceptance - _TARGET_ACCEPTANCE))
    return replace(
        patches,
        theta=theta[:-1],
        intercept=theta[-1],
        score=score,
        support=(design @ regression.weight)[:-1],
        curvature=patches.curvature + rate * (regression.variance(score) - patches.curvature),
        step_size=jnp.minimum(step_size, 1),
    )


def _mass_factor(
    design: Float[Array, "effects rows"],
    curvature: Float[Array, "rows"],
    precision: Float[Array, "effects"],
) -> Float[Array, "effects effects"]:
    """The Cholesky factor of the mass matrix."""
    identity = jnp.eye(len(precision), dtype=design.dtype)
    mass = (design * curvature) @ design.T * (1 + _JITTER * identity) + precision * identity
    return _in_turn(partial(jax.lax.linalg.cholesky, symmetrize_input=False), mass)


def _solve(
    factor: Float[Array, "effects effects"], vector: Float[Array, "effects"], *, transpose: bool
) -> Float[Array, "effects"]:
    # Inverting the factor once would start the threads of BLAS, which fight with those of XLA.
    solve = partial(
        jax.lax.linalg.triangular_solve, left_side=True, lower=True, transpose_a=transpose
    )
    return solve(factor, vector) if len(vector) <= _SMALL_SOLVE else _in_turn(solve, factor, vector)


def _in_turn(function: Callable[..., Array], *arrays: Array) -> Array:
    """Call a LAPACK routine, on a CPU for one chain after another.

    A large batch waits for XLA's thread pool from inside it. Fits in as many threads as there are
    cores would then wait for each other for ever.
    """
    one_by_one = jax.custom_batching.sequential_vmap(function)
    return jax.lax.platform_dependent(*arrays, cpu=one_by_one, default=function)
