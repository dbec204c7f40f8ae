"""The skewed t of `pbayes.outcomes.student_t`, as a NumPyro distribution."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array

from pbayes.outcomes.student_t import mean_of_noise


class SkewedT(dist.Distribution):
    """A t whose upper side is widened by ``skew``, and whose lower side is narrowed by it."""

    arg_constraints: ClassVar = {
        "loc": dist.constraints.real,
        "scale": dist.constraints.positive,
        "freedom": dist.constraints.greater_than(1),
        "skew": dist.constraints.positive,
    }
    support = dist.constraints.real

    def __init__(self, loc: Array, scale: Array, freedom: Array, skew: Array) -> None:
        self.loc, self.scale, self.freedom, self.skew = loc, scale, freedom, skew
        super().__init__(jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(scale)))

    @property
    def mean(self) -> Array:
        """It is ``loc``."""
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def _mode(self) -> Array:
        return self.loc - self.scale * mean_of_noise(jnp, gammaln, self.freedom, self.skew)

    def log_prob(self, value: Array) -> Array:
        """The log density."""
        noise = (value - self._mode) / self.scale
        size = jnp.where(noise > 0, noise / self.skew, noise * self.skew)
        of_size = dist.StudentT(self.freedom, validate_args=False).log_prob(size)
        return of_size - jnp.log(self.scale * (self.skew + 1 / self.skew) / 2)

    def sample(self, key: Array, sample_shape: tuple[Any, ...] = ()) -> Array:
        """Draws."""
        shape, (first, second) = sample_shape + self.batch_shape, jax.random.split(key)
        size = jnp.abs(jax.random.t(first, self.freedom, shape))
        is_above = jax.random.bernoulli(second, self.skew**2 / (1 + self.skew**2), shape)
        return self._mode + self.scale * jnp.where(is_above, size * self.skew, -size / self.skew)
