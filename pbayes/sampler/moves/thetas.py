"""The move that changes θ: Hamiltonian Monte Carlo on a list's rules, few levels and intercept.

Most of what overlapping patches have in common is that they raise the mean score. So each is
centred on its own mean, while the intercept makes up for that. In those coordinates the mass matrix
is diagonal, and holds the posterior's curvature. That curvature is taken from the warm-up and not
from the present θ, which keeps the move exact.

A rule with a threshold on a monotone column would turn about if its θ changed sign, so that θ
bounces off zero. It can change sign while the rule is idle.

See Neal (2011), "MCMC using Hamiltonian dynamics", https://arxiv.org/abs/1206.1901, and for the
step size, Andrieu and Thoms (2008), "A tutorial on adaptive MCMC".
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from pbayes.sampler.data import ChainData
from pbayes.sampler.moves import noise
from pbayes.sampler.moves.likelihood import ListLikelihood
from pbayes.sampler.rows import ByRow, RowLayout
from pbayes.sampler.state import MoveCount, MoveCounts, PatchList

_LEAPFROG_STEPS = 10
_TARGET_ACCEPTANCE = 0.8
_ADAPTATION_RATE = 0.3
_LONGEST_STEP = 0.6
#: Patches are summed this many at a time.
_CHUNK = 32


class PatchSets:
    """The rows of some patches, in chunks with those in use first, so that the rest are free."""

    def __init__(self, layout: RowLayout, rows: Array, is_on: Bool[Array, "patches"]) -> None:
        padding = -len(is_on) % _CHUNK
        self.order = jnp.argsort(~is_on, stable=True)
        self.layout, self.is_on = layout, is_on
        self.n_chunks = -(-is_on.sum() // _CHUNK)
        self.chunked = jnp.pad(self.order, (0, padding)).reshape(-1, _CHUNK)
        self.is_used = jnp.pad(is_on[self.order], (0, padding)).reshape(-1, _CHUNK)
        self.place = jnp.argsort(self.order)
        self.rows = rows[self.chunked]

    def by_row(self, theta: Float[Array, "patches"]) -> ByRow:
        """Return the sum of θ over the patches in use that cover each row."""
        chunks = jnp.where(self.is_used, theta[self.chunked], 0)

        def add(chunk: Array, total: Array) -> Array:
            return total + self.layout.sum_by_row(self.rows[chunk], chunks[chunk])

        return jax.lax.fori_loop(0, self.n_chunks, add, jnp.zeros(self.layout.shape, theta.dtype))

    def by_patch(self, values: ByRow) -> Float[Array, "patches"]:
        """Return the sum of the values over the rows of each patch in use, and else zero."""

        def fill(chunk: Array, sums: Array) -> Array:
            return sums.at[chunk].set(self.layout.sum_by_set(self.rows[chunk], values))

        sums = jax.lax.fori_loop(
            0, self.n_chunks, fill, jnp.zeros(self.chunked.shape, values.dtype)
        )
        return jnp.where(self.is_on, sums.ravel()[self.place], 0)


def move_thetas(
    data: ChainData,
    likelihood: ListLikelihood,
    patches: PatchList,
    scale: Float[Array, ""],
    key: Array,
    adapt: Array | bool,
) -> tuple[PatchList, MoveCounts]:
    """Return the list after one trajectory, whose end is accepted or rejected.

    The score is summed afresh, so that no rounding builds up. With ``adapt``, the step size moves
    towards the target acceptance, and the mass matrix towards the present curvature.
    """
    prior, levels, rules = data.prior, data.levels, patches.rules
    n_rules = len(rules.theta)
    is_on = jnp.append(rules.is_on, levels.n_cells[levels.effect] > 0)
    facing, pushes = data.constraints.facing, data.constraints.pushes(rules.theta)
    terms = data.constraints.acting(rules.terms, pushes)
    rows = jnp.concatenate([data.terms.meeting_all(terms), levels.rows])
    sets = PatchSets(data.layout, rows, is_on)
    size = jnp.append(jnp.full(n_rules, scale), patches.level_scale[levels.effect])
    (for_step, for_accept), for_momentum = noise.uniforms(key, (2,), (len(is_on) + 1,))

    # A point is the intercept and then every θ.
    def log_prior(point: Array) -> Array:
        relative = point[1:] / size
        each = jnp.append(prior.theta.log_prob(relative[:n_rules]), -(relative[n_rules:] ** 2) / 2)
        return jnp.append(-((point[0] / prior.intercept_scale) ** 2) / 2, jnp.where(is_on, each, 0))

    curvature = likelihood.weight * patches.curvature
    total = curvature.sum() + prior.intercept_scale**-2
    covered = sets.by_patch(curvature)
    mean = covered / total
    mass = jnp.append(total, jnp.maximum(covered * (1 - mean), 0) + size**-2)
    inverse_root_mass = jnp.where(jnp.append(True, is_on), jax.lax.rsqrt(mass), 0)
    step = patches.step_size * (0.6 + 0.6 * for_step)

    def bounce(point: Array, drift: Array, momentum: Array) -> tuple[Array, Array]:
        if facing is None:
            return drift, momentum
        kept_sign = pushes * data.constraints.signs * facing[terms].any(axis=1)
        crosses = jnp.pad(kept_sign, (1, len(levels.effect))) * (point + drift) < 0
        return jnp.where(crosses, -2 * point - drift, drift), jnp.where(
            crosses, -momentum, momentum
        )

    def leapfrog(index: Array, carry: tuple) -> tuple:
        # The momentum takes the half steps, and neighbouring ones are joined. With the position
        # first, the energy error far from the mode is positive, and a chain would stay there.
        point, momentum, first_score, _ = carry
        drift = jnp.where(index > 0, step, 0) * inverse_root_mass * momentum
        drift, momentum = bounce(point, drift, momentum)
        point += drift.at[0].add(-mean @ drift[1:])
        score = patches.slot_score + point[0] + sets.by_row(point[1:])
        slope = likelihood.slope(score)
        gradient = jnp.append(slope.sum(), sets.by_patch(slope))
        gradient += jax.grad(lambda point: log_prior(point).sum())(point)
        gradient -= jnp.append(0, mean) * gradient[0]
        kick = jnp.where(index % _LEAPFROG_STEPS == 0, step / 2, step)
        first_score = jax.lax.cond(index == 0, lambda: score, lambda: first_score)
        return point, momentum + kick * inverse_root_mass * gradient, first_score, score

    old = jnp.concatenate([patches.intercept[None], rules.theta, patches.levels])
    old_momentum = noise.normal(for_momentum)
    new, momentum, old_score, score = jax.lax.fori_loop(
        0, _LEAPFROG_STEPS + 1, leapfrog, (old, old_momentum, patches.score, patches.score)
    )
    log_ratio = jnp.sum(likelihood(score) - likelihood(old_score))
    log_ratio += jnp.sum(log_prior(new) - log_prior(old) - (momentum**2 - old_momentum**2) / 2)
    acceptance = jnp.where(jnp.isnan(log_ratio), 0, jnp.exp(jnp.minimum(log_ratio, 0)))
    is_accepted = for_accept < acceptance
    point, score = jnp.where(is_accepted, new, old), jnp.where(is_accepted, score, old_score)

    rate = jnp.where(adapt, _ADAPTATION_RATE, 0)
    step_size = patches.step_size * jnp.exp(2 * rate * (acceptance - _TARGET_ACCEPTANCE))
    _, latest = likelihood._replace(weight=jnp.float32(1)).slope_and_curvature(score)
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
    return moved, {"thetas": MoveCount(is_accepted, 1)}
