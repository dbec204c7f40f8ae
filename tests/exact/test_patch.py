import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import logit

from pbayes import InputError, exact, patches
from pbayes._arviz import arviz
from tests.oracles import CASES

UNIFORM = [case for case in CASES if case["prior"] == [1, 1]]


def sample(cases, **settings):
    columns = ([case[name] for case in cases] for name in ("q", "is_class", "weight"))
    return exact.sample_patches(*columns, **settings)


@pytest.mark.parametrize(
    ("prior", "site", "log_prior"),
    [
        ((2, 5), {"alpha": 0.3}, stats.beta(2, 5).logpdf(0.3)),
        (dist.Uniform(0.0, 1.0), {"alpha": 0.3}, 0.0),
        (dist.Laplace(0.0, 2.0), {"theta": logit(0.3)}, stats.laplace(0, 2).logpdf(logit(0.3))),
        (patches.NormalPrior(2.0), {"theta": logit(0.3)}, stats.norm(0, 2).logpdf(logit(0.3))),
    ],
)
def test_the_model_is_equations_1_and_2(prior, site, log_prior):
    q, is_class, weight = np.array([0.1, 0.4, 0.8]), np.array([0, 1, 1]), np.array([6, 2.5, 0])
    patched = 0.3 * q / (0.3 * q + 0.7 * (1 - q))
    expected = log_prior + weight @ np.log(np.where(is_class, patched, 1 - patched))
    with jax.enable_x64(True):
        found, trace = log_density(exact.patch_model, (q, is_class, weight, prior), {}, site)
        assert float(found) == pytest.approx(expected, abs=1e-9)
        assert float(trace["alpha"]["value"]) == pytest.approx(0.3)


def test_nuts_agrees_with_quadrature_and_compiles_once_for_a_size(compilations):
    draws = sample(UNIFORM)
    trace = draws.to_arviz()
    assert trace.posterior["alpha"].dims == ("chain", "draw", "patch")
    error = arviz().mcse(trace, method="mean")
    posteriors = [patches.posterior(c["q"], c["is_class"], c["weight"]) for c in UNIFORM]
    for name, means in {
        "alpha": [case["posterior_mean_alpha"] for case in UNIFORM],
        "theta": [post.mass @ post.theta for post in posteriors],
    }.items():
        distance = np.abs(getattr(draws, name).mean(axis=(0, 1)) - means)
        assert (distance < 4 * np.asarray(error[name])).all()
    assert np.asarray(error["theta"]).max() < 0.1
    assert np.asarray(arviz().rhat(trace)["theta"]).max() < 1.03

    other = sample(UNIFORM[:2], prior=(30, 1), random_state=1)
    assert other.alpha[..., 0].mean() == pytest.approx(33 / 35, abs=0.01)
    assert compilations.count("jit(_sample)") <= 1


def test_bad_input():
    with pytest.raises(InputError, match="every patch"):
        exact.sample_patches([[0.5]], [])
    with pytest.raises(InputError, match="at least 1"):
        exact.sample_patches([[0.5]], [[1]], n_draws=0)


@pytest.mark.parametrize("prior", [(2, 5), patches.NormalPrior(2.0), dist.Laplace(1.0, 0.5)])
def test_the_model_runs_forwards(prior):
    q = np.array([0.1, 0.6])
    draws = Predictive(exact.patch_model, num_samples=4000)(jax.random.key(0), q, prior=prior)
    expected = patches.posterior(q, [0, 0], [0, 0], prior).bma  # the average over the prior
    np.testing.assert_allclose(draws["y"].mean(axis=0), expected, atol=0.03)


def test_each_sampled_patch_may_have_its_own_prior():
    draws = exact.sample_patches([[0.5]] * 2, [[1]] * 2, prior=(np.array([1.0, 20]), 2.0))
    np.testing.assert_allclose(draws.alpha.mean(axis=(0, 1)), [2 / 4, 21 / 23], atol=0.03)
