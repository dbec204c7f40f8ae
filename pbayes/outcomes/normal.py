"""Amounts under a normal distribution, whose standard deviation may depend on the row."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from pbayes._arrays import Floats
from pbayes.outcomes.base import Scale
from pbayes.outcomes.family import AmountFamily

#: Outcomes that are all equal get a unit of this share of their size.
_UNIT_OF_A_CONSTANT = 1e-9


@dataclass(frozen=True, eq=False, kw_only=True)
class Normal(AmountFamily):
    """y ~ Normal(mean, spread²). The mean is the first score, also where the truth is skewed."""

    kind: ClassVar = "normal"
    mean_scale: ClassVar = Scale("mean")
    spread_name: ClassVar = "spread"

    def _origin_and_unit(self, y: Floats, offset: Floats, weight: Floats) -> tuple[float, float]:
        mean = np.average(y - offset, weights=weight)
        largest = np.abs(y - offset - mean).max() or 1  # so that no square overflows
        variance = np.average(((y - offset - mean) / largest) ** 2, weights=weight)
        deviation = largest * np.sqrt(variance)
        is_constant = deviation <= 1e-14 * np.abs(y).max()
        return mean, _UNIT_OF_A_CONSTANT * (abs(mean) or 1) if is_constant else deviation

    def _standardised(self, y: Floats, start: Floats) -> Floats:
        return (y - start) / self.unit

    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`."""
        import jax.numpy as jnp

        spread = self.spread(jnp, scores, parameters)
        return -(((y - scores[0]) / spread) ** 2) / 2 - jnp.log(spread)

    def log_constant(self, y: Floats) -> Floats:
        """The normal's own, and the change of units."""
        return np.full(len(y), -np.log(self.unit * np.sqrt(2 * np.pi)))

    def _numpyro(self, scores: Any, parameters: Any) -> Any:
        import jax.numpy as jnp
        import numpyro.distributions as dist

        return dist.Normal(scores[0], self.spread(jnp, scores, parameters))

    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> Floats:
        return generator.normal(mean, self.spread(np, scores, parameters))

    def _many(self, start: Floats, scores: Floats, parameters: Floats, n_repeats: int) -> Floats:
        """Evenly spaced quantiles of the noise stand in for random draws, and err far less."""
        mean, *others = self._first_axes(start, scores, parameters)
        return mean + self.spread(np, *others) * _even_noise(n_repeats, len(scores))

    def divergence(self, expected: Floats, other: Floats) -> Floats:
        """That between two normals with a standard deviation of one unit."""
        return (((expected - other) / self.unit) ** 2).sum(axis=-1) / 2

    def slopes(self, expected: Floats, other: Floats) -> tuple[Floats, Floats]:
        """The difference in units, and a constant curvature."""
        return (expected - other) / self.unit, np.ones_like(other)


@lru_cache(maxsize=4)
def _even_noise(n_repeats: int, n_draws: int) -> Floats:
    """Standard normal quantiles as repeats by draws by 1. Each draw gets one of every stratum."""
    levels = (np.arange(n_repeats * n_draws) + 0.5) / (n_repeats * n_draws)
    strata = np.array(list(map(NormalDist().inv_cdf, levels))).reshape(n_repeats, n_draws, 1)
    return np.random.default_rng(0).permuted(strata, axis=1)
