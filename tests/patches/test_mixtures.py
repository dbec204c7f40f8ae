"""Priors with a spike, against a plain sum over a fine grid."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.stats import norm
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

import pbayes
from pbayes import InputError, PatchClassifier, patches
from tests.oracles import grid_posterior

SPIKE_AND_SLAB = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.9, 0.1])), dist.Normal(0.0, np.array([0.01, 3.0]))
)
THETA = np.linspace(-25, 25, 50_001)
LOGIT, IS_CLASS = np.array([-1.0, 0.5, 0.0]), np.array([1, 1, 0])


def log_prior(theta):
    return np.log(0.9 * stats.norm.pdf(theta, 0, 0.01) + 0.1 * stats.norm.pdf(theta, 0, 3))


@pytest.mark.parametrize("weight", [[1, 1, 1], [3, 3, 0], [6, 5, 1], [40, 30, 10]])
def test_both_integrators_get_a_spike_and_slab_right(weight):
    weight = np.array(weight, float)
    mass, log_bayes_factor = grid_posterior(LOGIT, IS_CLASS, weight, log_prior, THETA)
    average = mass @ expit(LOGIT + THETA[:, None])
    projected = brentq(lambda theta: weight @ (expit(LOGIT + theta) - average), -9, 9)
    interval = np.interp([0.05, 0.95], np.cumsum(mass), THETA)

    found = patches.posterior(LOGIT, IS_CLASS, weight, SPIKE_AND_SLAB, logits=True)
    np.testing.assert_allclose(found.bma, average, atol=1e-6)
    assert found.projected_theta == pytest.approx(projected, abs=1e-5)
    assert found.log_bayes_factor == pytest.approx(log_bayes_factor, abs=1e-6)
    assert found.mode_theta == pytest.approx(THETA[mass.argmax()], abs=1e-3)
    assert found.mass @ found.theta == pytest.approx(mass @ THETA, abs=1e-6)
    np.testing.assert_allclose(found.theta_interval, interval, atol=0.02 * np.ptp(interval))

    model = PatchClassifier(prior=SPIKE_AND_SLAB, classes=[0, 1])
    fitted = model.fit([["k"]] * 3, IS_CLASS, weight, expit(LOGIT)).model_.patches
    sign = 1 if fitted.target[0] else -1
    assert sign * fitted.theta[0] == pytest.approx(projected, abs=2e-4)
    assert fitted.log_bayes_factor[0] == pytest.approx(log_bayes_factor, abs=2e-4)
    ends = np.sort(sign * np.append(fitted.lower, fitted.upper))
    np.testing.assert_allclose(ends, interval, atol=0.05 * np.ptp(interval))


def test_the_weight_of_the_spike_has_a_gradient():
    def average(share):
        parts = [dist.Normal(0.0, 0.01), dist.Normal(0.0, 3.0)]
        prior = dist.MixtureGeneral(dist.Categorical(jnp.stack([share, 1 - share])), parts)
        return patches.posterior([0.5], [1], [5.0], prior).bma[0]

    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(average))
        secant = (both(0.901)[0] - both(0.899)[0]) / 0.002
        assert float(both(0.9)[1]) == pytest.approx(float(secant), rel=1e-3)


@pytest.mark.optimised
def test_validate_passes_a_correct_fit_under_a_spike_and_slab():
    X, y = {"x": ["a"] * 6 + ["b"] * 6}, [1] * 6 + [0, 1] * 3
    result = pbayes.validate(PatchClassifier(prior=SPIKE_AND_SLAB), X, y)
    assert result.passed, result.verdict
    assert result.patches["gap"].max() < 1e-3


class HiddenSpike:
    def log_density(self, theta):
        spike, slab = norm.logpdf(theta, 0, 0.01), norm.logpdf(theta, 0, 3)
        return jnp.logaddexp(np.log(0.9) + spike, np.log(0.1) + slab)


def test_a_spike_in_a_bare_density_is_refused_by_name():
    prior = HiddenSpike()
    with pytest.raises(InputError, match=r"spike-and-slab.*numpyro\.distributions\.Mixture"):
        patches.posterior([0.5], [1], prior=prior)
    with pytest.raises(InputError, match="spike-and-slab"):
        PatchClassifier(prior=prior).fit([["a"], ["b"]], [0, 1])
