import numpy as np
import pandas as pd
import pytest

import pbayes
from pbayes.conditions import AtLeast, Below, Missing
from pbayes.model.conditions import terms

pytestmark = pytest.mark.optimised


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.exponential(6, 4000).round(), "pay": rng.normal(size=4000)})
    X["age"], X["owner"] = rng.uniform(-2, 2, 4000), rng.choice(["no", "yes"], 4000, p=[0.7, 0.3])
    X.loc[rng.random(4000) < 0.1, "pay"] = np.nan
    score = X["age"] ** 2 - np.log1p(X["years"]) - X["pay"].fillna(-3) - (X["owner"] == "yes")
    y = np.where(rng.logistic(size=4000) < score, "bad", "good")
    return X, pbayes.BayesianPatchClassifier(8, n_chains=2, random_state=0).fit(X, y)


def test_a_rule_on_one_column_is_a_contrast_of_the_whole_model(fitted):
    X, model = fitted
    rules = [
        rule for rule in model.explain() if len({t.column for t in terms(rule.condition)}) == 1
    ]
    for rule in rules[:8]:
        column, covered = terms(rule.condition)[0].column, rule.condition.covers(X)
        others = ~covered & X[column].notna().to_numpy()
        assert rule.support == pytest.approx(covered.sum(), abs=0.01)
        assert covered.mean() <= 0.5

        def mean_log_odds(rows, column=column):
            """Of all rows, with the column's values drawn from these."""
            values = np.random.default_rng(0).permutation(np.resize(X[column][rows], len(X)))
            return np.diff(model.model_.scores(X.assign(**{column: values}))).mean()

        difference = mean_log_odds(covered) - mean_log_odds(others)
        assert rule.theta == pytest.approx(
            difference if rule.label == "good" else -difference, abs=0.1
        )
        assert rule.interval[0] < rule.multiplier < rule.interval[1]


def test_the_leading_rules_show_gaps_and_both_arms_of_a_curve_but_no_opposite(fitted):
    found = [
        (type(rule.condition), rule.condition.column, rule.label)
        for rule in fitted[1].explain(top=8)
        if len(terms(rule.condition)) == 1
    ]
    assert {(Missing, "pay", "bad"), (Below, "age", "bad"), (AtLeast, "age", "bad")} <= set(found)
    assert [label for _, column, label in found if column == "owner"] == ["good"]
    assert (AtLeast, "years", "bad") not in found


def test_a_compact_model_does_not_hide_a_gap_behind_two_thresholds(fitted):
    X, model = fitted
    lone = [c for c in pbayes.compact(model, X, 20).model.conditions if len(terms(c)) == 1]
    kinds = {type(condition) for condition in lone if condition.column == "pay"}
    assert Missing in kinds
    assert not {Below, AtLeast} <= kinds
