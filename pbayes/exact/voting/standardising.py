"""Coordinates in which a Dirichlet site has about the same shape, whatever its concentration.

A learned strength makes a funnel: as it grows, thousands of entries have to shrink together. And
as it falls, entries reach 1e-50, which the usual stick-breaking cannot represent.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array
from numpyro.infer.reparam import Reparam

_SMALLEST_ENTRY = 1e-100


class StandardisedDirichlet(Reparam):
    """Draw a Dirichlet(α) site as softmax(g), with each g a function of its own noise ε.

    Given counts n, the site would be a normalised vector of Gamma(a) variables, with a = α + n.
    A Gamma(a) is a Gamma(a + 1) times U^(1/a), so its logarithm is roughly

        g = log(a + 1) + ε / √(a + 1) + log σ(2ε) / a

    for a standard normal ε. The density of ε is corrected exactly, so poor counts slow the sampler
    and change nothing else. The total of exp(g), which softmax discards, is given a Gamma(Σa).

    Parameters
    ----------
    counts
        About how many observations of each entry the data holds.
    """

    def __init__(self, counts: Any) -> None:
        self.counts = counts

    def __call__(self, name: str, fn: Any, obs: None) -> tuple[None, Array]:
        """Sample ``NAME_noise`` in place of the site, and return the site's value."""
        dirichlet, _, _ = self._unwrap(fn)
        alpha = jnp.broadcast_to(dirichlet.concentration, fn.shape())
        flat = dist.Normal().expand(fn.shape()).to_event(fn.event_dim).mask(False)
        noise = numpyro.sample(f"{name}_noise", flat)

        shape = alpha + self.counts
        width = jax.lax.rsqrt(shape + 1)
        logs = jnp.log1p(shape) + width * noise + jax.nn.log_sigmoid(2 * noise) / shape
        slopes = width + 2 * jax.nn.sigmoid(-2 * noise) / shape
        log_total = jax.nn.logsumexp(logs, axis=-1)
        log_value = logs - log_total[..., None]

        of_value = gammaln(alpha.sum(-1)) + (alpha * log_value - gammaln(alpha)).sum(-1)
        of_total = shape.sum(-1) * log_total - jnp.exp(log_total) - gammaln(shape.sum(-1))
        log_density = of_value + of_total + jnp.log(slopes).sum(-1)
        within_event = tuple(range(1 - fn.event_dim, 0))
        numpyro.factor(f"{name}_density", log_density.sum(within_event))
        return None, jnp.exp(log_value) + _SMALLEST_ENTRY
