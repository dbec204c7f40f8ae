"""Positive amounts, such as claims and durations, on which columns act as factors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pbayes._arrays import Floats
from pbayes.outcomes.base import Scale
from pbayes.outcomes.family import AmountFamily


@dataclass(frozen=True, eq=False, kw_only=True)
class Gamma(AmountFamily):
    """The first score is the log of the mean. The spread is the coefficient of variation."""

    kind: ClassVar = "gamma"
    mean_scale: ClassVar = Scale("mean", multiplies=True)
    spread_name: ClassVar = "relative spread"
    variance_power: ClassVar = 2

    def encode(self, y: Any) -> Floats:
        """The outcomes as positive numbers."""
        y = super().encode(y)
        self._refuse(y, y <= 0, "amounts above zero; 'normal' takes any.")
        return y

    def _standardised(self, y: Floats, start: Floats) -> Floats:
        return np.log(y) - start

    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`. Here ``y`` is a logarithm."""
        import jax.numpy as jnp

        shape, excess = self.spread(jnp, scores, parameters) ** -2, y - scores[0]
        return shape * (excess - jnp.expm1(excess)) + _normaliser(shape)

    def log_constant(self, y: Floats) -> Floats:
        """The change from the logarithm to the amount."""
        return -np.log(y)

    def _numpyro(self, scores: Any, parameters: Any) -> Any:
        import jax.numpy as jnp
        import numpyro.distributions as dist

        shape = self.spread(jnp, scores, parameters) ** -2
        return dist.Gamma(shape, shape * jnp.exp(-scores[0]))

    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> Floats:
        shape = self.spread(np, scores, parameters) ** -2
        return np.maximum(generator.gamma(shape, mean / shape), np.finfo(float).tiny)

    def divergence(self, expected: Floats, other: Floats) -> Floats:
        """That between two exponential distributions."""
        return (expected / other - 1 - np.log(expected / other)).sum(axis=-1)

    def slopes(self, expected: Floats, other: Floats) -> tuple[Floats, Floats]:
        """The relative difference, and the ratio."""
        return expected / other - 1, expected / other


def _normaliser(shape: Any) -> Any:
    """Return k log k − k − log Γ(k), whose terms would cancel in float32 where k is large.

    It is Stirling's series at k + 3, brought down by Γ(k + 1) = k Γ(k), and errs by under 1e-5.
    """
    import jax.numpy as jnp

    raised = shape + 3
    series = 1 / (12 * raised) - 1 / (360 * raised**3)
    ratios = shape / raised * (shape + 1) / raised * (shape + 2) / raised
    leading = jnp.log(ratios * jnp.sqrt(raised / (2 * np.pi)))
    return leading + 3 - shape * jnp.log1p(3 / shape) - series
