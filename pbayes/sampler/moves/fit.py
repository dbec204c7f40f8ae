"""The likelihood as the moves of one list see it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pbayes.sampler._fast.bits import Rows
from pbayes.sampler.likelihood import Conditional


class Fit(NamedTuple):
    """How well a list's score fits each row, with the other lists held fixed.

    Moves subtract two fits before they sum: float32 cannot spare the digits of a total.
    """

    log_density: Conditional
    start: Rows
    weight: Rows

    def __call__(self, score: Rows) -> Rows:
        """Each row's part of the log likelihood."""
        return self.weight * self.log_density(self.start + score)

    def slope(self, score: Rows) -> Rows:
        """Its derivative. A row depends on its own score alone, so one pass gives them all."""
        return jax.jvp(self.__call__, (score,), (jnp.ones_like(score),))[1]

    def slope_and_curvature(self, score: Rows) -> tuple[Rows, Rows]:
        """The derivative, and how fast it falls, or zero where it rises."""
        slope, change = jax.jvp(self.slope, (score,), (jnp.ones_like(score),))
        return slope, jnp.maximum(-change, 0)
