"""Amounts with outliers: a Student-t distribution whose two sides may differ in width.

The centre of a symmetric t is not the mean of skewed outcomes. So this is the skewed t of Fernández
and Steel (1998), "On Bayesian modeling of fat tails and skewness", JASA 93, shifted so that the
first score is its mean. It is the plain Student-t where the learned skew is 1.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pbayes._arrays import Floats
from pbayes.outcomes.family import AmountFamily, log_gamma
from pbayes.outcomes.normal import Normal

_INTERQUARTILE_RANGE = 1.349  # of a standard normal


def shapes(xp: Any, parameters: Any) -> tuple[Any, Any]:
    """The degrees of freedom and the skew, from the last two standard normal parameters.

    There are more than 2 degrees of freedom, so that the variance is finite, and 6 in the median.
    """
    return 2 + 4 * xp.exp(parameters[-2]), xp.exp(parameters[-1] / 2)


def mean_of_noise(xp: Any, gammaln: Any, freedom: Any, skew: Any) -> Any:
    """The mean of a skewed t that has its mode at zero and a spread of one."""
    ratio = xp.exp(gammaln((freedom - 1) / 2) - gammaln(freedom / 2))
    return xp.sqrt(freedom / math.pi) * ratio * (skew - 1 / skew)


@dataclass(frozen=True, eq=False, kw_only=True)
class StudentT(Normal):
    """y = mean + spread × (noise less its mean), with the noise of a skewed t."""

    kind: ClassVar = "student-t"
    n_shapes: ClassVar = 2

    def _origin_and_unit(self, y: Floats, offset: Floats, weight: Floats) -> tuple[float, float]:
        """The median and the spread of the middle half, which outliers do not move."""
        levels = [0.25, 0.5, 0.75]
        low, median, high = np.quantile(y - offset, levels, weights=weight, method="inverted_cdf")
        unit = (high - low) / _INTERQUARTILE_RANGE
        return (median, unit) if unit else super()._origin_and_unit(y, offset, weight)

    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`."""
        return self._numpyro(scores, parameters).log_prob(y)

    def log_constant(self, y: Floats) -> Floats:
        """The change of units."""
        return np.full(len(y), -np.log(self.unit))

    def _numpyro(self, scores: Any, parameters: Any) -> Any:
        import jax.numpy as jnp

        from pbayes.outcomes.skewed_t import SkewedT

        return SkewedT(scores[0], self.spread(jnp, scores, parameters), *shapes(jnp, parameters))

    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> Floats:
        freedom, skew = shapes(np, parameters)
        size = np.abs(generator.standard_t(freedom, mean.shape))
        is_above = generator.random(mean.shape) < skew**2 / (1 + skew**2)
        noise = np.where(is_above, size * skew, -size / skew)
        noise -= mean_of_noise(np, log_gamma, freedom, skew)
        return mean + self.spread(np, scores, parameters) * noise

    _many = AmountFamily._many
