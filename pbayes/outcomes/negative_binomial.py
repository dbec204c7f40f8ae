"""Counts that vary more than a Poisson distribution allows, as most real ones do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.outcomes.poisson import Poisson


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(Poisson):
    """A Poisson count whose rate is gamma distributed: the variance is mean + (spread × mean)²."""

    kind: ClassVar = "negative-binomial"
    spread_name: ClassVar = "relative spread"

    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`."""
        import jax.numpy as jnp
        from jax.scipy.special import betaln

        count, shape = y[..., 0], self.spread(jnp, scores, parameters) ** -2
        constant = -betaln(count + 1, shape) - jnp.log(count + shape)
        return self.of_first_score(y, parameters)(scores[0]) + constant

    def of_first_score(self, y: Any, parameters: Any) -> Callable[[Any], Any]:
        """The part of the log density that depends on the rate, which is far the cheaper."""
        import jax.numpy as jnp

        count, shape = y[..., 0], self.spread(jnp, None, parameters) ** -2

        def log_density(score: Any) -> Any:
            logit = score + (y[..., 1] - jnp.log(shape))
            shared = jnp.log1p(jnp.exp(-jnp.abs(logit)))
            return jnp.where(logit > 0, -shape, count) * logit - (count + shape) * shared

        return log_density

    def log_constant(self, y: Floats) -> Floats:
        """Nothing."""
        return np.zeros(len(y))

    def _numpyro(self, scores: Any, parameters: Any) -> Any:
        import jax.numpy as jnp
        import numpyro.distributions as dist

        return dist.NegativeBinomial2(
            jnp.exp(scores[0]), self.spread(jnp, scores, parameters) ** -2
        )

    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> NDArray[Any]:
        shape = self.spread(np, scores, parameters) ** -2
        return super()._draw(generator, generator.gamma(shape, mean / shape), scores, parameters)
