import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import CategoricalNB

import pbayes
from pbayes import PatchClassifier, PbayesWarning
from pbayes.tools import scoring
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
