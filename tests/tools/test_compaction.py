import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, rel_entr

import pbayes
from pbayes import InputError, PatchClassifier
from pbayes.conditions import And, AtLeast, Equals
from pbayes.model.conditions import terms
from pbayes.outcomes.classes import Classes
from pbayes.patches.compaction import RIDGE, Candidates, Teacher, choose_patches, fit_patches
from pbayes.tables.frames import as_frame
from pbayes.tools.vocabulary import vocabulary
from tests.oracles import simulated

THREE = Classes(classes=np.arange(3))


def lesson(rng, n_conditions=12, n_rows=300):
    covers = (rng.random((n_conditions, n_rows)) < 0.4).astype(np.float32)
    start, weight = rng.normal(size=(n_rows, 3)), rng.uniform(0.5, 2, n_rows)
    return covers, start, weight


def as_terms(covers, sign=0):
    zeros = np.zeros(len(covers), int)
    return Candidates(covers > 0, np.ones(len(covers)), zeros, zeros + sign)


def test_the_search_recovers_a_sparse_teacher():
    covers, start, weight = lesson(np.random.default_rng(0))
    effects = np.zeros((12, 3))
    effects[[2, 5, 9], [0, 2, 2]] = [1.5, -2, 0.7]
    teacher = Teacher(THREE, np.exp(log_softmax(start + covers.T @ effects, axis=1)), start, weight)
    chosen, target, theta = choose_patches(as_terms(covers), teacher, 3)
    condition = np.ravel(chosen)
    assert sorted(zip(condition, target, strict=True)) == [(2, 0), (5, 2), (9, 2)]
    np.testing.assert_allclose(theta, effects[condition, target], atol=0.02)


@pytest.mark.parametrize("sign", [[0] * 5, [1, 1, -1, 1, 0]])
def test_newtons_method_reaches_the_minimum_that_scipy_finds(sign):
    rng = np.random.default_rng(1)
    covers, start, weight = lesson(rng, 5)
    teacher, target = (
        Teacher(THREE, rng.dirichlet([1, 2, 4], 300), start, weight),
        np.array([0, 1, 2, 2, 0]),
    )

    def objective(theta):
        student = np.exp(
            log_softmax(start + covers.T @ (np.eye(3)[target] * theta[:, None]), axis=1)
        )
        return weight @ rel_entr(teacher.expected, student).sum(axis=1) + RIDGE / 2 * theta @ theta

    conditions = [(term,) for term in range(5)]
    theta, converged = fit_patches(as_terms(covers, sign), conditions, target, np.zeros(5), teacher)
    bounds = [(0 if each > 0 else None, 0 if each < 0 else None) for each in sign]
    assert converged
    assert (theta == 0).any() == any(sign)
    expected = minimize(objective, np.zeros(5), bounds=bounds, tol=1e-12).x
    np.testing.assert_allclose(theta, expected, atol=1e-4)


def test_more_patches_are_more_faithful_and_the_loss_is_stated(tmp_path):
    X, y = simulated(n_classes=3)
    full = PatchClassifier(2).fit(X, y)
    few, many = (pbayes.compact(full, X, n) for n in (3, 8))
    assert (len(few.model.patches), len(many.model.patches)) == (3, 8)
    assert many.kl < few.kl / 2
    many.model.save(tmp_path / "m.json")
    found = pbayes.load(tmp_path / "m.json").predict_proba(X)
    assert many.kl == pytest.approx(rel_entr(full.predict_proba(X), found).sum(axis=1).mean())
    assert many.largest_gap == pytest.approx(np.abs(full.predict_proba(X) - found).max())
    assert many.agreement == pytest.approx(np.mean(full.predict(X) == many.model.predict(X)))


def test_a_small_model_with_a_base_is_reproduced_without_padding_it():
    X, y = simulated()
    base = np.linspace(0.1, 0.9, len(y))
    full = PatchClassifier(0, conditions=[Equals("a", "red") & Equals("b", "red")])
    full.fit(X, y, base_proba=base)
    small = pbayes.compact(full, X, 10, base_proba=base).model
    assert len(small.patches) <= 4
    np.testing.assert_allclose(small.predict_proba(X, base), full.predict_proba(X, base), atol=0.01)


def test_it_keeps_round_thresholds_and_only_what_it_uses(tmp_path):
    rng = np.random.default_rng(0)
    X = simulated(600)[0].assign(price=rng.uniform(0, 937, 600))
    X["surname"] = np.where(
        rng.random(600) < 0.2, "Smith", rng.integers(150, size=600).astype(str) + "x"
    )
    y = rng.logistic(size=600) < 4 * (X["price"] > 503) + 4 * (X["surname"] == "Smith") - 2
    own = [AtLeast("price", 503), Equals("surname", "Smith"), And()]
    full = PatchClassifier(0, conditions=own, n_passes=3).fit(X, y)
    pbayes.compact(full, X, 3).model.save(tmp_path / "small.json")
    small = pbayes.load(tmp_path / "small.json")
    assert {column.name: column.levels for column in small.columns if column.kind != "ignore"} == {
        "price": (),
        "surname": ("Smith",),
    }
    with warnings.catch_warnings(action="error"):
        small.predict({"price": [1], "surname": ["Jones"]})
    with pytest.warns(pbayes.PbayesWarning, match="'Smith!' in 'surname'"):
        small.predict({"price": [1], "surname": ["Smith!"]})
    prices = vocabulary(full.model_.columns[3:4], as_frame(X), np.ones(600), 8, ())
    assert {term.threshold % 10 for term in prices} == {0}


def test_no_rule_restates_another():
    X, y = simulated()
    X["copy"] = X["a"].mask(np.arange(200) < 2, "blue")
    model = pbayes.compact(PatchClassifier(2).fit(X, y), X, 12).model
    covers = [rows for rows in (each.covers(X) for each in model.conditions) if not rows.all()]
    assert np.abs(np.triu(np.corrcoef(covers), 1)).max() < 0.95


def test_no_rule_has_a_threshold_that_its_other_one_implies():
    rng = np.random.default_rng(0)
    area = np.where(rng.random(1000) < 0.1, np.nan, rng.uniform(0, 100, 1000))
    X, y = {"area": area}, 15 * rng.logistic(size=1000) < np.nan_to_num(area - 50)
    model = pbayes.compact(PatchClassifier(n_bins=16).fit(X, y), X, 8).model
    for condition in model.conditions:
        assert len(set(map(type, terms(condition)))) == len(terms(condition))


def test_bad_input():
    X, y = simulated()
    model = PatchClassifier().fit(X, y)
    for arguments, message in [
        ((model, X, 0), "n_patches"),
        ((model, X[:0]), "empty"),
        ((3, X), "int"),
    ]:
        with pytest.raises(InputError, match=message):
            pbayes.compact(*arguments)
