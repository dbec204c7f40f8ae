"""A shortcut for the projection under a strong prior, such as that of pairs.

Such a posterior lies within θ = ±3, where the expected hits are a polynomial in θ to five digits.
One pass over the rows finds that polynomial. All that follows is a product with a fixed matrix,
and the result says where it can be trusted.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.polynomial import polynomial
from scipy.special import expit, ndtri

from pbayes.patches.cells import CellRows
from pbayes.patches.likelihood import PerPatch
from pbayes.patches.priors import Prior
from pbayes.patches.roots import value_and_slope

_REACH = 3.0
_NEGLIGIBLE = 2e-6  # the most mass at an end of the grid

# The rows are summed at Chebyshev's nodes. The integrals use the trapezoidal rule in arsinh θ.
_NODES = _REACH * np.polynomial.chebyshev.chebpts1(12)
_STEPS, _STEP = np.linspace(-np.arcsinh(_REACH), np.arcsinh(_REACH), 64, retstep=True)
_GRID = np.sinh(_STEPS)

# Each of these takes the polynomial's values at the nodes to something else about it.
_TO_COEFFICIENTS = np.linalg.inv(polynomial.polyvander(_NODES, len(_NODES) - 1)).T
_TO_GRID = polynomial.polyval(_GRID, _TO_COEFFICIENTS.T)
_TO_INTEGRAL = polynomial.polyval(_GRID, polynomial.polyint(_TO_COEFFICIENTS.T))
_INTEGRANDS = np.vstack([_GRID**0, expit(_GRID), _GRID, _GRID**2, _GRID**3, _GRID**4, _TO_GRID]).T


class Narrow(NamedTuple):
    """Some fields of a `ThetaPosterior`, which mean nothing where they are not ``trusted``."""

    trusted: Bool[Array, " cells"]
    projected_theta: PerPatch
    theta_interval: Float[Array, "cells 2"]
    mean_alpha: PerPatch
    log_bayes_factor: PerPatch


def mass_on_grid(prior: Prior) -> Float[Array, " grid"]:
    """What `solve_narrow` needs to know of the prior."""
    return jnp.exp(prior.log_density(jnp.asarray(_GRID))) * np.cosh(_STEPS) * _STEP


def is_narrow(mass: Float[Array, "*cells grid"]) -> Bool[Array, "*cells"]:
    """Whether a distribution has died away at both ends of the grid."""
    return jnp.maximum(mass[..., 0], mass[..., -1]) < _NEGLIGIBLE


def solve_narrow(rows: CellRows, prior_mass: Float[Array, " grid"], interval_mass: float) -> Narrow:
    """Each cell's projection and the summary of its posterior."""
    # The rarer outcome is summed, as rounding would hide it in the sum of the other.
    is_mirrored = rows.hits > rows.misses
    rows, sign = rows.mirrored(is_mirrored), jnp.where(is_mirrored, -1.0, 1.0)
    hits = rows.expected_hits(_NODES)

    gain = rows.hits[:, None] * _GRID - hits @ _TO_INTEGRAL
    joint = jnp.exp(gain) * jnp.where(is_mirrored[:, None], prior_mass[::-1], prior_mass)
    integrals = joint @ _INTEGRANDS
    total = integrals[:, 0]
    mean_alpha, *moments = integrals[:, 1:6].T / total
    averaged = jnp.sum(integrals[:, 6:] * hits, axis=1) / total
    coefficients = (hits @ _TO_COEFFICIENTS).T

    def excess(theta: PerPatch) -> PerPatch:
        return reduce(lambda value, c: value * theta + c, coefficients[::-1]) - averaged

    theta = moments[0]
    for _ in range(3):
        value, slope = value_and_slope(excess, theta)
        theta -= value / slope
    has_converged = (slope > 1e-8 * averaged) & (jnp.abs(value) < 3e-3 * slope)

    ends, is_regular = _central_interval(moments, interval_mass)
    return Narrow(
        trusted=is_narrow(joint / total[:, None]) & is_regular & has_converged,
        projected_theta=sign * theta,
        theta_interval=jnp.where(is_mirrored, -ends[::-1], ends).T,
        mean_alpha=0.5 + sign * (mean_alpha - 0.5),
        log_bayes_factor=jnp.log(total),
    )


def _central_interval(
    moments: list[PerPatch], probability: float
) -> tuple[Float[Array, "2 cells"], Bool[Array, " cells"]]:
    """The ends by Cornish and Fisher's expansion, from the first four moments of θ.

    Also whether the posterior is near enough to a normal for that, and wide enough for the grid.
    """
    mean, second, third, fourth = moments
    variance = second - mean**2
    deviation = jnp.sqrt(variance)
    skew = (third - 3 * mean * variance - mean**3) / deviation**3
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    z = ndtri(0.5 + probability * np.array([[-0.5], [0.5]]))
    z = (
        z
        + skew * (z**2 - 1) / 6
        + kurtosis * (z**3 - 3 * z) / 24
        - skew**2 * (2 * z**3 - 5 * z) / 36
    )
    is_resolved = _STEP * jnp.sqrt(1 + mean**2) < 1.2 * deviation
    return mean + deviation * z, is_resolved & (jnp.abs(skew) < 0.5) & (jnp.abs(kurtosis) < 0.8)
