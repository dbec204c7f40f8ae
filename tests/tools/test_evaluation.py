import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import pbayes
from pbayes import PatchClassifier, PbayesWarning
from pbayes.outcomes import scoring
from tests.oracles import simulated


def test_scores_equal_scikit_learns_cross_validation():
    X, y = simulated(n_classes=3)
    result = pbayes.evaluate(PatchClassifier(), X, y, n_folds=4, random_state=3)
    folds = StratifiedKFold(4, shuffle=True, random_state=3)
    codes = X.apply(lambda column: pd.factorize(column)[0])
    for name, model, features in [
        ("patches", PatchClassifier(), X),
        ("naive Bayes", CategoricalNB(min_categories=4), codes),
        ("logistic regression", LogisticRegression(), pd.get_dummies(X)),
    ]:
        proba = cross_val_predict(model, features, y, cv=folds, method="predict_proba")
        np.testing.assert_allclose(result.proba[name], proba, atol=1e-3)
        scores, error = result.scores.loc[name], np.mean(result.classes[proba.argmax(1)] != y)
        assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, proba), abs=1e-3)
        assert scores["error"] == pytest.approx(error)
        assert scores["error_se"] == pytest.approx(np.sqrt(error * (1 - error) / len(y)))


def test_classes_rarer_than_the_folds():
    X, y = simulated(40)
    X["n"] = np.where(X["a"] == "red", np.nan, np.arange(40.0))
    y[0] = "once"
    with pytest.warns(PbayesWarning, match="Only one row has the class 'once'"):
        result = pbayes.evaluate(PatchClassifier(), X, y)
    assert np.isfinite(result.scores.to_numpy()).all()
    for proba in result.proba.values():
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        assert proba[0, result.labels[0]] == 0


def test_a_table_of_counts_is_scored_case_by_case():
    X, y = {"a": ["x", "x", "y", "y"]}, ["p", "q", "p", "q"]
    with pytest.warns(PbayesWarning, match="taken as counts"):
        result = pbayes.evaluate(PatchClassifier(), X, y, sample_weight=[90, 10, 10, 90])
    np.testing.assert_allclose(result.scores["error"], 0.1)
    np.testing.assert_allclose(result.scores["error_se"], np.sqrt(0.1 * 0.9 / 200))


def test_fewer_rows_than_folds():
    with pytest.warns(PbayesWarning):
        result = pbayes.evaluate(PatchClassifier(), {"a": ["u", "u", "v"]}, [0, 0, 1])
    assert result.n_folds == 3
    assert result.scores["error"]["patches"] == pytest.approx(1 / 3)


def test_calibration_and_confusion():
    proba = np.repeat([[0.95, 0.05], [0.35, 0.65]], 100, axis=0)
    labels, weight = np.repeat([0, 1, 0, 1], [75, 25, 35, 65]), np.ones(200)
    found = scoring.reliability(proba, labels, weight)
    np.testing.assert_allclose([found.confidence, found.accuracy], [[0.65, 0.95], [0.65, 0.75]])
    distance, error = scoring.calibration_error(proba, labels, weight)
    assert distance == pytest.approx(0.1)
    assert 0.015 < error < 0.04  # half the binomial error of the first hundred rows is 0.022
    expected = metrics.confusion_matrix(labels, proba.argmax(axis=1))
    np.testing.assert_array_equal(scoring.confusion(proba, labels, weight), expected)


def test_declared_classes_are_matched_by_value():
    X, y = simulated()
    result = pbayes.evaluate(PatchClassifier(classes=["0", "1"]), X, 1 * (y == "no"), n_folds=2)
    np.testing.assert_allclose(result.proba["patches"].sum(axis=1), 1)


def test_ranking_costs_and_a_rival_equal_scikit_learns():
    X, y = simulated()
    rival = make_pipeline(OneHotEncoder(), DecisionTreeClassifier(max_depth=2, random_state=0))
    settings = {"positive": "no", "costs": (1, 3), "rivals": {"tree": rival}}
    result = pbayes.evaluate(PatchClassifier(), X, y, n_folds=3, **settings)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    chance = cross_val_predict(rival, X, y, cv=folds, method="predict_proba")[:, 0]
    (_, false_alarms), (misses, _) = metrics.confusion_matrix(y == "no", chance > 0.25)
    expected = {
        "roc_auc": metrics.roc_auc_score(y == "no", chance),
        "average_precision": metrics.average_precision_score(y == "no", chance),
        "cost": (false_alarms + 3 * misses) / len(y),
        "recall": metrics.recall_score(y == "no", chance > 0.25),
    }
    assert result.scores.loc["tree", list(expected)].to_dict() == pytest.approx(expected)


def test_folds_by_group_and_by_time_hide_what_shuffled_folds_leak():
    person = np.arange(200) // 10
    X, y = (
        {"person": [f"p{i}" for i in person]},
        np.random.default_rng(1).permutation(20)[person] % 2,
    )
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(person, "D")
    shuffled, by_group, by_time = (
        pbayes.evaluate(PatchClassifier(), X, y, n_folds=3, **folds)
        for folds in ({}, {"groups": person}, {"time": days})
    )
    assert shuffled.scores["error"]["patches"] == 0
    np.testing.assert_allclose(by_group.proba["patches"], 0.5)
    np.testing.assert_allclose(by_time.proba["patches"], 0.5)
    np.testing.assert_array_equal(by_time.labels, y[50:])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": [1, 2]}, "2 values"),
        ({"time": ["soon"] * 200}, "a number or a date"),
        ({"costs": (1, -1)}, "two positive"),
        ({"positive": "maybe"}, "not one of"),
        ({"rivals": {"mine": object()}}, "predict_proba"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(pbayes.InputError, match=message):
        pbayes.evaluate(PatchClassifier(), *simulated(), **settings)
