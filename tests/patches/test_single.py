import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import betaln, expit, log_expit, logit

from pbayes import InputError, patches
from tests.oracles import CASES, grid_posterior

each_case = pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
Q, IS_CLASS = np.array([0.9, 0.6, 0.3, 0.05, 0.5]), np.array([1, 0, 1, 1, 1])


def solve(case):
    return patches.posterior(case["q"], case["is_class"], case["weight"], case["prior"])


@each_case
def test_matches_thirty_digit_integrals(case):
    post = solve(case)
    assert post.mean_alpha == pytest.approx(case["posterior_mean_alpha"], abs=1e-10)
    assert post.log_bayes_factor == pytest.approx(case["log_bayes_factor"], abs=1e-10)
    assert post.projected_alpha == pytest.approx(case["projected_alpha"], abs=1e-10)
    assert post.projected_theta == pytest.approx(case["projected_theta"], abs=1e-9)
    np.testing.assert_allclose(post.bma, case["bma"], rtol=1e-10)
    assert post.bma.dtype == np.float64


@each_case
def test_optax_finds_the_same_projection(case):
    found = patches.project(case["q"], case["bma"], case["weight"])
    assert found.converged
    assert found.theta == pytest.approx(case["projected_theta"], abs=1e-6)


@pytest.mark.parametrize(
    ("hits", "misses", "prior"),
    [(3, 1, (1, 1)), (40, 2, (2, 5)), (0, 7, (0.5, 0.5)), (0, 3, (0.05, 0.05)), (7e5, 3e5, (1, 1))],
)
def test_from_even_odds_the_posterior_is_a_beta(hits, misses, prior):
    a, b = hits + prior[0], misses + prior[1]
    post = patches.posterior([0.5, 0.5], [1, 0], [hits, misses], prior, interval_mass=0.8)
    assert post.mean_alpha == pytest.approx(a / (a + b), rel=1e-8)
    assert post.mode_theta == pytest.approx(np.log(a / b), abs=1e-8)
    assert post.mode_alpha == pytest.approx(max(a - 1, 0) / (a + b - 2), abs=1e-8)
    evidence = betaln(a, b) - betaln(*prior) + (hits + misses) * np.log(2)
    assert post.log_bayes_factor == pytest.approx(evidence, abs=1e-7)
    np.testing.assert_allclose(stats.beta(a, b).cdf(post.alpha_interval), [0.1, 0.9], atol=1e-5)


def test_a_long_tail_in_which_the_average_is_decided():
    theta = np.linspace(-120, 120, 4001)
    mass, _ = grid_posterior(
        np.array([-8.24]),
        [False],
        np.array([0.13]),
        lambda t: (log_expit(t) + log_expit(-t)) / 2,
        theta,
    )
    post = patches.posterior([-8.24], [False], [0.13], (0.5, 0.5), logits=True)
    assert post.bma[0] == pytest.approx(mass @ expit(theta - 8.24), rel=1e-8)


def test_modes_maximise_their_densities():
    post = patches.posterior(Q, IS_CLASS, prior=(2, 3))
    theta = np.linspace(-4, 4, 400_001)
    mass, _ = grid_posterior(
        logit(Q), IS_CLASS, np.ones(5), lambda t: 2 * log_expit(t) + 3 * log_expit(-t), theta
    )
    assert post.mode_theta == pytest.approx(theta[mass.argmax()], abs=1e-4)
    in_alpha = mass / (expit(theta) * expit(-theta))
    assert post.mode_alpha_theta == pytest.approx(theta[in_alpha.argmax()], abs=1e-4)


def test_logits_reach_where_probabilities_round_to_one():
    def integral(power):
        def integrand(t):
            miss = 1 / (1 + mpmath.exp(60 + t))
            return (
                (1 - miss) ** 10 * miss**power / (2 + 2 * mpmath.cosh(t)) * mpmath.e ** (60 * power)
            )

        return mpmath.quad(integrand, np.arange(-80, 41, 4).tolist())

    post = patches.posterior([60.0], [1], [10], logits=True)
    assert post.projected_theta == pytest.approx(-float(mpmath.log(integral(1) / integral(0))))


class Logistic:
    def log_density(self, theta):
        return jax.scipy.stats.logistic.logpdf(theta, 1.0, 0.5)


@pytest.mark.parametrize(
    ("prior", "log_density"),
    [
        (patches.NormalPrior(0.7), stats.norm(0, 0.7).logpdf),
        (dist.StudentT(4.0), stats.t(4).logpdf),
        (dist.Kumaraswamy(2.0, 1.0), lambda t: np.log(2) + 2 * log_expit(t) + log_expit(-t)),
        (Logistic(), stats.logistic(1, 0.5).logpdf),
    ],
)
def test_other_priors(prior, log_density):
    theta = np.linspace(-60, 60, 12_001)
    mass, evidence = grid_posterior(logit(Q), IS_CLASS, np.ones(5), log_density, theta)
    post = patches.posterior(Q, IS_CLASS, prior=prior)
    np.testing.assert_allclose(post.bma, mass @ expit(logit(Q) + theta[:, None]), atol=1e-6)
    assert post.log_bayes_factor == pytest.approx(evidence, abs=1e-6)


def test_under_jit_and_vmap_it_follows_the_callers_float32():
    def column(name, fill):
        return np.array([case[name] + [fill] * (5 - len(case[name])) for case in CASES])

    def one(q, is_class, weight, prior):
        return patches.posterior(q, is_class, weight, (prior[0], prior[1]))

    priors = np.array([case["prior"] for case in CASES])
    post = jax.jit(jax.vmap(one))(
        column("q", 0.5), column("is_class", 0), column("weight", 0), priors
    )
    assert post.bma.dtype == jnp.float32
    expected = [case["projected_theta"] for case in CASES]
    np.testing.assert_allclose(post.projected_theta, expected, atol=1e-3)


def test_gradients_match_finite_differences():
    def summary(x):
        post = patches.posterior(x[:5], IS_CLASS, x[5:10], (x[10], x[11]))
        parts = (post.log_bayes_factor, post.projected_theta, post.bma[1], post.mode_theta)
        return sum(parts) + post.alpha_interval[0]

    x = np.concatenate([Q, [1, 2, 0.5, 3, 1], [1.5, 2]])
    with jax.enable_x64(True):
        gradient = np.asarray(jax.jit(jax.grad(summary))(x))
    differences = [(summary(x + step) - summary(x - step)) / 2e-6 for step in 1e-6 * np.eye(12)]
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-4)


def test_many_rows_equal_their_merged_weights():
    q, is_class = np.repeat([0.2, 0.7], 50_000), np.arange(100_000) % 4 == 0
    post = patches.posterior(q, is_class)
    merged = patches.posterior([0.2, 0.2, 0.7, 0.7], [1, 0, 1, 0], [12_500, 37_500] * 2)
    assert post.projected_theta == pytest.approx(merged.projected_theta, abs=1e-9)
    np.testing.assert_allclose(post.bma[[0, -1]], merged.bma[[0, -1]], atol=1e-9)


def test_rows_that_say_nothing_leave_the_prior():
    for post in (
        patches.posterior([], [], prior=(2, 6)),
        patches.posterior([0.0, 1.0], [0, 1], prior=(2, 6)),
    ):
        assert post.mean_alpha == pytest.approx(0.25)
        assert post.log_bayes_factor == pytest.approx(0, abs=1e-9)
        assert np.isfinite(post.projected_theta)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": [0.5, 1.5]}, "logits=True"),
        ({"q": [0.5, np.nan]}, "probabilities"),
        ({"q": [0.0, 0.5]}, "no patch can change a zero"),
        ({"is_class": [1]}, "shapes"),
        ({"is_class": [2, 0]}, "true or false"),
        ({"weight": [1, -1]}, "not negative"),
        ({"prior": (0, 1)}, "positive"),
        ({"prior": dist.Gamma(1.0)}, "not a prior"),
        ({"interval_mass": 90}, "between 0 and 1"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        patches.posterior(**({"q": [0.5, 0.5], "is_class": [1, 0]} | change))
