"""The rows of a group of patches, each row in one cell: the sums that the tuned path needs."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pbayes._jax import IN_BOUNDS, pytree
from pbayes.patches.likelihood import PerPatch, safe_log
from pbayes.patches.logarithms import log

_LARGEST_THETA = 700.0  # its exponential is still a float64


@pytree
class CellRows:
    """Each sum costs one division for each row and θ, and needs float64.

    Every sum uses e^θ both inside and outside: used once, XLA would compute it anew for each row.

    Attributes
    ----------
    against
        The base's odds against the patch's class.
    weight
        Zero for a row that no patch covers.
    cell
        The patch of each row.
    hits, misses
        The weight of each patch's rows that are of its class, and of the others.
    """

    against: Float[Array, " rows"]
    weight: Float[Array, " rows"]
    cell: Int[Array, " rows"]
    hits: Float[Array, " cells"]
    misses: Float[Array, " cells"]

    @property
    def support(self) -> PerPatch:
        """The weight of each patch's rows, and just above zero for a patch without any."""
        return jnp.maximum(self.hits + self.misses, 1e-300)

    def shares(self, theta: PerPatch) -> tuple[PerPatch, PerPatch, PerPatch]:
        """The shares of hits and of misses expected after the patch, and the slope of the first.

        They can be differentiated once in θ, with no further pass over the rows.
        """
        fixed = jax.lax.stop_gradient(theta)
        factor = _factor(fixed)
        scale = 1 / (self._by_row(factor) + self.against)
        missed = self.weight * (self.against * scale)
        hit, miss = factor * self._sum(self.weight * scale), self._sum(missed)
        slope = factor * self._sum(missed * scale)
        moved = slope * (theta - fixed)
        return (hit + moved) / self.support, (miss - moved) / self.support, slope / self.support

    def log_expected(self, theta: PerPatch) -> tuple[PerPatch, PerPatch]:
        """See `Outcomes`."""
        hit, miss, _ = self.shares(theta)
        return safe_log(self.support * hit), safe_log(self.support * miss)

    def expected_hits(self, theta: Float[Any, "*cells nodes"]) -> Float[Array, "cells nodes"]:
        """The weight of the hits expected after the patch, at several θ in one pass.

        Those can be each cell's own, or the same for all.
        """
        factor = _factor(theta)
        by_row = factor if theta.ndim == 1 else self._by_row(factor)
        return factor * self._sum(self.weight[:, None] / (by_row + self.against[:, None]))

    def gain(self, theta: PerPatch) -> PerPatch:
        """The log likelihood, less that without the patch."""
        factor = _factor(theta)
        normaliser = (self._by_row(factor) + self.against) / (1 + self.against)
        return self.hits * jnp.log(factor) - self._sum(self.weight * log(normaliser))

    def mirrored(self, which: Bool[Array, " cells"]) -> Self:
        """In these cells, the same rows with hits and misses exchanged, as for −θ."""
        return replace(
            self,
            against=jnp.where(self._by_row(which), 1 / self.against, self.against),
            hits=jnp.where(which, self.misses, self.hits),
            misses=jnp.where(which, self.hits, self.misses),
        )

    def _by_row(self, values: Array) -> Array:
        return values.at[self.cell].get(**IN_BOUNDS)

    def _sum(self, values: Array) -> Array:
        zeros = jnp.zeros_like(values, shape=(len(self.hits), *values.shape[1:]))
        return zeros.at[self.cell].add(values, **IN_BOUNDS)


def _factor(theta: Array) -> Array:
    return jnp.exp(jnp.clip(theta, -_LARGEST_THETA, _LARGEST_THETA))
