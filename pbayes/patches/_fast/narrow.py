"""A shortcut for the projection under a strong prior, such as that of pairs.

Such a posterior lies within θ = ±3, where the expected hits are a polynomial in θ to five digits.
One pass over the rows finds that polynomial. All that follows costs nothing for each row, and the
result says where it can be trusted.
"""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from numpy.polynomial import chebyshev, polynomial
from scipy.special import ndtri

from pbayes.model.patches import INTERVAL_MASS
from pbayes.patches._fast.cells import CellRows, Summary
from pbayes.patches.likelihood import AtTheta, PerPatch
from pbayes.patches.modes import prior_slope
from pbayes.patches.priors import BetaPrior, Prior
from pbayes.patches.roots import Tangent, newton, value_and_slope

_REACH = 3.0
_NEGLIGIBLE = 2e-6  # the most mass at an end of the grid

_NODES = _REACH * chebyshev.chebpts1(12)  # at which the rows are summed
_TO_COEFFICIENTS = np.linalg.inv(polynomial.polyvander(_NODES, len(_NODES) - 1))
_SPACING = 0.8  # of the trapezoidal rule, in standard deviations
_GRID = _SPACING * (np.arange(16) - 7.5)


def is_strong(prior: Prior) -> Bool[Array, ""]:
    """Whether a prior has died away within the polynomial's reach."""
    at_ends = prior.log_density(jnp.array([[-_REACH], [_REACH]]))
    return jnp.all(at_ends < np.log(10 * _NEGLIGIBLE))


def is_plainly_weak(prior: Prior) -> bool:
    """Whether it is known without JAX that the shortcut is of no use, and need not be compiled."""
    return type(prior) is BetaPrior and bool(np.max([prior.a, prior.b]) <= 4)


def solve_narrow(rows: CellRows, prior: Prior) -> tuple[Summary, Bool[Array, " cells"]]:
    """Each cell's projection with the summary of its posterior, and whether that can be trusted."""
    # The rarer outcome is summed, as rounding would hide it in the sum of the other. Until the
    # end, θ is the effect on that outcome.
    is_mirrored = rows.hits > rows.misses
    rows, sign = rows.mirrored(is_mirrored), jnp.where(is_mirrored, -1.0, 1.0)
    coefficients = list(_TO_COEFFICIENTS @ rows.expected_hits(_NODES).T)

    def expected(theta: AtTheta) -> AtTheta:
        return _polynomial(coefficients, theta)

    def towards_mode(theta: PerPatch) -> Tangent:
        excess, curvature = value_and_slope(
            lambda t: expected(t) - rows.hits - sign * prior_slope(prior, sign * t), theta
        )
        deviation = jax.lax.rsqrt(curvature)
        tolerance = jnp.fmin(jnp.sqrt(deviation) / 3, 0.2)
        return Tangent(excess, curvature, tolerance, by_products=(deviation,))

    centre, (deviation,) = newton(towards_mode, jnp.zeros_like(sign), _REACH, n_by_products=1)
    theta = centre + deviation * _GRID[:, None]
    integral = [c / (power + 1) for power, c in enumerate(coefficients)]
    joint = theta * (rows.hits - _polynomial(integral, theta)) + prior.log_density(sign * theta)
    peak = joint[len(_GRID) // 2]
    density = jnp.exp(joint - peak)
    total, *moments = np.vander(_GRID, 5, increasing=True).T @ density
    averaged = jnp.sum(density * expected(theta), axis=0) / total
    mean_alpha = jnp.sum(density * jax.nn.sigmoid(sign * theta), axis=0) / total

    projected = centre
    for _ in range(3):
        value, slope = value_and_slope(lambda t: expected(t) - averaged, projected)
        projected -= value / slope
    has_converged = (slope > 1e-8 * averaged) & (jnp.abs(value) < 3e-3 * slope)

    low, high, is_regular = _interval_from_moments([moment / total for moment in moments])
    is_contained = jnp.maximum(density[0], density[-1]) < _NEGLIGIBLE * total
    is_contained &= jnp.abs(centre) + 5 * deviation < _REACH
    summary = Summary(
        theta=sign * projected,
        lower=sign * (centre + deviation * jnp.where(is_mirrored, high, low)),
        upper=sign * (centre + deviation * jnp.where(is_mirrored, low, high)),
        mean_alpha=mean_alpha,
        support=rows.hits + rows.misses,
        log_bayes_factor=peak + jnp.log(total * deviation * _SPACING),
    )
    return summary, is_contained & is_regular & has_converged


def _polynomial(coefficients: list[PerPatch], theta: AtTheta) -> AtTheta:
    return reduce(lambda value, c: value * theta + c, coefficients[::-1])


def _interval_from_moments(
    moments: list[PerPatch],
) -> tuple[PerPatch, PerPatch, Bool[Array, " cells"]]:
    """The ends by Cornish and Fisher's expansion, from the first four moments on the grid.

    Also whether the posterior is near enough to a normal for that, and wide enough for the grid.
    """
    mean, second, third, fourth = moments
    variance = second - mean**2
    deviation = jnp.sqrt(variance)
    skew = (third - 3 * mean * variance - mean**3) / deviation**3
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    z = float(ndtri(0.5 + INTERVAL_MASS / 2))
    shift = skew * ((z**2 - 1) / 6)
    reach = z + kurtosis * ((z**3 - 3 * z) / 24) - skew**2 * ((2 * z**3 - 5 * z) / 36)
    is_regular = (1.2 * deviation > _SPACING) & (jnp.abs(skew) < 0.5) & (jnp.abs(kurtosis) < 0.8)
    return mean + deviation * (shift - reach), mean + deviation * (shift + reach), is_regular
