"""The rows that a patch covers, and the sums over them that its posterior needs."""

from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes._arrays import padded
from pbayes._jax import pytree, static
from pbayes.patches import equations

PerPatch = Float[Array, "*patches"]
AtTheta = Float[Array, "*nodes_and_patches"]


class CoveredRows(Protocol):
    """What the covered rows show, and what the patched classifier expects of them.

    A row of the patch's class is a hit, and any other row is a miss.
    """

    @property
    def hits(self) -> PerPatch:
        """The weight of the hits."""

    @property
    def misses(self) -> PerPatch:
        """The weight of the misses."""

    def log_expected(self, theta: PerPatch) -> tuple[PerPatch, PerPatch]:
        """The logs of the hits and of the misses that the patched classifier expects.

        Each is summed on its own: their difference from the total would cancel where the base
        is nearly sure.
        """


@pytree
class Rows:
    """The rows of one patch or of several. Sums are accurate for any logit, in either precision.

    Attributes
    ----------
    logit
        The logit of the probability of the patch's class, before the patch.
    is_class
        1 for a hit, and 0 for a miss.
    weight
        How often each row counts. It is zero for padding.
    patch, n_patches
        For several patches, that of each row and their number. Patches then lie along the last
        axis of θ and of every result.
    """

    logit: Float[Any, " rows"]
    is_class: Float[Any, " rows"]
    weight: Float[Any, " rows"]
    patch: Int[Any, " rows"] | None = None
    n_patches: int = static(1)

    @property
    def hits(self) -> PerPatch:
        """The weight of the rows that are of the patch's class."""
        return self.total(self.is_class)

    @property
    def misses(self) -> PerPatch:
        """The weight of the other rows."""
        return self.total(1 - self.is_class)

    def log_likelihood(self, theta: AtTheta) -> AtTheta:
        """The log of the product in equation 2, less its value without the patch."""
        with_patch = equations.log_likelihood(self.logit, self.is_class, self.by_row(theta))
        without = equations.log_likelihood(self.logit, self.is_class, jnp.zeros_like(self.logit))
        return self.total(with_patch - without)

    def log_expected(self, theta: PerPatch) -> tuple[PerPatch, PerPatch]:
        """The logs of the hits and of the misses that the patched classifier expects."""
        of_class, of_rest = equations.patched(self.logit, self.by_row(theta))
        return self.log_total(of_class), self.log_total(of_rest)

    def by_row(self, values: AtTheta) -> Array:
        """Give each row the value of its patch."""
        return values[..., None] if self.patch is None else values[..., self.patch]

    def total(self, values: Array) -> AtTheta:
        """Each patch's weighted sum of a value for each row."""
        terms = self.weight * values
        if self.patch is None:
            return terms.sum(axis=-1)
        sums = jax.ops.segment_sum(jnp.moveaxis(terms, -1, 0), self.patch, self.n_patches)
        return jnp.moveaxis(sums, 0, -1)

    def largest(self, values: Float[Array, " rows"], least: float) -> PerPatch:
        """Each patch's largest value on a row that counts, or ``least`` if that is larger."""
        values = jnp.where(self.weight > 0, values, least)
        if self.patch is None:
            return values.max(initial=least)
        return jnp.full(self.n_patches, least, values.dtype).at[self.patch].max(values)

    def log_total(self, logs: Float[Array, " rows"]) -> PerPatch:
        """The log of the `total` of values that are given as logs, however small they are."""
        floor = float(jnp.finfo(logs.dtype).min) / 2
        peak = self.largest(jax.lax.stop_gradient(logs), floor)
        peak = jnp.where(peak > floor, peak, 0)
        relative = jnp.exp(jnp.minimum(logs - self.by_row(peak), 50))  # padding can pass the peak
        return peak + safe_log(self.total(relative))

    def padded(self, size: int) -> Self:
        """The same patches, with rows of zero weight added on the host."""
        return jax.tree.map(lambda column: padded(column, size), self)


def safe_log(total: Array) -> Array:
    """A logarithm that stays finite, with its derivative, for a patch that covers nothing."""
    return jnp.log(jnp.maximum(total, jnp.finfo(total.dtype).tiny))
