"""Counts under a Poisson distribution. An offset is the logarithm of an exposure."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.outcomes.base import Scale
from pbayes.outcomes.family import AmountFamily, log_gamma

#: NumPy draws from no Poisson distribution with a larger mean.
LARGEST_MEAN = 1e18


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(AmountFamily):
    """The first score is the logarithm of the rate, and the variance is the mean."""

    kind: ClassVar = "poisson"
    mean_scale: ClassVar = Scale("rate", multiplies=True)
    spread_name: ClassVar[str | None] = None
    spread_can_vary: ClassVar = False
    variance_power: ClassVar = 1
    is_discrete: ClassVar = True

    def __str__(self) -> str:
        return f"a count ({self.kind})"

    def encode(self, y: Any) -> Floats:
        """The outcomes as whole numbers from zero up."""
        y = super().encode(y)
        self._refuse(y, y < 0, "counts, which cannot be negative.")
        self._refuse(y, y % 1 > 0, "whole counts; for a rate, give its count and an offset.")
        return y

    def _standardised(self, y: Floats, start: Floats) -> Floats:
        """The count, and the logarithm of its mean at the start."""
        return np.column_stack([y, start])

    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`. As a deviance, it is exact for large counts."""
        import jax.numpy as jnp

        count, at_least_one = y[..., 0], jnp.maximum(y[..., 0], 1)
        excess = scores[0] + (y[..., 1] - jnp.log(at_least_one))
        return count * excess - at_least_one * jnp.expm1(excess)

    def log_constant(self, y: Floats) -> Floats:
        """The log density at a mean of the count itself, or of 1 for a count of 0."""
        return y * np.log(np.maximum(y, 1)) - np.maximum(y, 1) - log_gamma(y + 1)

    def _numpyro(self, scores: Any, parameters: Any) -> Any:
        import jax.numpy as jnp
        import numpyro.distributions as dist

        return dist.Poisson(jnp.exp(scores[0]))

    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> NDArray[Any]:
        return generator.poisson(np.minimum(mean, LARGEST_MEAN))

    def divergence(self, expected: Floats, other: Floats) -> Floats:
        """That between two Poisson distributions."""
        return (expected * np.log(expected / other) - expected + other).sum(axis=-1)

    def slopes(self, expected: Floats, other: Floats) -> tuple[Floats, Floats]:
        """The difference, and the other's mean."""
        return expected - other, other
