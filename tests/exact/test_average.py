"""The joint average against importance sampling and calibration, and its approximations."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pandas as pd
import pytest
from numpyro.infer import Predictive
from numpyro.infer.autoguide import AutoNormal
from scipy import stats
from scipy.special import beta, expit, log_expit, logit, rel_entr, softmax
from sklearn.base import clone

from pbayes import InputError, PatchClassifier, PbayesWarning, exact, patches
from pbayes._arviz import arviz
from pbayes.tables import limits

pytestmark = pytest.mark.optimised

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.choice(list("pqr"), 24), "b": RNG.choice(list("uv"), 24)})
COVERS = pd.get_dummies(X).to_numpy(float)  # five patches
Y = (RNG.random(24) < expit(COVERS @ [2, 0, -1, 0.5, -0.5])).astype(int)
ESTIMATOR = PatchClassifier(order="given", classes=[0, 1])


def importance_sampled(theta):
    """The average on each row, from draws of the prior that are weighted by their likelihood."""
    score = theta @ COVERS.T
    return softmax(log_expit((2 * Y - 1) * score).sum(axis=1)) @ expit(score)


@pytest.fixture(scope="module")
def average():
    return exact.average(ESTIMATOR, X, Y)


@pytest.fixture(scope="module")
def oracle():
    return importance_sampled(logit(np.random.default_rng(1).random((400_000, 5))))


def test_the_average_equals_importance_sampling_from_the_prior(average, oracle):
    assert average.converged
    assert not hasattr(ESTIMATOR, "model_")
    np.testing.assert_allclose(average.predict_proba(X)[:, 1], oracle, atol=0.015)


def test_compare_gives_the_kl_and_noise_of_about_the_right_size(average, oracle):
    own, other = average.predict_proba(X), np.tile([0.3, 0.7], (len(X), 1))
    distance = average.compare(X, pd.DataFrame(other[:, ::-1], columns=["p_1", "p_0"]))
    assert distance.kl == pytest.approx(rel_entr(own, other).sum(axis=1).mean())
    assert distance.gap == pytest.approx(np.abs(own - other).max())
    from_the_truth = average.compare(X, oracle)
    assert from_the_truth.kl < 5 * from_the_truth.noise < 1e-3


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_the_average_is_calibrated_on_tables_simulated_from_its_model(average):
    """Simulation-based calibration: the truth's rank among the draws is uniform."""
    simulated = Predictive(average.model, num_samples=40)(jax.random.key(0), y=None)
    target = clone(ESTIMATOR).fit(X, Y).model_.patches.target[0]
    ranks = []
    for seed, (theta, y) in enumerate(zip(simulated["theta"], simulated["y"], strict=True)):
        draws = exact.average(ESTIMATOR, X, np.asarray(y), random_state=seed, max_draws=400)
        chance = draws.to_arviz(X[:1]).posterior["probability"].to_numpy()[..., 0, target]
        ranks.append(np.mean(chance < expit(COVERS[0] @ theta)))
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


def test_a_spent_budget_is_said_plainly(monkeypatch):
    monkeypatch.setattr("pbayes._convergence._OF_THE_WORST", 0.01)
    with pytest.warns(PbayesWarning, match="NOT CONVERGED.*may be off by.*max_draws"):
        assert not exact.average(ESTIMATOR, X, Y, max_draws=400).converged


def test_the_draws_open_in_arviz(average):
    data = average.to_arviz(X[:3])
    assert data.posterior["probability"].dims == ("chain", "draw", "row", "class")
    assert float(arviz().rhat(data)["theta"].max()) < 1.02


def horseshoe(n_patches):
    overall = numpyro.sample("overall", dist.HalfCauchy(0.5))
    with numpyro.plate("patches", n_patches):
        own = numpyro.sample("own", dist.HalfCauchy(1.0))
        return overall * own * numpyro.sample("standard", dist.Normal())


def draw_horseshoe(rng, shape):
    return (
        0.5
        * rng.standard_cauchy((shape[0], 1))
        * rng.standard_cauchy(shape)
        * rng.normal(size=shape)
    )


SCALES = np.array([0.1, 3, 1, 0.1, 2])
SPIKE = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.9, 0.1])), dist.Normal(0.0, np.array([0.01, 3.0]))
)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")  # a horseshoe makes some draws diverge
@pytest.mark.parametrize(
    ("prior", "draw"),
    [
        (patches.NormalPrior(SCALES), lambda rng, shape: rng.normal(0, SCALES, shape)),
        (SPIKE, lambda rng, shape: rng.normal(0, rng.choice([0.01, 3], shape, p=[0.9, 0.1]))),
        (horseshoe, draw_horseshoe),
    ],
    ids=["by patch", "spike and slab", "horseshoe"],
)
def test_other_priors_equal_importance_sampling(prior, draw):
    found = exact.average(ESTIMATOR, X, Y, prior=prior, max_draws=8000).predict_proba(X)[:, 1]
    expected = importance_sampled(draw(np.random.default_rng(2), (400_000, 5)))
    np.testing.assert_allclose(found, expected, atol=0.015)


def own_guide():
    centre = numpyro.param("centre", jnp.zeros(5))
    scale = numpyro.param("scale", jnp.ones(5), constraint=dist.constraints.positive)
    with numpyro.plate("patches", 5):
        numpyro.sample("theta", dist.Normal(centre, scale))


@pytest.mark.parametrize(
    ("method", "largest_kl"),
    [
        ("adf", 0.02),
        ("laplace", 3e-3),
        ("mean-field", 3e-3),
        ("full-rank", 5e-4),
        (own_guide, 3e-3),
    ],
)
def test_approximations_come_near(average, method, largest_kl):
    fitted = average.approximate(method)
    assert average.compare(X, fitted.predict_proba(X)).kl < largest_kl
    assert np.isfinite(fitted.pareto_k)
    assert fitted.seconds > 0


def test_the_importance_sample_equals_its_closed_form():
    """A guide that is the prior has the likelihood α³ (1 − α) for its weights."""
    average = exact.average(PatchClassifier(), [["k"]] * 4, [1, 1, 1, 0])

    def guide(distribution):
        return lambda: numpyro.sample("theta", distribution.expand([1]))

    prior = average.approximate(guide(dist.Logistic()), n_steps=1)
    share = beta(4, 2) ** 2 / beta(7, 3)  # (E w)² / E w²
    assert prior.importance_ess == pytest.approx(2000 * share, rel=0.04)
    assert prior.pareto_k < 0  # the weights are bounded
    assert f"{prior.importance_ess:,.0f} of 2,000" in repr(prior)
    hopeless = average.approximate(guide(dist.Normal(0, 1e5)), n_steps=1)
    assert (hopeless.pareto_k, round(hopeless.importance_ess)) == (np.inf, 1)


def test_an_approximation_opens_in_arviz_as_an_average_does(average):
    fitted = average.approximate("laplace")
    probability = fitted.to_arviz(X[:3]).posterior["probability"]
    np.testing.assert_allclose(probability.mean(["chain", "draw"]), fitted.predict_proba(X[:3]))
    assert fitted.predict_proba(X[:0]).shape == average.predict_proba(X[:0]).shape == (0, 2)


def test_laplace_and_filtering_against_closed_forms():
    """Three of four rows under Beta(1, 1): α ~ Beta(4, 2), whose θ has known moments."""
    average = exact.average(PatchClassifier(), [["k"]] * 4, [1, 1, 1, 0])
    laplace, filtered = (average.approximate(name).theta for name in ("laplace", "adf"))
    assert (laplace.mean(), laplace.var()) == pytest.approx((np.log(2), 3 / 4), rel=0.05)
    moments = (1 / 2 + 1 / 3, np.pi**2 / 3 - 2 - 1 / 4 - 1 / 9)
    assert (filtered.mean(), filtered.var()) == pytest.approx(moments, rel=0.05)


def test_an_autoguide_with_the_users_optimizer(average):
    fitted = average.approximate(AutoNormal, n_steps=300, optimizer=optax.adam(0.05))
    assert len(fitted.losses) == 300
    assert average.compare(X, fitted.predict_proba(X)).kl < 0.01


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("laplce", "Did you mean 'laplace'"),
        (3, "NumPyro guide"),
        (lambda: numpyro.sample("beta", dist.Normal()), "lacks 'theta'; it samples 'beta'"),
        (lambda: numpyro.sample("theta", dist.Normal(jnp.zeros(3))), r"has shape \(3,\).*\(5,\)"),
        (lambda: numpyro.sample("theta", SPIKE.expand([5])), "not reparameterised.*'theta'"),
        (lambda data: None, "takes no arguments"),
    ],
)
def test_a_method_that_does_not_fit_the_model_is_refused(average, method, message):
    with pytest.raises(InputError, match=message):
        average.approximate(method)


@pytest.mark.parametrize(
    ("proba", "message"),
    [(np.full((3, 2), 0.5), "24 rows"), (np.full((24, 2), 0.7), "add up to 1"), ("x", "only")],
)
def test_bad_probabilities_are_refused(average, proba, message):
    with pytest.raises(InputError, match=message):
        average.compare(X, proba)


def test_problems_past_the_limits_are_refused(average, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_UNKNOWNS", 4)
    with pytest.raises(InputError, match=r"covariance of 5 unknowns.*'mean-field'"):
        average.approximate("full-rank")
    monkeypatch.setattr(limits, "MAX_JOINT_PATCHES", 4)
    with pytest.raises(InputError, match="5 patches, and the limit is 4"):
        exact.average(ESTIMATOR, X, Y)
    with pytest.raises(InputError, match="not str"):
        exact.average("PL1", X, Y)
