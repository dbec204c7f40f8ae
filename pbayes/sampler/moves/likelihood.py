"""The likelihood as the moves see it: by row, weighted, and always finite.

Moves subtract the log likelihoods of two states row by row, before they sum, since float32 cannot
spare the digits of a total.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pbayes.outcomes.likelihood import Conditional
from pbayes.sampler.data import ChainData
from pbayes.sampler.rows import ByRow

#: What stands for a log likelihood that is NaN, infinite or beyond this size. No move accepts such
#: a proposal, and unlike minus infinity it can be subtracted from itself or multiplied by zero.
IMPOSSIBLE = -1e30


class ListLikelihood(NamedTuple):
    """The log likelihood as a function of one list's score, with the other lists held fixed."""

    log_density: Conditional
    start: ByRow
    weight: ByRow

    def __call__(self, score: ByRow) -> ByRow:
        """Return each row's part of the log likelihood."""
        return _finite_or(self._weighted(score), IMPOSSIBLE)

    def slope(self, score: ByRow) -> ByRow:
        """Return its derivative. A row depends on its own score alone, so one pass gives all."""
        slope = jax.jvp(self._weighted, (score,), (jnp.ones_like(score),))[1]
        return _finite_or(slope, 0)

    def slope_and_curvature(self, score: ByRow) -> tuple[ByRow, ByRow]:
        """Return the derivative, and how fast it falls, or zero where it rises."""
        slope, change = jax.jvp(self.slope, (score,), (jnp.ones_like(score),))
        return slope, jnp.maximum(-_finite_or(change, 0), 0)

    def _weighted(self, score: ByRow) -> ByRow:
        return self.weight * self.log_density(self.start + score)


def row_log_likelihoods(data: ChainData, scores: Array, parameters: Array) -> ByRow:
    """Return each row's part of the log likelihood, given the scores of all lists."""
    log_density = data.likelihood.log_density(data.start + scores, data.y, parameters)
    return _finite_or(data.weight * log_density, IMPOSSIBLE)


def slopes(data: ChainData, scores: Array, parameters: Array) -> Array:
    """Return the derivative of the log likelihood by each list's score on each row.

    In reverse mode, an infinite branch that a ``where`` leaves aside would still spoil it. So that
    mode serves only a likelihood that is made for many scores, as its ``conditional`` shows.
    """

    def weighted(scores: Array) -> ByRow:
        return data.weight * data.likelihood.log_density(scores, data.y, parameters)

    total = data.start + scores
    if len(scores) > 1 and hasattr(data.likelihood, "conditional"):
        return _finite_or(jax.grad(lambda scores: weighted(scores).sum())(total), 0)

    def by_list(index: Array) -> ByRow:
        return jax.jvp(weighted, (total,), (jnp.zeros_like(total).at[index].set(1),))[1]

    return _finite_or(jax.vmap(by_list)(jnp.arange(len(scores))), 0)


def _finite_or(values: Array, otherwise: float) -> Array:
    """Return the values, with ``otherwise`` for each that is NaN, infinite or nearly so."""
    return jnp.where(jnp.abs(values) < -IMPOSSIBLE, values, otherwise).astype(jnp.float32)
