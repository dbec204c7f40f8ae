"""The product over covered rows in equation 2, for one patch or for many at once."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array, Float, Int

from pbayes._jax import pytree

PerPatch = Float[Array, "*patches"]
AtTheta = Float[Array, "*nodes_and_patches"]


class Outcomes(Protocol):
    """What the covered rows show, and what the patched classifier expects of them.

    θ may have leading axes before those of the patches, and results have its shape.
    """

    @property
    def hits(self) -> PerPatch:
        """The weight of the covered rows that are of the patch's class."""

    @property
    def misses(self) -> PerPatch:
        """The weight of the other covered rows."""

    def log_expected(self, theta: AtTheta) -> tuple[AtTheta, AtTheta]:
        """The logs of the hits and of the misses that the patched classifier expects.

        Each is summed on its own: their difference from the total would cancel where the base
        is nearly sure.
        """


class Likelihood(Outcomes, Protocol):
    """What the reference quadrature needs to know of the covered rows."""

    def log_likelihood(self, theta: AtTheta) -> AtTheta:
        """The log likelihood, up to a constant."""


@pytree
class Rows:
    """The rows of one patch, in log space: accurate for any logit, in either precision."""

    logit: Float[Array, " rows"]
    is_class: Float[Array, " rows"]
    weight: Float[Array, " rows"]

    @property
    def hits(self) -> PerPatch:
        """See `Likelihood`."""
        return jnp.sum(self.weight * self.is_class)

    @property
    def misses(self) -> PerPatch:
        """See `Likelihood`."""
        return jnp.sum(self.weight * (1 - self.is_class))

    def log_likelihood(self, theta: AtTheta) -> AtTheta:
        """See `Likelihood`."""
        sign = 2 * self.is_class - 1
        gain = log_sigmoid(sign * (self.logit + theta[..., None])) - log_sigmoid(sign * self.logit)
        return jnp.sum(self.weight * gain, axis=-1)

    def log_expected(self, theta: AtTheta) -> tuple[AtTheta, AtTheta]:
        """See `Likelihood`."""
        patched = self.logit + theta[..., None]
        return self._log_sum(log_sigmoid(patched)), self._log_sum(log_sigmoid(-patched))

    def _log_sum(self, logs: Array) -> Array:
        floor = jnp.finfo(logs.dtype).min / 2
        peak = jnp.max(logs, axis=-1, where=self.weight > 0, initial=floor, keepdims=True)
        peak = jax.lax.stop_gradient(jnp.where(peak > floor, peak, 0))
        terms = self.weight * jnp.exp(jnp.minimum(logs - peak, 50))
        return peak[..., 0] + safe_log(terms.sum(axis=-1))


@pytree
class BlockRows:
    """The rows of many patches, packed so that each block of rows belongs to one patch.

    It follows equation 1 to the letter, which costs one division and one logarithm for each row
    and θ, and needs float64.

    Attributes
    ----------
    own, rest
        The base probability of the patch's class and of the others, up to a common factor.
    weight
        Zero for padding.
    patch
        The patch of each block.
    """

    own: Float[Array, "depth blocks"]
    rest: Float[Array, "depth blocks"]
    weight: Float[Array, "depth blocks"]
    patch: Int[Array, " blocks"]
    hits: Float[Array, " patches"]
    misses: Float[Array, " patches"]

    def patched(self, theta: AtTheta) -> tuple[Array, Array]:
        """Equation 1 before it is normalised: α times own, and 1 − α times the rest."""
        alpha, beta = (sigmoid(sign * theta)[..., None, self.patch] for sign in (1, -1))
        return alpha * self.own, beta * self.rest

    def log_likelihood(self, theta: AtTheta) -> AtTheta:
        """See `Likelihood`."""
        own, rest = self.patched(theta)
        log_normalisers = self.total(jnp.log(own + rest))
        return self.hits * log_sigmoid(theta) + self.misses * log_sigmoid(-theta) - log_normalisers

    def log_expected(self, theta: AtTheta) -> tuple[AtTheta, AtTheta]:
        """See `Likelihood`."""
        own, rest = self.patched(theta)
        log_hits, log_misses = safe_log(self.total(jnp.stack([own, rest]) / (own + rest)))
        return log_hits, log_misses

    def total(self, values: Array) -> AtTheta:
        """Each patch's weighted sum of a value for each row."""
        return sum_by_patch(self.weight * values, self.patch, len(self.hits))


def sum_by_patch(
    values: Float[Array, "*nodes depth blocks"], patch: Int[Array, " blocks"], n_patches: int
) -> AtTheta:
    """Add up the blocks' rows, and then each patch's blocks."""
    by_block = jnp.moveaxis(values.sum(axis=-2), -1, 0)
    sums = jax.ops.segment_sum(by_block, patch, n_patches, mode="promise_in_bounds")
    return jnp.moveaxis(sums, 0, -1)


def safe_log(total: Array) -> Array:
    """A logarithm that stays finite, with its derivative, for a patch that covers nothing."""
    return jnp.log(jnp.maximum(total, jnp.finfo(total.dtype).tiny))
