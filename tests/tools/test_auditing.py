import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import pbayes
from pbayes import InputError, patches


def customers(n_rows, seed, fault=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "region": pd.Categorical(rng.choice(["north", "south", "east"], n_rows)),
            "plan": pd.Categorical(rng.choice(["basic", "plus", "pro"], n_rows)),
            "age": rng.integers(18, 78, n_rows),
        }
    )
    score = (X["plan"] == "basic") - (X["age"] - 45) / 25
    proba = expit(score + fault * ((X["region"] == "north") & (X["plan"] == "pro"))).to_numpy()
    return X, (rng.random(n_rows) < proba).astype(int), proba


def test_finds_and_repairs_a_fault_planted_in_gradient_boosting():
    X, y, _ = customers(20_000, 0, fault=-1.5)  # its training labels are wrong in one subgroup
    with threadpool_limits(1):  # OpenMP crawls when other tests use the cores
        boosted = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(X, y)
    X, y, _ = customers(2000, 1)
    result = pbayes.audit(X, y, boosted.predict_proba(X))
    [finding] = result.findings.to_dict("records")
    assert (finding["condition"], finding["class"]) == ("region = north and plan = pro", 1)
    assert finding["lower"] < np.exp(1.5) < finding["upper"]

    covered = ((X["region"] == "north") & (X["plan"] == "pro")).to_numpy()
    exact = patches.posterior(boosted.predict_proba(X)[covered, 1], y[covered])
    assert finding["log_bayes_factor"] == pytest.approx(exact.log_bayes_factor, abs=1e-3)

    X, y, truth = customers(5000, 2)
    base = boosted.predict_proba(X)
    repaired = log_loss(y, result.repair.predict_proba(X, base))
    assert repaired - log_loss(y, truth) < (log_loss(y, base) - log_loss(y, truth)) / 4


def test_two_faults_one_behind_a_threshold():
    X, y, truth = customers(2000, 3)
    wrong = expit(logit(truth) + 1.5 * (X["age"] >= 58) - (X["region"] == "east"))
    found = pbayes.audit(X, y, wrong).findings
    assert found["class"].tolist() == [0, 1]
    assert found["condition"][0] in ("age >= 57", "age >= 58", "age >= 59")
    assert found["condition"][1] == "region = east"


def test_a_fault_in_one_of_three_classes():
    rng = np.random.default_rng(0)
    X = {"a": rng.integers(3, size=250), "b": rng.integers(3, size=250)}
    scores = rng.normal(size=(250, 3))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    scores[X["b"] == 1, 2] -= 2.5
    found = pbayes.audit(X, y, softmax(scores, axis=1)).findings
    assert (found["condition"].tolist(), found["class"].tolist()) == (["b = 1"], [2])


def test_false_alarms_on_a_calibrated_model_stay_below_the_level():
    alarms = [
        len(pbayes.audit(*customers(250, seed), n_bins=3).findings) > 0 for seed in range(200)
    ]
    assert np.mean(alarms) <= 0.05


def test_without_a_finding_the_repair_changes_nothing(tmp_path):
    X, y, truth = customers(250, 0)
    pbayes.audit(X, y, truth).repair.save(tmp_path / "repair.json")
    np.testing.assert_allclose(
        pbayes.load(tmp_path / "repair.json").predict_proba(X, truth)[:, 1], truth
    )


def test_bad_input():
    X, y, truth = customers(50, 0)
    for proba, settings, message in [
        (None, {}, "held-out"),
        (truth[1:], {}, "shape"),
        (truth * 100, {}, "between 0 and 1"),
        (truth, {"level": 5}, "level"),
    ]:
        with pytest.raises(InputError, match=message):
            pbayes.audit(X, y, proba, **settings)
