"""Explanations by column, against brute force."""

import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import pbayes
from pbayes import BayesianPatchClassifier, InputError, PatchClassifier
from tests.model.models import models, tables
from tests.oracles import FIXTURES, simulated

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")


def mean_score(model, row, background, known):
    mixed = {
        name: [row[name]] * len(cells) if name in known else cells
        for name, cells in background.items()
    }
    return model.scores(mixed).mean(axis=0)


@settings(max_examples=40)
@given(model=models(), table=tables, background=tables)
def test_contributions_equal_brute_force_shapley_values(model, table, background):
    parts, row = (
        model.contributions(table, background=background),
        {k: v[0] for k, v in table.items()},
    )
    expected = np.zeros_like(parts.values[0])
    for order in itertools.permutations(range(3)):
        names = [parts.columns[i] for i in order]
        means = [mean_score(model, row, background, names[:k]) for k in range(4)]
        expected[list(order)] += np.diff(means, axis=0) / math.factorial(3)
    np.testing.assert_allclose(parts.values[0], expected, atol=1e-9)
    total = parts.baseline + parts.values.sum(axis=1)
    np.testing.assert_allclose(total, model.scores(table), atol=1e-9)


@settings(max_examples=25)
@given(model=models(), background=tables)
def test_an_effect_is_the_partial_dependence(model, background):
    for name, effect in model.effects(background).items():
        means = np.array([mean_score(model, {name: x}, background, [name]) for x in effect.values])
        if name == "n":  # an interval without rows is stood for by one of its ends
            means[0] = mean_score(model, {name: -9}, background, [name])
        odds = means - (means.sum(axis=1, keepdims=True) - means) / (means.shape[1] - 1)
        np.testing.assert_allclose(effect.effect, odds - effect.share @ odds, atol=1e-9)


@pytest.fixture(scope="module")
def fitted():
    X, y = simulated()
    weight = np.arange(len(y)) % 3
    return PatchClassifier(2).fit(X, y, weight), X, y, weight


def test_files_and_pickles_keep_summaries_of_the_weighted_rows_and_no_rows(fitted, tmp_path):
    model, X, _, weight = fitted
    expected = model.contributions(X, background=X.loc[X.index.repeat(weight)])
    model.save(tmp_path / "model.json")
    copies = [pbayes.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)).model_]
    for copy in (model, *copies):
        np.testing.assert_allclose(copy.contributions(X).values, expected.values, atol=1e-9)
    sizes = weight @ np.abs(np.diff(expected.values)[..., 0])
    np.testing.assert_allclose(copies[0].feature_importances_, sizes / sizes.sum())
    assert all(type(copy.background).__name__ == "Profile" for copy in copies)


def test_a_pair_is_found_where_neither_column_acts_alone():
    X = pd.DataFrame(list(itertools.product("pq", repeat=3)) * 20, columns=["a", "idle", "b"])
    model = PatchClassifier(2).fit(X, X["a"] == X["b"])
    strongest, *others = model.interactions()
    assert (strongest.first, strongest.second) == ("a", "b")
    log_odds = np.abs(np.diff(model.model_.scores(X))).mean()
    assert strongest.strength == pytest.approx(log_odds, rel=0.02)
    assert max(pair.strength for pair in others) < 0.02


def test_a_file_of_version_1_asks_for_rows():
    model = pbayes.load(FIXTURES / "models-v1/bayesian.json")
    with pytest.raises(InputError, match=r"version 1.*background"):
        model.effects()
    assert not hasattr(model, "feature_importances_")


def test_a_planted_curve_and_the_order_of_importance():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"idle": rng.normal(size=4000), "curve": rng.uniform(-3, 3, 4000)})
    X["level"] = rng.choice(list("abc"), 4000)
    y = rng.logistic(size=4000) < 1.5 * np.sin(X["curve"]) + (X["level"] == "a")
    effects = BayesianPatchClassifier(8, n_chains=2, random_state=0).fit(X, y).effects()
    assert list(effects) == ["curve", "level", "idle"]
    curve = effects["curve"]
    truth = 1.5 * (np.sin(curve.values) - curve.share @ np.sin(curve.values))
    assert np.abs(curve.effect[:, 1] - truth).mean() < 0.15
    assert np.mean((curve.lower[:, 1] < truth) & (truth < curve.upper[:, 1])) > 0.75


def test_a_model_is_a_fitted_classifier_to_scikit_learn(fitted):
    estimator, X, y, _ = fitted
    model = replace(estimator.model_)
    found, expected = (permutation_importance(m, X, y, random_state=0) for m in (model, estimator))
    np.testing.assert_array_equal(found.importances, expected.importances)
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y)
    assert calibrated.score(X, y) == pytest.approx(model.score(X, y), abs=0.05)
    pipeline = make_pipeline(FunctionTransformer(), model).fit(X, y[::-1])
    np.testing.assert_array_equal(pipeline.predict_proba(X), model.predict_proba(X))
    records = X.iloc[:, ::-1].to_dict("records")
    np.testing.assert_array_equal(model.predict_proba(records), model.predict_proba(X))
