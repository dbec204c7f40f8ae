"""Logarithms that XLA vectorises. On a CPU it takes its own, in float64, one number at a time."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid


def log(x: Array) -> Array:
    """The logarithm of positive, finite numbers, with an absolute error near rounding."""
    mantissa, exponent = jnp.frexp(x)
    return _log_of_ratio(mantissa, math.sqrt(0.5)) + (exponent.astype(x.dtype) - 0.5) * math.log(2)


@jax.custom_jvp
def log_sigmoids(theta: Array) -> tuple[Array, Array]:
    """The logs of σ(θ) and of σ(−θ), with an absolute error near rounding.

    >>> [round(float(value), 6) for value in log_sigmoids(jnp.log(3.0))]  # 3/4 and 1/4
    [-0.287682, -1.386294]
    """
    shared = _log_of_ratio(1 + jnp.exp(-jnp.abs(theta)), math.sqrt(2)) + math.log(2) / 2
    return jnp.minimum(theta, 0) - shared, -jnp.maximum(theta, 0) - shared


@log_sigmoids.defjvp
def _their_slopes(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    [theta], [change] = primals, tangents
    return log_sigmoids(theta), (change * sigmoid(-theta), -change * sigmoid(theta))


def _log_of_ratio(x: Array, centre: float) -> Array:
    """Within a factor √2 of the centre, the series of 2 artanh s soon reaches rounding."""
    s = (x - centre) / (x + centre)
    series = jnp.zeros_like(s)
    for power in range(17, 0, -2):
        series = series * (s * s) + 2 / power
    return s * series
