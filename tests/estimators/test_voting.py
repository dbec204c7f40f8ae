import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import pbayes
from pbayes import ClusteredVotingClassifier, InputError, voting
from tests.voting import cases

NAMES = np.array(["ant", "bee", "cat"])


class Column(ClassifierMixin, BaseEstimator):
    """A voter whose opinion is one column of X."""

    def __init__(self, position):
        self.position = position

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.position]


def readers():
    return [FrozenEstimator(Column(position).fit(None, None)) for position in range(5)]


def voters():
    tree = DecisionTreeClassifier(random_state=0)
    return [("ridge", RidgeClassifier()), ("bayes", GaussianNB()), ("tree", tree)]


@pytest.fixture
def data():
    X, y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
    return X, NAMES[y]


@parametrize_with_checks([ClusteredVotingClassifier(voters(), cv=2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_weights_come_from_out_of_fold_opinions(data):
    X, y = data
    model = ClusteredVotingClassifier(voters(), 6, cv=KFold(4)).fit(X, y)
    opinions = [cross_val_predict(voter, X, y, cv=KFold(4)) for _, voter in voters()]
    run = voting.run(np.column_stack(opinions), 6, y, ties="lowest-class")
    assert_allclose(model.run_.weights, run.weights, rtol=1e-12)
    assert_array_equal(model.run_.decisions, run.decisions)


def test_a_voter_that_memorises_its_rows_earns_nothing_by_it(data):
    X, y = data
    noise = np.random.default_rng(0).random(X.shape)
    constant = DummyClassifier(strategy="constant", constant="ant")
    y = np.where(np.arange(120) % 4, "ant", "bee")
    model = ClusteredVotingClassifier([constant, constant, DecisionTreeClassifier()]).fit(noise, y)
    assert model.estimators_[2].score(noise, y) == 1
    assert model.weights_.argmin() == 2


@pytest.mark.parametrize("y", [["a"] * 9 + ["b"], ["a"] * 7 + ["b", "b", "c"], list("aabbccddee")])
def test_classes_rarer_than_the_folds(data, y):
    model = ClusteredVotingClassifier([LogisticRegression(), *voters()[::2]]).fit(data[0][:10], y)
    assert model.classes_.tolist() == sorted(set(y))
    assert set(model.run_.decisions) <= set(y)
    assert model.predict_proba(data[0][:3]).shape == (3, len(set(y)))


def test_voters_see_the_original_labels_and_frame_with_patch_classifiers_among_them():
    table = pbayes.read_table("tic-tac-toe").iloc[::8]
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    constant = DummyClassifier(strategy="constant", constant=y.value_counts().idxmin())
    model = ClusteredVotingClassifier([constant, constant, pbayes.PatchClassifier()], cv=2).fit(
        X, y
    )
    assert model.weights_.argmax() == 2
    assert model.estimators_[2].feature_names_in_.tolist() == list(X.columns)
    assert_array_equal(model.predict(X), model.estimators_[2].predict(X))


def test_frozen_voters_are_not_refitted_and_may_know_more_classes(data):
    X, y = data
    fitted = [voter.fit(X[:90], y[:90]) for _, voter in voters()]
    rows = 90 + np.flatnonzero(y[90:] != "cat")
    model = ClusteredVotingClassifier([FrozenEstimator(m) for m in fitted], 4).fit(X[rows], y[rows])
    opinions = np.column_stack([voter.predict(X[rows]) for voter in fitted])
    assert_allclose(model.weights_, voting.run(opinions, 4, y[rows]).weights[-1], rtol=1e-12)
    assert model.classes_.tolist() == NAMES.tolist()


@pytest.mark.parametrize("rule", ["bounded", "dirichlet"])
def test_partial_fit_orders_each_batch_and_carries_the_weights_on(rule):
    model, state = ClusteredVotingClassifier(readers(), 4, rule=rule), None
    for night in range(3):
        opinions, labels = cases.ensemble(night, silence=0.2)
        labels = None if night == 1 else labels
        model.partial_fit(opinions, labels, classes=[0, 1, 2])
        run = voting.run(
            opinions, 4, labels, rule=rule, classes=range(3), ties="lowest-class", state=state
        )
        state = run.state
        assert_allclose(model.run_.weights, run.weights, rtol=1e-12)
    assert model.fit(opinions, labels).run_.weights[0].tolist() != run.weights[0].tolist()


def test_a_refused_batch_leaves_the_weights_alone():
    opinions, labels = cases.ensemble(0)
    model = ClusteredVotingClassifier(readers()).fit(opinions, labels)
    before = model.weights_.copy()
    with pytest.raises(InputError, match="classes="):
        model.partial_fit(opinions, labels + 1)
    assert_array_equal(model.weights_, before)


@pytest.mark.parametrize("rule", ["bounded", "dirichlet"])
def test_predict_is_the_argmax_of_predict_proba_with_ties_and_abstentions(rule):
    model = ClusteredVotingClassifier(readers(), rule=rule).fit(
        [[0] * 5, [1] * 5, [2] * 5], [0, 1, 2]
    )
    opinions, _ = cases.ensemble(1, silence=0.5)
    proba = model.predict_proba(opinions)
    votes = (opinions[:, :, None] == np.arange(3)).sum(axis=1)
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(opinions), proba.argmax(axis=1))
    assert_array_equal(model.predict(opinions), votes.argmax(axis=1))


def test_ordinal_text_and_the_papers_feedback():
    opinions, labels = cases.ensemble(2)
    scale = np.array(["low", "middle", "high"])
    model = ClusteredVotingClassifier(readers(), 4, ordinal=list(scale), feedback="decisions")
    model.fit(pd.DataFrame(scale[opinions]), scale[labels])
    run = voting.run(opinions, 4, ordinal=True, ties="lowest-class")
    assert_allclose(model.run_.weights, run.weights, rtol=1e-12)
    assert_array_equal(model.run_.decisions, scale[run.decisions])


def test_voters_settings_can_be_searched():
    model = clone(ClusteredVotingClassifier(voters()))
    model.set_params(tree__max_depth=2, ridge=LogisticRegression(), ridge__C=3, n_clusters=5)
    params = model.get_params()
    assert (params["tree__max_depth"], params["ridge__C"], params["n_clusters"]) == (2, 3, 5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": [GaussianNB()]}, "at least 2 voters"),
        ({"estimators": [GaussianNB(), LinearRegression()]}, "Give a classifier"),
        ({"estimators": [GaussianNB(), GaussianNB]}, "Give a classifier instance"),
        ({"estimators": [("a", GaussianNB()), ("a", GaussianNB())]}, "different names"),
        ({"estimators": [FrozenEstimator(DummyClassifier().fit([[0]], [5]))] * 2}, "same labels"),
        ({"n_clusters": 0}, "at least 1"),
        ({"feedback": "none"}, "Choose from"),
        ({"ordinal": True}, "order is unknown"),
        ({"cv": [(np.arange(120), np.arange(9))]}, "trained on"),
    ],
)
def test_bad_settings(data, settings, message):
    with pytest.raises(InputError, match=message):
        ClusteredVotingClassifier(**{"estimators": voters(), **settings}).fit(*data)


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda voter: voter])
def test_a_loaded_patch_model_can_be_a_voter(wrap):
    X, y = {"a": ["u", "v"] * 10}, [0, 1] * 10
    backwards = pbayes.PatchClassifier().fit(X, y[::-1]).model_
    model = pbayes.ClusteredVotingClassifier([wrap(backwards), pbayes.PatchClassifier()]).fit(X, y)
    assert model.predict(X).tolist() == y


def test_a_bayesian_rule_takes_the_easiest_rows_first_in_a_batch_without_labels():
    opinions, labels = cases.ensemble(0)
    model = ClusteredVotingClassifier(readers(), 5, rule="beta").fit(opinions, labels)
    assert (np.diff(model.run_.disagreement[model.run_.order]) <= 0).all()
    model.partial_fit(opinions)
    assert (np.diff(model.run_.disagreement[model.run_.order]) >= 0).all()
