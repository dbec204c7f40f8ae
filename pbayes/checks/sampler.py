"""Checks for the priors and likelihoods of `BayesianPatchClassifier`."""

from dataclasses import fields
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from pbayes.checks.failures import refusals_as_failures, require, require_close
from pbayes.sampler.likelihood import conditional, log_probabilities
from pbayes.sampler.settings import as_likelihood, as_list_prior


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
    """
    likelihood, n_scores, n_parameters = as_likelihood(likelihood, n_classes)
    generator: Any = np.random.default_rng(0)
    rows = (2, 3, 4)
    scores = generator.normal(0, 2, (n_scores, *rows)).astype(np.float32)
    parameters = generator.normal(size=n_parameters).astype(np.float32)
    y = generator.integers(n_classes, size=rows, dtype=np.int32)

    found = jax.jit(likelihood.log_density)(scores, y, parameters)
    require(found.shape == rows, "log_density must give a number for each row, in their shape.")
    alone = likelihood.log_density(scores[:, 0, 0, :1], y[0, 0, :1], parameters)
    require_close(alone, found[0, 0, 0], 1e-4, "A row's density must not depend on other rows.")
    total = np.exp(log_probabilities(likelihood, scores, parameters, n_classes)).sum(axis=-1)
    require_close(total, 1, 1e-4, "The probabilities of the classes must add up to 1.")

    for index in range(n_scores):
        of_one = conditional(likelihood, jnp.asarray(scores), y, parameters, jnp.asarray(index))
        step = 0.01 * (np.arange(n_scores) == index).reshape(-1, 1, 1, 1)
        above, below = (likelihood.log_density(scores + s, y, parameters) for s in (step, -step))
        require_close(
            _slope(of_one, scores[index]),
            (above - below) / 0.02,
            0.01,
            "JAX's derivative of log_density, or of conditional, is not that of its values.",
        )

    def at_scale(factor: Any) -> Any:
        return likelihood.log_density(factor * scores, y, parameters)

    far = np.float32(50)
    derivatives = _slope(at_scale, far), _slope(lambda factor: _slope(at_scale, factor), far)
    require(
        np.isfinite([at_scale(far), *derivatives]),
        "log_density and two derivatives must be finite at scores near 200. Work in log space.",
    )


def _slope(function: Any, at: Any) -> Any:
    return jax.jvp(function, (at,), (jnp.ones_like(at),))[1]
