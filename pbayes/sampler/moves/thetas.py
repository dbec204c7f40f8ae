"""The move that changes θ: Hamiltonian Monte Carlo on a list's rules, few levels and intercept.

Most of what overlapping patches have in common is that they raise the mean score. So each moves
about its own mean, while the intercept makes up for that, and at a pace set by its curvature. That
curvature is taken from the warm-up and not from the present θ, which keeps the move exact.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from pbayes.sampler._fast import bits
from pbayes.sampler._fast.problem import Problem
from pbayes.sampler.moves import noise
from pbayes.sampler.moves.fit import Fit
from pbayes.sampler.state import PatchList, Tally

_LEAPFROG_STEPS = 10
_TARGET_ACCEPTANCE = 0.8
_TUNING_RATE = 0.3
_LONGEST_STEP = 0.6


class PatchSets:
    """The rows of some patches, in chunks with those in use first, so that the rest are free."""

    def __init__(self, rows: bits.Sets, is_on: Bool[Array, "patches"]) -> None:
        padding = -len(is_on) % bits.WORD
        self.order = jnp.argsort(~is_on, stable=True)
        self.is_on = is_on
        self.n_chunks = -(-is_on.sum() // bits.WORD)
        self.chunked = jnp.pad(self.order, (0, padding)).reshape(-1, bits.WORD)
        self.is_used = jnp.pad(is_on[self.order], (0, padding)).reshape(-1, bits.WORD)
        self.place = jnp.argsort(self.order)
        self.rows = rows[self.chunked]

    def by_row(self, theta: Float[Array, "patches"]) -> bits.Rows:
        """The sum of θ over the patches in use that cover each row."""
        chunks = jnp.where(self.is_used, theta[self.chunked], 0)
        tiles, lanes = self.rows.shape[2:]

        def add(chunk: Array, total: Array) -> Array:
            return total + bits.sum_by_row(self.rows[chunk], chunks[chunk])

        return jax.lax.fori_loop(0, self.n_chunks, add, jnp.zeros((tiles, bits.WORD, lanes)))

    def by_patch(self, values: bits.Rows) -> Float[Array, "patches"]:
        """The sum of the values over the rows of each patch in use, and zero for the others."""

        def fill(chunk: Array, sums: Array) -> Array:
            return sums.at[chunk].set(bits.sum_by_set(self.rows[chunk], values))

        sums = jax.lax.fori_loop(0, self.n_chunks, fill, jnp.zeros(self.chunked.shape))
        return jnp.where(self.is_on, sums.ravel()[self.place], 0)


def move_thetas(
    problem: Problem,
    fit: Fit,
    patches: PatchList,
    scale: Float[Array, ""],
    key: Array,
    tune: Bool[Array, ""],
) -> tuple[PatchList, dict[str, Tally]]:
    """Move them all at once. The score is summed afresh, so that no rounding builds up."""
    prior, levels, rules = problem.prior, problem.levels, patches.rules
    n_rules = len(rules.theta)
    is_on = jnp.append(rules.is_on, levels.n_cells[levels.effect] > 0)
    sets = PatchSets(jnp.concatenate([problem.terms.meeting_all(rules.terms), levels.rows]), is_on)
    size = jnp.append(jnp.full(n_rules, scale), patches.level_scale[levels.effect])
    (for_step, for_accept), for_momentum = noise.uniforms(key, (2,), (len(is_on) + 1,))

    # A point is the intercept and then every θ.
    def log_prior(point: Array) -> Array:
        relative = point[1:] / size
        each = jnp.append(prior.theta.log_prob(relative[:n_rules]), -(relative[n_rules:] ** 2) / 2)
        return jnp.append(-((point[0] / prior.intercept_scale) ** 2) / 2, jnp.where(is_on, each, 0))

    curvature = fit.weight * patches.curvature
    total = curvature.sum() + prior.intercept_scale**-2
    covered = sets.by_patch(curvature)
    mean = covered / total
    pace = jnp.where(is_on, jax.lax.rsqrt(jnp.maximum(covered * (1 - mean), 0) + size**-2), 0)
    pace = jnp.append(jax.lax.rsqrt(total), pace)
    step = patches.step_size * (0.6 + 0.6 * for_step)

    def leapfrog(index: Array, carry: tuple) -> tuple:
        # Kick, drift, kick, with neighbouring half kicks joined. In the other order the energy
        # error of a chain far from the mode is positive, and it would stay there.
        point, momentum, first_score, _ = carry
        drift = jnp.where(index > 0, step, 0) * pace * momentum
        point += drift.at[0].add(-mean @ drift[1:])
        score = patches.slot_score + point[0] + sets.by_row(point[1:])
        slope = fit.slope(score)
        force = jnp.append(slope.sum(), sets.by_patch(slope))
        force += jax.grad(lambda point: log_prior(point).sum())(point)
        force -= jnp.append(0, mean) * force[0]
        kick = jnp.where(index % _LEAPFROG_STEPS == 0, step / 2, step)
        first_score = jax.lax.cond(index == 0, lambda: score, lambda: first_score)
        return point, momentum + kick * pace * force, first_score, score

    old = jnp.concatenate([patches.intercept[None], rules.theta, patches.levels])
    old_momentum = noise.normal(for_momentum)
    new, momentum, old_score, score = jax.lax.fori_loop(
        0, _LEAPFROG_STEPS + 1, leapfrog, (old, old_momentum, patches.score, patches.score)
    )
    log_ratio = jnp.sum(fit(score) - fit(old_score))
    log_ratio += jnp.sum(log_prior(new) - log_prior(old) - (momentum**2 - old_momentum**2) / 2)
    acceptance = jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))
    is_accepted = for_accept < acceptance
    point, score = jnp.where(is_accepted, new, old), jnp.where(is_accepted, score, old_score)

    rate = jnp.where(tune, _TUNING_RATE, 0)
    step_size = patches.step_size * jnp.exp(2 * rate * (acceptance - _TARGET_ACCEPTANCE))
    _, latest = fit._replace(weight=jnp.ones(())).slope_and_curvature(score)
    moved = replace(
        patches,
        intercept=point[0],
        rules=replace(rules, theta=point[1 : n_rules + 1]),
        levels=point[n_rules + 1 :],
        score=score,
        rule_score=sets.by_row(point[1:].at[n_rules:].set(0)),
        curvature=patches.curvature + rate * (latest - patches.curvature),
        step_size=jnp.minimum(step_size, _LONGEST_STEP),
    )
    return moved, {"thetas": Tally(is_accepted, 1)}
