"""Checks for the priors and likelihoods of `BayesianPatchClassifier`."""

from dataclasses import fields
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from pbayes.checks.failures import refusals_as_failures, require, require_close
from pbayes.outcomes.likelihood_checks import as_likelihood
from pbayes.sampler.settings import as_list_prior


@refusals_as_failures()
def check_list_prior(prior: Any) -> None:
    """Check a `pbayes.sampler.ListPrior`, or a distribution of θ that stands for one.

    The sampler both draws from its distributions and evaluates them, so the two must agree.
    """
    prior = as_list_prior(prior)
    for field in fields(prior):
        if isinstance(part := getattr(prior, field.name), Distribution):
            draws = np.sort(part.sample(jax.random.key(0), (20_000,)))
            # Between two deciles of the draws, the density must hold a tenth of the mass.
            deciles = draws[2000::2000]
            points = np.linspace(deciles[:-1], deciles[1:], 200)
            mass = np.trapezoid(np.exp(part.log_prob(points)), points, axis=0)
            require_close(mass, 0.1, 0.012, f"The draws of {field.name} do not follow its density.")
    slope = jax.vmap(jax.grad(prior.theta.log_prob))(jnp.linspace(-20, 20, 40))
    require(np.isfinite(slope), "The log density of theta must have a finite derivative.")


@refusals_as_failures()
def check_likelihood(likelihood: Any, n_classes: int = 3) -> None:
    """Check a `pbayes.sampler.Likelihood` for so many classes.

    It must treat each row alone, give probabilities that add up to 1, stay finite at the scores
    that separable tables reach, and have true derivatives. Any ``conditional`` must agree with it.
    A fit runs this check too.
    """
    as_likelihood(likelihood, n_classes)
