"""Normal distributions over the cells of a table, in which each cell depends on the one before.

A table's prior is one: a random walk, or independent levels. So is its product with a quadratic
approximation of the log likelihood. A Kalman filter finds that in a time linear in the cells, as in
Carter and Kohn (1994), "On Gibbs sampling for state space models".
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Cells = Float[Array, "cells"]


class Walk(NamedTuple):
    """θ[k] ~ Normal(coefficient[k] · θ[k − 1] + centre[k], 1 / precision[k]).

    Past the first ``n_linked`` cells the coefficient is zero. Padding has a distribution too.
    """

    coefficient: Cells
    centre: Cells
    precision: Cells
    n_linked: Int[Array, ""]

    def whiten(self, theta: Cells) -> Cells:
        """Return the standard normal numbers that `unwhiten` turns into θ."""
        before = jnp.pad(theta[:-1], (1, 0))
        return (theta - self.coefficient * before - self.centre) * jnp.sqrt(self.precision)

    def unwhiten(self, normal: Cells) -> Cells:
        """Return the draw that these standard normal numbers give."""

        def step(cell: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            theta, before = carry
            value = alone[cell] + self.coefficient[cell] * before
            return theta.at[cell].set(value), value

        alone = self.centre + normal * jax.lax.rsqrt(self.precision)
        return jax.lax.fori_loop(0, self.n_linked, step, (alone, jnp.float32(0)))[0]

    def log_density(self, theta: Cells) -> Cells:
        """Return each cell's part of the log density, without the constant."""
        return (jnp.log(self.precision) - self.whiten(theta) ** 2) / 2


def prior_walk(scale: Float[Array, ""], n_linked: Int[Array, ""], width: int) -> Walk:
    """Return the model's prior for a table of this scale."""
    cell = jnp.arange(width)
    is_step = (cell > 0) & (cell < n_linked)
    precision = jnp.where(is_step, n_linked - 1, 1) / scale**2
    return Walk(is_step.astype(scale.dtype), jnp.zeros_like(precision), precision, n_linked)


def posterior_walk(prior: Walk, information: Cells, curvature: Cells) -> Walk:
    """Return the prior times exp(Σ information · θ − curvature · θ² / 2), normalised."""

    def step(count: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # What the cells from here on say about this one, and through its step about the one before.
        gathered, passed = carry
        cell = prior.n_linked - 1 - count
        own = local[cell] + passed
        return gathered.at[cell].set(own), own / (1 + own[1] * variance[cell])

    local, variance = jnp.stack([information, curvature], axis=1), 1 / prior.precision
    gathered, _ = jax.lax.fori_loop(0, prior.n_linked, step, (local, jnp.zeros(2, local.dtype)))
    precision = prior.precision + gathered[:, 1]
    coefficient = prior.coefficient * prior.precision / precision
    return Walk(coefficient, gathered[:, 0] / precision, precision, prior.n_linked)
