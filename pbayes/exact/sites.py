"""The statements that the patch models are made of: the prior, and the weighted rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from pbayes.errors import InputError, counted
from pbayes.exact.priors import Quantiles, ThetaDistribution
from pbayes.patches._fast.logarithms import log_sigmoids
from pbayes.patches.priors import BetaPrior, DistributionPrior, Prior, as_prior


class Bernoulli(dist.BernoulliLogits):
    """NumPyro's distribution, with logarithms that are several times quicker on a CPU."""

    def log_prob(self, value: Array) -> Array:
        """Return the log probability of each outcome."""
        return log_sigmoids(jnp.where(value, self.logits, -self.logits))[0]


def sample_theta(prior: Prior) -> Array:
    """Return θ. Of the sites ``alpha`` and ``theta``, one is drawn and the other follows."""
    if isinstance(prior, Quantiles):  # see `through_quantiles`
        theta = prior.theta_at(numpyro.sample("normal_score", dist.Normal()))
        numpyro.deterministic("alpha", jax.nn.sigmoid(theta))
        return numpyro.deterministic("theta", theta)
    if isinstance(prior, BetaPrior):
        prior = DistributionPrior(dist.Beta(prior.a, prior.b), on_alpha=True)
    if not isinstance(prior, DistributionPrior):
        prior = DistributionPrior(ThetaDistribution(prior), on_alpha=False)
    if prior.on_alpha:
        alpha = numpyro.sample("alpha", prior.distribution)
        return numpyro.deterministic("theta", jax.scipy.special.logit(alpha))
    theta = numpyro.sample("theta", prior.distribution)
    numpyro.deterministic("alpha", jax.nn.sigmoid(theta))
    return theta


def is_hierarchical(prior: Any) -> bool:
    """Whether a prior is a function that makes NumPyro statements of its own."""
    return callable(prior) and not isinstance(prior, dist.Distribution | Prior | type)


def sample_thetas(prior: Any, n_patches: int) -> Array:
    """Return θ from `sample_theta` in the plate ``patches``, after a hierarchy's own sites."""
    if is_hierarchical(prior):
        prior = prior(n_patches)
        if isinstance(prior, jax.Array | np.ndarray):
            if prior.shape != (n_patches,):
                raise InputError(
                    f"The prior returned an array of shape {prior.shape}, where a θ for each of "
                    f"{counted(n_patches, 'patch')} is needed."
                )
            numpyro.deterministic("alpha", jax.nn.sigmoid(prior))
            return numpyro.deterministic("theta", prior)
    with numpyro.plate("patches", n_patches):
        return sample_theta(as_prior(prior, n_patches))


def observe(distribution: Any, outcomes: Any, weight: Any) -> None:
    """The site ``y``, which is observed, or with no outcomes simulated.

    Each row counts as often as its weight says.
    """
    n_rows = distribution.batch_shape[-1] if outcomes is None else len(outcomes)
    weight = jnp.ones(n_rows) if weight is None else jnp.asarray(weight)
    with (
        numpyro.plate("rows", n_rows),
        numpyro.handlers.mask(mask=weight > 0),
        numpyro.handlers.scale(scale=jnp.where(weight > 0, weight, 1)),
    ):
        observed = None if outcomes is None else jnp.asarray(outcomes)
        numpyro.sample("y", distribution, obs=observed)
