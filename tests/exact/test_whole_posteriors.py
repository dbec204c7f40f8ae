"""Draws from outside against the exact average: their density, noise, coverage and intervals."""

import pickle
import re
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer.autoguide import AutoDelta
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit, log_softmax, logit, softmax

import pbayes
from pbayes import InputError, PatchClassifier, exact
from pbayes.exact.posterior import joint_posterior
from tests.estimators.test_bayesian import elpd
from tests.exact.test_average import ESTIMATOR, X, Y, horseshoe

pytestmark = pytest.mark.optimised

#: Under Beta(1, 1), the one patch on these rows has the posterior α ~ Beta(4, 2).
ONE_ROW, POSTERIOR = [["k"]], stats.beta(4, 2)


@pytest.fixture(scope="module")
def average():
    return exact.average(ESTIMATOR, X, Y)


@pytest.fixture(scope="module")
def of_beta():
    return exact.average(PatchClassifier(), ONE_ROW * 2, [1, 0], sample_weight=[3, 1])


def as_draws(alpha):
    return np.stack([1 - alpha, alpha], axis=-1)[..., None, :]


def quantiles_of(distribution, n=4000):
    return np.random.default_rng(0).permutation(distribution.ppf((np.arange(n) + 0.5) / n))


def test_log_density_and_proba_given_equal_a_plain_loop():
    """Three classes, weights, a base, a gap, and another prior for the pairs."""
    rng = np.random.default_rng(1)
    rows = X.assign(b=X["b"].mask(X.index == 3))
    y, weight, base = np.arange(24) % 3, rng.integers(0, 3, 24) * 1.5, rng.dirichlet([2] * 3, 24)
    estimator = PatchClassifier(2, prior=(2, 3), pair_prior=dist.Normal(0, 0.5))
    posterior = joint_posterior(estimator, rows, y, weight, base)
    model, theta = posterior.sequential, rng.normal(size=posterior.n_patches)

    scores, log_prior = np.log(base), 0
    for value, number, target in zip(theta, model.patches.condition, posterior.target, strict=True):
        parts = getattr(model.conditions[number], "parts", [model.conditions[number]])
        cells = [
            rows[p.column] == p.value if hasattr(p, "value") else rows[p.column].isna()
            for p in parts
        ]
        scores[np.all(cells, axis=0), target] += value
        of_single = stats.beta(2, 3).logpdf(expit(value)) + np.log(expit(value) * expit(-value))
        log_prior += of_single if len(parts) == 1 else stats.norm(0, 0.5).logpdf(value)
    log_likelihood = weight @ log_softmax(scores, axis=1)[np.arange(24), y]

    assert posterior.log_density(theta) == pytest.approx(log_prior + log_likelihood, rel=1e-12)
    assert posterior.log_prior(theta).sum() == pytest.approx(log_prior)
    np.testing.assert_allclose(posterior.proba_given(theta, rows, base), softmax(scores, axis=1))
    merged = posterior.start + posterior.covers @ (theta[:, None] * np.eye(3)[posterior.target])
    of_labels = log_softmax(merged, axis=1)[np.arange(len(merged)), posterior.labels]
    assert posterior.weight @ of_labels == pytest.approx(log_likelihood)


def test_log_density_is_a_plain_function_even_inside_a_numpyro_model(of_beta):
    theta = np.array([[-1.0], [2.0]])
    slopes = jax.jit(jax.vmap(jax.grad(of_beta.log_density)))(theta)
    np.testing.assert_allclose(slopes, 4 - 6 * expit(theta), rtol=1e-5)
    with numpyro.handlers.trace() as sites:
        numpyro.factor("mine", of_beta.log_density([0]))
    assert list(sites) == ["mine"]


@pytest.mark.parametrize("other", [POSTERIOR, stats.beta(16, 8), stats.beta(1, 1)])
def test_coverage_and_width_equal_their_closed_forms(of_beta, other):
    found = of_beta.compare(ONE_ROW, as_draws(quantiles_of(other)))
    ends = np.array(other.interval(0.9))
    assert found.coverage == pytest.approx(np.ptp(POSTERIOR.cdf(ends)), abs=0.025)
    assert found.coverage_error == pytest.approx(abs(found.coverage - 0.9), abs=1e-3)
    assert found.width_ratio == pytest.approx(np.ptp(ends) / np.ptp(POSTERIOR.interval(0.9)), 0.05)
    assert f"hold {found.coverage:.1%}" in str(found)


def test_intervals_equal_their_closed_forms(of_beta):
    lower, upper = of_beta.predict_interval(ONE_ROW, mass=0.5)
    assert (lower[0, 1], upper[0, 1]) == pytest.approx(POSTERIOR.interval(0.5), abs=0.02)
    lower, upper = of_beta.approximate("laplace").predict_interval(ONE_ROW)
    expected = expit(stats.norm(np.log(2), 0.75**0.5).interval(0.9))
    assert (lower[0, 1], upper[0, 1]) == pytest.approx(expected, abs=0.02)
    assert of_beta.predict_interval(np.empty((0, 1), str))[0].shape == (0, 2)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_the_noise_of_draws_is_the_kl_that_such_draws_have(of_beta, correlation):
    """Each row has an exact sampler of its own, which is as slow as an AR(1) process."""
    shocks = np.random.default_rng(0).normal(size=(2200, 400))
    normal = lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], shocks, axis=0)[200:]
    alpha = np.interp(stats.norm.cdf(normal), (grid := np.linspace(0, 1, 999)), POSTERIOR.ppf(grid))
    draws = as_draws(alpha)[:, :, 0]
    actual = stats.entropy([1 / 3, 2 / 3], draws.mean(axis=0), axis=1).mean()
    found = of_beta.compare(ONE_ROW * 400, draws)
    assert found.draws_noise == pytest.approx(actual, rel=0.2)
    of_means = of_beta.compare(ONE_ROW * 400, draws.mean(axis=0))
    assert (found.kl, found.noise) == pytest.approx(
        (of_means.kl, of_means.noise + found.draws_noise)
    )
    assert found.mean_gap_noise > of_means.mean_gap_noise
    assert np.isnan([of_means.coverage, of_means.width_ratio, of_means.draws_noise]).all()


def test_every_form_of_the_same_draws_gives_the_same_distance(average):
    fitted = average.approximate("laplace")
    draws = average.proba_given(fitted.theta, X)
    expected = vars(average.compare(X, draws))
    for same in (
        fitted,
        draws[..., 1],
        average.proba_given(fitted.theta.reshape(4, 1000, 5), X),
        fitted.to_arviz(X).posterior["probability"],
        average.approximate(fitted.theta),
    ):
        assert vars(average.compare(X, same)) == pytest.approx(expected)
    frames = [pd.DataFrame({"p_1": draw[:, 1], "p_0": draw[:, 0]})[::-1] for draw in draws[:20]]
    assert vars(average.compare(X, frames)) == pytest.approx(vars(average.compare(X, draws[:20])))
    counted = average.compare(X[:3], draws[:, :3], sample_weight=[2, 0, 1])
    repeated = average.compare(X.iloc[[0, 0, 2]], draws[:, [0, 0, 2]])
    assert vars(counted) == pytest.approx(vars(repeated))
    model = PatchClassifier().fit(X, Y)
    assert average.compare(X, model).kl == pytest.approx(
        average.compare(X, model.predict_proba(X)).kl
    )


@pytest.mark.filterwarnings("ignore:Values not seen", "ignore:New rows are unlike")
def test_a_row_without_any_doubt_has_no_interval_to_cover(of_beta):
    thetas, rows = logit(quantiles_of(POSTERIOR))[:, None], [["k"], ["unseen"]]
    alone, both = (of_beta.compare(x, of_beta.proba_given(thetas, x)) for x in (rows[:1], rows))
    assert (both.coverage, both.width_ratio) == pytest.approx((alone.coverage, alone.width_ratio))
    assert np.isnan(of_beta.compare(rows[1:], of_beta.proba_given(thetas, rows[1:])).coverage)


def test_loo_equals_its_closed_form_with_the_weights_of_training():
    """Without one of its own, a class of n among 40 has the probability n / 41."""
    average = exact.average(PatchClassifier(), ONE_ROW * 2, [1, 0], sample_weight=[30, 10])
    expected = 30 * np.log(30 / 41) + 10 * np.log(10 / 41)
    for posterior in (pickle.loads(pickle.dumps(average)), average.approximate("laplace")):
        data = posterior.to_arviz(ONE_ROW * 2, y=[1, 0])
        assert elpd(data) == pytest.approx(expected, abs=0.2)
        assert data.posterior_predictive["y"].shape[2:] == (40,)
    assert "diverging" in average.to_arviz(ONE_ROW, y=[1]).sample_stats


def test_a_method_of_ones_own_may_give_draws_a_point_a_distribution_or_a_guide(of_beta):
    def sampler(posterior, seed):
        a, b = 1 + np.bincount(posterior.labels != posterior.target[0], posterior.weight)
        return logit(np.random.default_rng(seed).beta(a, b, (2, 2000, 1)))

    drawn = of_beta.approximate(sampler, random_state=7)
    assert (drawn.method, drawn.theta.shape) == ("sampler", (4000, 1))
    assert drawn.theta[0, 0] == logit(np.random.default_rng(7).beta(4, 2))
    assert drawn.to_arviz().posterior["theta"].shape == (2, 2000, 1)
    assert of_beta.compare(ONE_ROW, drawn).coverage == pytest.approx(0.9, abs=0.025)
    assert np.isnan(drawn.pareto_k)

    point = of_beta.compare(ONE_ROW, of_beta.approximate(lambda posterior, seed: [np.log(2)]))
    assert (point.coverage, point.width_ratio) == (0, 0)
    prior = of_beta.approximate(lambda posterior, seed: dist.Logistic().expand([1]))
    assert prior.importance_ess == pytest.approx(2000 * 252 / 400, rel=0.04)  # B(4, 2)² / B(7, 3)
    guided = of_beta.approximate(lambda posterior, seed: AutoDelta(posterior.model), n_steps=300)
    assert guided.predict_proba(ONE_ROW)[0, 1] == pytest.approx(2 / 3, abs=0.03)


def test_the_walk_through_passes_nuts_and_catches_what_is_too_narrow():
    page = (Path(__file__).parents[2] / "docs/own-approximation.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), found := {})
    right, shrunk, rough = found["right"], found["shrunk"], found["rough"]
    assert found["average"].posterior.n_patches == 27
    assert right.kl < 3 * right.noise
    assert (right.coverage, right.width_ratio) == pytest.approx((0.9, 1), abs=0.02)
    draws = found["draws"]
    lower, upper = (np.quantile(draws, [0.05, 0.95], axis=0) + draws.mean(axis=0)) / 2
    inside = (lower < draws) & (draws < upper)
    assert shrunk.kl == pytest.approx(right.kl)
    assert (shrunk.coverage, shrunk.width_ratio) == pytest.approx((inside.mean(), 0.5), abs=0.02)
    assert rough.kl > 10 * rough.noise
    assert found["results"].table["coverage"].notna().tolist() == [False, False, True, True]


def test_expectation_propagation_is_nearly_exact(run_example, monkeypatch, of_beta):
    def shorter(spec, folder, sweep=pbayes.sweep):
        """Most of the example's time goes into compiling the built-in methods."""
        methods = {name: spec["grid"]["approximation"][name] for name in ("sequential", "EP")}
        smaller = {"data": X.assign(y=Y), "folds": 2, "grid": {"approximation": methods}}
        return sweep(spec | smaller, folder)

    monkeypatch.setattr(pbayes, "sweep", shorter)
    variables, out = run_example("expectation_propagation")
    means = variables["means"]
    assert means.loc["EP", "kl"] < min(1e-3, means.loc["sequential", "kl"] / 5)
    assert means.loc["EP", "coverage"] == pytest.approx(0.9, abs=0.03)
    assert "ep-sweep/report.html" in out
    assert Path("ep-sweep/plots/approximation.png").is_file()
    theta = variables["expectation_propagation"](of_beta.posterior, 0)
    assert float(theta.mean[0]) == pytest.approx(1 / 2 + 1 / 3, abs=0.02)  # as weights are counts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.log_density(np.zeros(4)), r"shape \(4,\).*5 patches"),
        (lambda a: a.log_density(np.zeros((2, 5))), "jax.vmap"),
        (lambda a: a.proba_given({"theta": 0}, X), "not dict"),
        (lambda a: a.proba_given(np.full((2, 5), np.nan), X), "not finite"),
        (lambda a: a.compare(X, np.full((24, 9, 2), 0.5)), r"the shape \(24, 2\)"),
        (lambda a: a.compare(X, np.full((2, 24), 0.5)), "one row for each of the 24"),
        (lambda a: a.compare(X, np.full((1, 24, 2), 0.5)), "two or more draws"),
        (lambda a: a.compare(X, np.zeros((9, 24, 2)) + np.r_[0.5, 1:9][:, None, None]), "Draw 2:"),
        (lambda a: a.compare(X, [np.ones((24, 2)), np.ones((3, 2))]), "one shape"),
        (lambda a: a.compare(X, PatchClassifier().fit(X, Y + 1)), "the other model the classes"),
        (lambda a: a.predict_interval(X, mass=90), "between 0 and 1"),
        (lambda a: a.to_arviz(y=Y), "without X"),
        (lambda a: a.approximate(lambda X, y: X["a"]), "failed with TypeError.*two arguments"),
        (lambda a: a.approximate(lambda p, seed: "laplace"), "str was given"),
        (lambda a: a.approximate(lambda p, seed: np.ones((5, 9))), r"shape \(5, 9\).*5 patches"),
        (lambda a: a.approximate(lambda p, seed: dist.Normal()), r"distribution of shape \(\)"),
        (lambda a: a.approximate(np.full((9, 5), np.inf)), "not finite"),
        (lambda a: a.approximate(np.ones(5), n_steps=3), "no n_steps"),
        (
            lambda a: joint_posterior(ESTIMATOR, X, Y, prior=horseshoe).log_density(np.zeros(5)),
            r"hierarchical.*NUTS\(average.model\)",
        ),
    ],
)
def test_bad_input_is_refused(average, call, message):
    with pytest.raises(InputError, match=message):
        call(average)
