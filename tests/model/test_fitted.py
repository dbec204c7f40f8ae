import numpy as np
import pytest
from hypothesis import given
from scipy.special import softmax

from pbayes import InputError, PatchClassifier
from pbayes.conditions import AtLeast, Below, Equals, In, Missing
from pbayes.model.patches import summarise_draws
from tests.model.models import models, proba_by_draw, tables
from tests.oracles import simulated


@given(models(), tables)
def test_predictions_equal_a_loop_over_rows(model, table):
    scores, proba = proba_by_draw(model, table)
    np.testing.assert_allclose(model.scores(table), scores.mean(axis=0), atol=1e-12)
    pulled = softmax(scores.mean(axis=0) + model.spread * (scores - scores.mean(axis=0)), axis=-1)
    np.testing.assert_allclose(model.predict_proba(table), pulled.mean(axis=0), atol=1e-12)
    if model.draws is not None:
        ends = np.quantile(proba, [0.25, 0.75], axis=0)
        np.testing.assert_allclose(model.predict_interval(table, mass=0.5), ends, atol=1e-12)


@given(models(), tables)
def test_contributions_add_up_to_the_score(model, table):
    for top in (None, 2):
        rows = model.explain(table, top=top)
        np.testing.assert_allclose([row.score for row in rows], model.scores(table), atol=1e-12)
        np.testing.assert_array_equal([row.probability for row in rows], model.predict_proba(table))
        for row in rows:
            parts = [sum(c.theta for c in row.contributions if c.label == k) for k in model.classes]
            np.testing.assert_allclose(row.base + parts + row.rest, row.score, atol=1e-12)
            assert len(row.contributions) <= top if top else not row.rest.any()


def test_a_rule_names_the_class_that_it_favours():
    X, y = {"sky": ["sun"] * 9 + ["rain"] * 3}, ["walk"] * 9 + ["bus"] * 3
    sun, rain = PatchClassifier().fit(X, y).explain()
    assert (str(sun), str(rain)) == ("sky = sun: odds of walk × 10", "sky = rain: odds of bus × 4")
    assert rain.support == 3
    assert rain.log_bayes_factor == pytest.approx(np.log(2**3 / 4), abs=1e-4)
    ends = np.array([0.05, 0.95]) ** (1 / 4)  # the quantiles of Beta(4, 1)
    np.testing.assert_allclose(rain.interval, ends / (1 - ends), rtol=0.01)


def test_draws_are_summarised_given_inclusion():
    conditions = [Missing("a"), Missing("b"), Missing("a")]
    found, patches, draws = summarise_draws(
        conditions, [5, 6, 5], 4, [0, 0, 1, 3], [0, 2, 0, 1], [1, 1, 1, 0], [1.0, 2.0, 1.0, -4.0]
    )
    assert found == (Missing("a"), Missing("b"))
    np.testing.assert_allclose([patches.inclusion, patches.theta], [[0.5, 0.25], [1, -1]])
    np.testing.assert_allclose([patches.lower, patches.upper], [[1.1, -4], [2.9, -4]])
    assert draws.start.tolist() == [0, 1, 2, 2, 3]


def test_columns_are_matched_by_name():
    X, y = simulated()
    model = PatchClassifier().fit(X, y).model_
    shuffled = X[["c", "a", "b"]].assign(extra=1).rename(columns={"a": " A"})
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X.to_numpy()))
    with pytest.raises(InputError, match="lacks the column 'b'"):
        model.predict(X.drop(columns="b"))
    with pytest.raises(InputError, match="Only an average"):
        model.predict_interval(X)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def test_conditions_read_as_words_and_check_their_arguments():
    condition = AtLeast("age", 18) & Below("age", 30.5) & In("size", [2.0, "L"]) & Missing("town")
    assert str(condition) == "18 <= age < 30.5 and size in {2, L} and town is missing"
    for make in (lambda: Equals("a", None), lambda: Below("a", "tall"), lambda: In("a", "xyz")):
        with pytest.raises(InputError):
            make()
