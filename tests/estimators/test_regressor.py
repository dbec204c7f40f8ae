import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import Predictive
from scipy import stats

import pbayes
from pbayes import BayesianPatchRegressor, InputError, PbayesWarning
from pbayes._arviz import arviz
from pbayes.sampler import from_distribution

pytestmark = pytest.mark.optimised

N_ROWS = 1500
RNG = np.random.default_rng(0)
X = pd.DataFrame({"van": RNG.choice(list("abc"), N_ROWS), "day": RNG.choice(list("uv"), N_ROWS)})
IS_A, IS_U = (X["van"] == "a").to_numpy(), (X["day"] == "u").to_numpy()
MEAN, SPREAD = 300 + 40 * IS_A + 25 * (IS_A & IS_U), np.where(IS_U, 5.0, 15.0)
Y = pd.Series(RNG.normal(MEAN, SPREAD), name="minutes")
EXPOSURE, RATE = RNG.uniform(1, 20, N_ROWS), 0.3 * np.exp(0.7 * IS_A - 0.5 * IS_U)
COUNTS = RNG.poisson(RATE * EXPOSURE)


def regressor(likelihood="normal", **settings):
    return BayesianPatchRegressor(likelihood, n_patches=8, random_state=0, **settings)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(X, Y)


@pytest.fixture(scope="module")
def counted():
    return regressor("poisson").fit(X, COUNTS, offset=np.log(EXPOSURE))


def test_it_finds_each_rows_mean_and_spread(fitted):
    np.testing.assert_allclose(fitted.predict(X), MEAN, atol=2.5)
    lower, upper = fitted.predict_interval(X)
    assert np.mean((lower < MEAN) & (upper > MEAN)) > 0.6
    assert (upper - lower).max() < 5
    expected = stats.norm(MEAN[:50, None], SPREAD[:50, None]).ppf([0.05, 0.95])
    np.testing.assert_allclose(fitted.predict_quantiles(X[:50], [0.05, 0.95]), expected, atol=4)
    np.testing.assert_array_equal(
        fitted.predict_quantiles(X[7:8], 0.95), fitted.predict_quantiles(X[:50])[7:8, 1]
    )
    drawn = fitted.sample(X[:50], 2000)
    assert drawn.shape == (2000, 50)
    np.testing.assert_allclose(drawn.std(axis=0), SPREAD[:50], rtol=0.15)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (3600, -1e9)])
def test_the_result_does_not_depend_on_units_or_origin(fitted, factor, shift):
    other = regressor().fit(X, Y * factor + shift)
    for method in ("predict", "predict_quantiles"):
        found = (getattr(other, method)(X[:20]) - shift) / factor
        np.testing.assert_allclose(found, getattr(fitted, method)(X[:20]), rtol=1e-8)
    np.testing.assert_allclose(other.feature_importances_, fitted.feature_importances_)
    small, expected = (pbayes.compact(model, X, 3).model for model in (other, fitted))
    np.testing.assert_allclose((small.predict(X) - shift) / factor, expected.predict(X), rtol=1e-6)


def test_an_offset_is_added_and_weights_are_counts(fitted):
    offset = 1e9 * np.arange(N_ROWS) // 1000
    model = regressor().fit(X, Y + offset, offset=offset)
    np.testing.assert_allclose(model.predict(X, offset) - offset, MEAN, atol=2.5)
    weight = np.arange(N_ROWS) % 3
    repeated = regressor().fit(X.loc[X.index.repeat(weight)], Y.repeat(weight))
    np.testing.assert_allclose(regressor().fit(X, Y, weight).predict(X), repeated.predict(X))


def test_planted_rates_are_recovered_under_an_exposure(counted):
    np.testing.assert_allclose(counted.predict(X, np.log(EXPOSURE)) / EXPOSURE, RATE, rtol=0.08)
    assert str(counted.explain()[0]).startswith("van = a: rate × ")
    small = pbayes.compact(counted, X, 3, offset=np.log(EXPOSURE)).model
    np.testing.assert_allclose(small.predict(X, offset=0), RATE, rtol=0.08)
    with pytest.raises(InputError, match="fitted with an offset"):
        counted.predict(X)


@pytest.mark.parametrize("likelihood", ["student-t", "gamma", "negative-binomial"])
def test_the_prediction_is_the_mean_of_skewed_outcomes(likelihood):
    mean = 20 * np.exp(0.7 * IS_A)
    y = np.random.default_rng(1).gamma(2, mean / 2).round().clip(1)
    model = regressor(likelihood).fit(X, y)
    np.testing.assert_allclose(model.predict(X), mean, rtol=0.1)  # the median is 16% lower
    lower, upper = model.predict_quantiles(X[:300]).T
    assert 0.86 < np.mean((lower <= y[:300]) & (y[:300] <= upper)) < 0.95


def test_explanations_are_in_the_outcomes_units(fitted):
    [rule] = fitted.explain(top=1)
    assert str(rule).startswith("van = a: mean +")
    assert (rule.multiplier, rule.theta) == (None, pytest.approx(52.5, abs=2))
    found = fitted.contributions(X[:9])
    np.testing.assert_allclose(
        found.baseline[0] + found.values.sum(axis=1)[:, 0], fitted.predict(X[:9])
    )
    assert np.exp(np.diff(fitted.effects()["day"].effect[:, 1])) == pytest.approx(3, rel=0.1)
    [row] = fitted.explain(X[:1], top=2)
    assert row.prediction == pytest.approx(row.score[0])


def test_a_scorecard_gives_an_amount_in_its_units_and_a_rate_in_points(fitted, counted):
    def total(card):
        return sum(points * condition.covers(X) for condition, _, points in card.lines)

    np.testing.assert_allclose(total(fitted.scorecard()), MEAN, atol=2.5)
    np.testing.assert_allclose(2 ** (total(counted.scorecard()) / 20), RATE, rtol=0.15)


def test_a_compact_model_runs_as_sql_and_keeps_a_spread(fitted):
    result = pbayes.compact(fitted, X, 3)
    assert result.agreement > 0.995
    np.testing.assert_allclose(result.model.predict(X), MEAN, atol=2.5)
    assert result.model.sample(X[:1], 4000).std() == pytest.approx(
        np.sqrt(np.mean(SPREAD**2)), rel=0.1
    )
    with closing(sqlite3.connect(":memory:")) as db:
        X.to_sql("t", db, index=False)
        found = pd.read_sql(result.model.to_sql("t"), db)
    assert list(found) == ["prediction"]
    np.testing.assert_allclose(found["prediction"], result.model.predict(X))


def test_a_saved_model_predicts_with_numpy_alone(fitted, counted, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["jax", "numpyro", "sklearn", "scipy", "pandas"]))
import pbayes
model, row = pbayes.load(sys.argv[1]), {"van": ["a"], "day": ["u"]}
offset = [1.0] if model.needs_base else None
model.explain(), model.effects(), model.sample(row, 3, offset=offset)
print(model.predict(row, offset)[0], model.predict_quantiles(row, 0.9, offset)[0])
"""
    row = {"van": ["a"], "day": ["u"]}
    for model, offset in ((fitted, None), (pickle.loads(pickle.dumps(counted)), [1.0])):
        model.save(tmp_path / "model.json")
        out = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.json"])
        expected = model.predict(row, offset)[0], model.predict_quantiles(row, 0.9, offset)[0]
        assert tuple(map(float, out.split())) == pytest.approx(expected)


def test_loo_and_the_training_loss_are_in_the_outcomes_units(fitted):
    data = fitted.to_arviz(X, y=Y)
    loo = arviz().loo(data)
    elpd = loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd
    assert elpd == pytest.approx(stats.norm.logpdf(Y, MEAN, SPREAD).sum(), abs=15)
    np.testing.assert_allclose(
        -data.log_likelihood["y"].mean("row"), data.posterior["training_loss"], atol=1e-4
    )
    np.testing.assert_allclose(data.posterior["mean"].mean(["chain", "draw"]), fitted.predict(X))


def test_the_kernel_and_the_numpyro_model_are_in_the_outcomes_units():
    kernel = regressor().kernel(X, Y + 7, offset=np.full(N_ROWS, 7))
    start = kernel.scores(kernel.init(jax.random.key(0)))
    np.testing.assert_allclose(start, np.tile([Y.mean() + 7, np.log(np.std(Y))], (N_ROWS, 1)), 1e-5)
    drawn = Predictive(pbayes.exact.list_model, num_samples=3)(
        jax.random.key(0), regressor("gamma"), X[:9]
    )
    assert drawn["y"].shape == drawn["mean"].shape == (3, 9)


def test_the_exact_average_measures_means(fitted):
    average = pbayes.exact.average(regressor(), X, Y, max_draws=2000)
    np.testing.assert_allclose(average.predict(X), MEAN, atol=2.5)
    distance = average.compare(X, fitted.predict(X) + 10)
    assert distance.mean_gap == pytest.approx(10, abs=0.2)
    assert distance.kl == pytest.approx(50 / np.var(Y), rel=0.05)
    means = average.to_arviz(X[:3]).posterior["mean"].to_numpy()
    ends = np.quantile(means, [0.05, 0.95], axis=(0, 1))
    np.testing.assert_allclose(average.predict_interval(X[:3]), ends)
    shrunk = average.compare(X[:3], (means + means.mean(axis=(0, 1))) / 2)
    assert (shrunk.coverage, shrunk.width_ratio) == pytest.approx((0.59, 0.5), abs=0.05)


def test_a_constant_is_predicted_as_it_is():
    model = regressor().fit(X, np.full(N_ROWS, 0.1))
    np.testing.assert_allclose(model.predict_quantiles(X[:3]), 0.1, rtol=1e-7)
    assert regressor("poisson").fit(X, np.zeros(N_ROWS)).predict(X).max() < 0.005


@pytest.mark.parametrize(
    ("likelihood", "wrong", "message"),
    [
        ("poisson", -1, "cannot be negative.*-1 in row 5"),
        ("negative-binomial", 0.5, "whole counts.*0.5 in row 5"),
        ("gamma", 0, "above zero.*0 in row 5"),
        ("normal", None, "missing.*row 5"),
        ("normal", np.inf, "not a finite number, in row 5"),
        ("normal", "many", "'many', not a finite number, in row 5"),
        ("normal", "2024-06-01", "holds dates"),
        ("gamma", 1e200, "smaller numbers.*row 5"),
        ("gaussian", 1, "Unknown likelihood"),
        (pbayes.sampler.Softmax(), 1, "from_distribution"),
        (from_distribution(lambda scores, _: dist.LogNormal(scores[0])), -2, "-2.0 in row 5"),
    ],
)
def test_an_impossible_outcome_is_named(likelihood, wrong, message):
    with pytest.raises(InputError, match=message):
        regressor(likelihood).fit(X[:6], [1, 2, 3, 4, wrong, 6])


def test_a_wrong_offset_is_named(fitted):
    for offset, message in (([0.0], "shape"), ([0, -np.inf], "exposure of 0")):
        with pytest.raises(InputError, match=message):
            regressor().fit(X[:2], [1, 2], offset=offset)
    with pytest.raises(InputError, match="without an offset"):
        fitted.predict(X, np.zeros(N_ROWS))


POISSON = from_distribution(lambda scores, _: dist.Poisson(jnp.exp(scores[0])))


def test_a_distribution_written_by_hand_gives_the_built_in_ones_results(counted, tmp_path):
    offset = np.log(EXPOSURE)
    own = regressor(POISSON).fit(X, COUNTS, offset=offset)
    np.testing.assert_allclose(own.predict(X, offset), counted.predict(X, offset), rtol=0.03)
    found, expected = (
        model.predict_quantiles(X[:9], offset=offset[:9]) for model in (own, counted)
    )
    np.testing.assert_allclose(found, expected, atol=1)
    found, expected = (
        model.to_arviz(X, offset, y=COUNTS).log_likelihood["y"].mean() for model in (own, counted)
    )
    assert float(found) == pytest.approx(float(expected), abs=0.003)

    small = pbayes.compact(own, X, 3, offset=offset).model
    np.testing.assert_allclose(small.predict(X, offset=0), RATE, rtol=0.08)
    assert "negative-binomial" in str(small.outcome)

    own.save(tmp_path / "model.json")
    loaded = pbayes.load(tmp_path / "model.json", likelihood=POISSON)
    np.testing.assert_array_equal(loaded.predict(X, offset), own.predict(X, offset))
    other = from_distribution(lambda scores, _: dist.Poisson(jax.nn.softplus(scores[0])))
    for likelihood, message in ((None, "likelihood of your own"), (other, "other values")):
        with pytest.raises(InputError, match=message):
            pbayes.load(tmp_path / "model.json", likelihood=likelihood)


def test_outcomes_beyond_the_priors_reach_get_a_warning():
    with pytest.warns(PbayesWarning, match="scores of about 1"):
        regressor(POISSON, prior=pbayes.sampler.ListPrior(intercept_scale=1e-4), n_sweeps=3).fit(
            X, COUNTS + 500
        )
