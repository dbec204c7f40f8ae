"""The statements that the patch models are made of: the prior, and the weighted rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from pbayes.patches._fast.logarithms import log_sigmoids
from pbayes.patches.priors import BetaPrior, DistributionPrior, as_prior


class Bernoulli(dist.BernoulliLogits):
    """NumPyro's distribution, with logarithms that are several times quicker on a CPU."""

    def log_prob(self, value: Array) -> Array:
        """The log probability of each outcome."""
        return log_sigmoids(jnp.where(value, self.logits, -self.logits))[0]


def sample_theta(prior: Any) -> Array:
    """Sites ``alpha`` and ``theta``: one is drawn from the prior, and the other follows."""
    prior = as_prior(prior)
    if isinstance(prior, BetaPrior):
        prior = DistributionPrior(dist.Beta(prior.a, prior.b), on_alpha=True)
    if isinstance(prior, DistributionPrior) and prior.on_alpha:
        alpha = numpyro.sample("alpha", prior.distribution)
        return numpyro.deterministic("theta", jax.scipy.special.logit(alpha))
    if isinstance(prior, DistributionPrior):
        theta = numpyro.sample("theta", prior.distribution)
    else:
        theta = numpyro.sample("theta", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.factor("prior", prior.log_density(theta))
    numpyro.deterministic("alpha", jax.nn.sigmoid(theta))
    return theta


def observe(distribution: Any, outcomes: Any, weight: Any) -> None:
    """The observed site ``y``, in which each row counts as often as its weight says."""
    weight = jnp.ones(len(outcomes)) if weight is None else jnp.asarray(weight)
    with (
        numpyro.plate("rows", len(outcomes)),
        numpyro.handlers.mask(mask=weight > 0),
        numpyro.handlers.scale(scale=jnp.where(weight > 0, weight, 1)),
    ):
        numpyro.sample("y", distribution, obs=jnp.asarray(outcomes, int))
