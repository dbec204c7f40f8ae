"""The metrics of amounts against closed forms, and `evaluate` and sweeps of regressors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold, cross_val_score

import pbayes
from pbayes import BayesianPatchRegressor, InputError
from pbayes.outcomes import scoring
from pbayes.tools.baselines import linear_model

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")
GENERATOR = np.random.default_rng(0)
X = pd.DataFrame({"x": np.resize(np.linspace(-1, 1, 20), 200)})
Y = 10 * X["x"] ** 2 + GENERATOR.normal(size=200)
QUICK = {"n_sweeps": 30, "n_chains": 1}


def forecast(distribution, y):
    def sample(rows, n_draws):
        return distribution.rvs((n_draws, len(rows)), random_state=0)

    return scoring.forecast_of_amounts(distribution.mean(), y, sample)


def test_the_crps_is_that_of_a_normal():
    z = np.array([-4, -1, 0, 0.5, 2])
    exact = 3 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    found = forecast(stats.norm(7, 3), np.repeat(7 + 3 * z, 200))[:, scoring.CRPS]
    np.testing.assert_allclose(found.reshape(5, -1).mean(axis=1), exact, rtol=0.01)


@pytest.mark.parametrize("truth", [stats.poisson(0.1), stats.poisson(2), stats.gamma(2)])
def test_a_right_distribution_covers_its_mass_even_of_small_counts(truth):
    found = forecast(truth, truth.rvs(6000, random_state=1))
    for mass in (0.5, 0.9):
        assert scoring.covered(found, mass).mean() == pytest.approx(mass, abs=0.02)


def test_too_narrow_a_distribution_covers_less():
    found = forecast(stats.norm(0, 0.5), stats.norm.rvs(size=3000, random_state=1))
    assert scoring.covered(found).mean() == pytest.approx(2 * stats.norm.cdf(0.822) - 1, abs=0.03)


@pytest.mark.parametrize("likelihood", ["student-t", "gamma", "negative-binomial"])
def test_the_linear_model_finds_a_linear_truth_under_an_offset(likelihood):
    generator = np.random.default_rng(0)
    rows, offset = pd.DataFrame({"x": generator.normal(size=2000)}), generator.normal(size=2000)
    score = 2 + rows["x"].to_numpy() / 2 + offset
    mean = score if likelihood == "student-t" else np.exp(score)
    y = {
        "student-t": lambda: mean + generator.standard_t(8, 2000) / 3,
        "gamma": lambda: generator.gamma(4, mean / 4),
        "negative-binomial": lambda: generator.poisson(generator.gamma(4, mean / 4)),
    }[likelihood]()
    data = BayesianPatchRegressor(likelihood)._training_set(rows, y, None, offset)
    found = linear_model(data, data.frame, data.labels, offset)
    np.testing.assert_allclose(found[:, scoring.MEAN], mean, rtol=0.12, atol=0.05)
    assert scoring.covered(found).mean() == pytest.approx(0.9, abs=0.02)


def test_evaluate_with_weights_groups_an_offset_a_compact_model_and_a_rival():
    offset, weight = np.arange(200.0), np.resize([1, 2, 2, 1], 200)
    result = pbayes.evaluate(
        BayesianPatchRegressor(**QUICK, random_state=0),
        X,
        Y + offset,
        offset=offset,
        sample_weight=weight,
        groups=np.arange(200) // 100,
        compact=12,
        rivals={"mean": DummyRegressor()},
    )
    scores = result.scores
    assert list(scores.index) == ["patches", "compact", "linear model", "mean"]
    np.testing.assert_array_equal(result.y, Y + offset)  # no row is in both halves
    others = [np.average(Y[half], weights=weight[half]) for half in (slice(100, 200), slice(100))]
    error = np.average((Y - np.repeat(others, 100)) ** 2, weights=weight) ** 0.5
    assert scores.loc["mean", "rmse"] == pytest.approx(error)
    assert np.isnan(scores.loc["mean", "crps"])
    np.testing.assert_allclose(scores["rmse"], [1, 1.2, error, error], rtol=0.2)
    assert (
        scores.loc["linear model", "extra_crps"] > 5 * scores.loc["linear model", "extra_crps_se"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"costs": (1, 2)}, "for classes"), ({"rivals": {"a": LogisticRegression()}}, "not a regr")],
)
def test_evaluate_refuses_what_is_for_classes(options, message):
    with pytest.raises(InputError, match=message):
        pbayes.evaluate(BayesianPatchRegressor(), X, Y, **options)


def spec(method, grid, table=None, **more):
    return {"method": method, "data": table or X.assign(y=Y), "folds": 2, "grid": grid, **more}


def test_a_sweep_of_regressors_and_their_peers(tmp_path):
    estimators = {"patches": BayesianPatchRegressor(**QUICK), "line": LinearRegression()}
    given = spec("estimator", {"estimator": estimators}, metrics={"mae": mean_absolute_error})
    table = pbayes.sweep(given, tmp_path).table.set_index("estimator")
    folds = KFold(2, shuffle=True, random_state=0)
    for name, scorer in (("rmse", "root_mean_squared"), ("mae", "mean_absolute")):
        expected = -cross_val_score(
            LinearRegression(), X, Y, cv=folds, scoring=f"neg_{scorer}_error"
        )
        np.testing.assert_allclose(table.loc["line", name], expected)
    np.testing.assert_allclose(table.loc["patches", "crps"], np.pi**-0.5, rtol=0.25)
    assert "90% coverage" in (tmp_path / "report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(pbayes.sweep(given, tmp_path).table.set_index("estimator"), table)


def test_a_sweep_takes_a_likelihood_and_an_exposure():
    years = np.resize([0.5, 5, 20], 200)
    counts = np.random.default_rng(0).poisson(2 * years)
    table = {"table": X.assign(y=counts, years=years), "exposure": "years"}
    ours = pbayes.sweep(spec("bayesian", {"likelihood": "poisson", **QUICK}, table)).table
    peer = pbayes.sweep(spec("estimator", {"estimator": DummyRegressor()}, table)).table
    for cells in (ours, peer):
        assert cells["rmse"].mean() == pytest.approx(counts.mean() ** 0.5, rel=0.15)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spec("bayesian", {"likelihood": ["normal", "poisson"]}), "cannot be negative"),
        (spec("bayesian", {"likelihood": "gaussian"}), "grid.likelihood: Unknown"),
        (spec("bayesian", {"likelihood": "normal", "spread": 1}), "grid.spread"),
        (spec("bayesian", {"likelihood": "normal"}, metrics="brier"), "for classes"),
        (spec("estimator", {"estimator": [DummyRegressor(), LogisticRegression()]}), "one kind"),
    ],
)
def test_a_bad_sweep_of_regressors_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        pbayes.sweep(given)
