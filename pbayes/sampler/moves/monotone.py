"""The move of a monotone walk: Metropolis steps in its level, its rise and its steps' shares.

Most shares are tiny and a few are large, so no normal distribution is near their posterior. But to
pass some of the rise from one run of steps to the next changes only the cells between their ends.
So the steps are cut into segments of a random length, each segment shifts rise between its halves,
and one histogram accepts or rejects them all, each on its own. Short segments move a jump to the
next bin, and long ones bend the whole curve.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pbayes.sampler.moves import noise
from pbayes.sampler.moves.walks import Cells

_ROUNDS_OF_SIZES, _ROUNDS_OF_SHARES = 6, 14
#: A proposal for the level, the rise or a gap is between so many posterior deviations long.
_SIZE_STEPS = (0.7, 5.0)
#: One for the log odds between a segment's halves is between so many prior deviations long.
_SHARE_STEPS = (0.03, 2.0)


class MonotoneTable(NamedTuple):
    """What stays fixed while a monotone walk moves.

    Attributes
    ----------
    log_likelihood
        From θ to each cell's part of the log likelihood, up to a constant.
    curvature
        How fast its slope falls in each cell, by the warm-up and so whatever θ is.
    direction, scale, concentration
        1 for a walk that rises and -1 for one that falls, its τ, and that of all its shares.
    """

    log_likelihood: Callable[[Cells], Cells]
    curvature: Cells
    is_cell: Bool[Array, "cells"]
    n_linked: Int[Array, ""]
    direction: Int[Array, ""]
    scale: Float[Array, ""]
    concentration: Float[Array, ""] | float

    @property
    def is_linked(self) -> Bool[Array, "cells"]:
        """Which cells belong to the walk, and not to a gap."""
        return jnp.arange(len(self.is_cell)) < self.n_linked

    @property
    def is_step(self) -> Bool[Array, "cells"]:
        """Which cells have a step that leads to them."""
        return self.is_linked.at[0].set(False)

    def shape(self, log_shares: Cells) -> Cells:
        """Return what each cell adds to the first one, for a rise of 1."""
        return self.direction * jnp.cumsum(jnp.where(self.is_step, jnp.exp(log_shares), 0))

    def rise(self, theta: Cells) -> Float[Array, ""]:
        """Return the size of all the steps together."""
        return jnp.abs(theta[self.n_linked - 1] - theta[0])


def move_monotone_walk(
    table: MonotoneTable, theta: Cells, log_shares: Cells, key: Array
) -> tuple[Cells, Cells, Float[Array, ""]]:
    """Return the new θ, the new log shares, and the share of the proposals that were accepted."""
    for_sizes, for_shares = noise.uniforms(
        key, (_ROUNDS_OF_SIZES, 6), (_ROUNDS_OF_SHARES, 4, len(theta))
    )
    theta, by_cell, of_sizes = _move_sizes(table, theta, log_shares, for_sizes)
    theta, log_shares, of_shares = _move_shares(table, theta, log_shares, by_cell, for_shares)
    return theta, log_shares, jnp.append(of_sizes, of_shares).mean(dtype=jnp.float32)


def _log_uniform(ends: tuple[float, float], uniform: Array) -> Array:
    return ends[0] * (ends[1] / ends[0]) ** uniform


def _move_sizes(
    table: MonotoneTable, theta: Cells, log_shares: Cells, uniform: Array
) -> tuple[Cells, Cells, Array]:
    """Return θ with a new level, rise and gap; its log likelihood by cell; and what was taken."""
    shape, precision = table.shape(log_shares), table.scale**-2
    is_gap = table.is_cell & ~table.is_linked
    curvature = table.curvature * table.is_linked
    # A new rise tilts the walk about the point that leaves its level as the data know it.
    pivot = curvature @ shape / (curvature.sum() + precision)
    of_rise = curvature @ (shape - pivot) ** 2 + precision * pivot**2
    deviations = (
        jnp.stack([curvature.sum(), of_rise, table.curvature @ is_gap]) + precision
    ) ** -0.5

    def log_prior(theta: Cells) -> Cells:
        squares = (is_gap * theta**2).at[0].set(theta[0] ** 2 + table.rise(theta) ** 2)
        return -precision * squares / 2

    def propose(carry: tuple[Cells, Cells], uniform: Array) -> tuple[tuple[Cells, Cells], Array]:
        old, old_by_cell = carry
        length = _log_uniform(_SIZE_STEPS, uniform[3])
        of_level, of_rise, of_gap = length * deviations * noise.normal(uniform[:3])
        rise = jnp.abs(table.rise(old) + of_rise)
        first = old[0] + of_level - (rise - table.rise(old)) * pivot
        new = jnp.where(table.is_linked, first + rise * shape, old + of_gap * is_gap)
        by_cell = table.log_likelihood(new)
        log_ratio = by_cell - old_by_cell + log_prior(new) - log_prior(old)
        takes_walk = jnp.log(uniform[4]) < log_ratio.sum(where=table.is_linked)
        is_taken = jnp.where(table.is_linked, takes_walk, jnp.log(uniform[5]) < log_ratio)
        return (
            jnp.where(is_taken, new, old),
            jnp.where(is_taken, by_cell, old_by_cell),
        ), takes_walk

    (theta, by_cell), taken = jax.lax.scan(propose, (theta, table.log_likelihood(theta)), uniform)
    return theta, by_cell, taken


def _move_shares(
    table: MonotoneTable, theta: Cells, log_shares: Cells, by_cell: Cells, uniform: Array
) -> tuple[Cells, Cells, Array]:
    """Return θ and the log shares after the rounds, and the share of each round that was taken."""
    width, n_steps, is_step = len(theta), table.n_linked - 1, table.is_step
    of_one_step = table.concentration / n_steps

    def theta_of(log_shares: Cells) -> Cells:
        walk = theta[0] + table.rise(theta) * table.shape(log_shares)
        return jnp.where(table.is_linked, walk, theta)

    def propose(carry: tuple[Cells, Cells], uniform: Array) -> tuple[tuple[Cells, Cells], Array]:
        old, old_by_cell = carry
        (for_length, for_offset), (for_size, for_normal, for_accept) = uniform[0, :2], uniform[1:]
        length = jnp.floor(n_steps**for_length)  # of half a segment
        half = (jnp.arange(width) + jnp.floor(2 * length * for_offset)) // length
        half = half.astype(jnp.int32)
        segment = half // 2

        # Each cell finds the log odds of its own half's part of the rise against the other half's.
        log_mass = _log_sum_by(jnp.where(is_step, old, -jnp.inf), half, width + 2)
        log_odds = log_mass[half] - log_mass[half ^ 1]
        size = _log_uniform(_SHARE_STEPS, for_size) * (1 + 1 / (of_one_step * length))
        moved = log_odds + (size * noise.normal(for_normal))[segment] * (1 - 2 * (half % 2))
        change = jax.nn.log_sigmoid(moved) - jax.nn.log_sigmoid(log_odds)
        change = jnp.where(is_step & jnp.isfinite(log_odds), change, 0)

        by_cell = table.log_likelihood(theta_of(old + change))
        # As a density of the log odds, the Dirichlet is the product of the shares' powers.
        log_ratio = jnp.where(is_step, by_cell - old_by_cell + of_one_step * change, 0)
        by_segment = jax.ops.segment_sum(log_ratio, segment, width)
        is_taken = is_step & (jnp.log(for_accept) < by_segment)[segment]
        carry = old + is_taken * change, jnp.where(is_taken, by_cell, old_by_cell)
        return carry, is_taken.sum() / n_steps

    (log_shares, _), taken = jax.lax.scan(propose, (log_shares, by_cell), uniform)
    log_shares = jnp.where(is_step, jax.nn.log_softmax(log_shares, where=is_step), 0)
    return theta_of(log_shares), log_shares, taken


def _log_sum_by(logs: Cells, part: Int[Array, "cells"], n_parts: int) -> Array:
    """Return the logarithm of the sum of the exponentials in each part."""
    top = jnp.maximum(jax.ops.segment_max(logs, part, n_parts), -1e30)
    return top + jnp.log(jax.ops.segment_sum(jnp.exp(logs - top[part]), part, n_parts))
