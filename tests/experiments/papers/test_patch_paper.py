import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import pbayes
from pbayes.experiments.papers import patch_claims, patch_experiment
from pbayes.experiments.papers.datasets import DataSet
from pbayes.experiments.papers.methods import METHODS, Holdout, penalty, tuned_c
from pbayes.experiments.papers.patch_experiment import (
    CURVE_SETS,
    FULL,
    Measured,
    PatchPlan,
    measure,
)
from pbayes.experiments.papers.patch_tables import ratio_and_se
from pbayes.experiments.papers.printed import ERRORS
from pbayes.tables.frames import as_frame

RIVALS = ("NB", "AODE", "Lg", "Lg tuned")
PLAN = PatchPlan(CURVE_SETS, n_folds=3, n_runs=2, n_sizes=3)


def simulated(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(n_rows, 4))
    y = rng.random(n_rows) < expit(bits @ [2, -2, 1, 0])
    return DataSet(pd.DataFrame(bits).astype(str).astype("category"), y.astype(np.intp))


def test_lg_is_the_maximum_likelihood_fit():
    X, y = simulated(150)
    design = np.column_stack([np.ones(150), X.astype(int)])
    best = minimize(lambda w: np.logaddexp(0, (1 - 2 * y) * (design @ w)).sum(), np.zeros(5)).x
    rows = np.arange(150)
    found = METHODS["Lg"](Holdout(as_frame(X), rows, y, rows, 2, 0))
    np.testing.assert_allclose(found[:, 1], expit(design @ best), atol=1e-4)


@pytest.mark.parametrize("slope", [0, 1, 8])
def test_the_warm_path_finds_the_c_of_a_grid_search(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = (rng.random(200) < expit(slope * X[:, 0])).astype(int)
    grid = [{name: [value]} for c in np.logspace(-2, 4, 7) for name, value in penalty(c).items()]
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(), grid, scoring="neg_log_loss", cv=folds).fit(X, y)
    assert penalty(tuned_c(X, y, 2, seed=0)) == search.best_params_


@pytest.mark.parametrize("method", RIVALS)
@pytest.mark.parametrize("labels", [[2, 2], [0, 2], [2, 2, 2, 0]])
def test_a_few_rows_that_lack_classes_are_enough(method, labels):
    split = Holdout(
        as_frame(simulated(20).X), np.arange(len(labels)), np.array(labels), np.arange(5, 20), 3, 0
    )
    proba = METHODS[method](split)
    np.testing.assert_allclose(proba.sum(axis=1), np.ones(15))
    assert proba[:, 2].mean() > proba[:, 1].mean()


@pytest.fixture
def calls(monkeypatch):
    """Replace each method by one that always says class 0, and list the splits that they get."""
    seen = []

    def always_zero(split):
        seen.append(split)
        return np.tile([0.8, 0.2], (len(split.test), 1))

    for method in METHODS:
        monkeypatch.setitem(METHODS, method, always_zero)
    monkeypatch.setattr(patch_experiment, "NOMINAL_SETS", ())
    monkeypatch.setitem(vars(pbayes), "__version__", "1")
    return seen


def data(seed=0):
    return {name: simulated(100, seed + i) for i, name in enumerate(CURVE_SETS)}


def test_every_row_is_scored_once_and_never_by_a_model_that_saw_it(calls):
    found, y = measure(data(), PLAN, 0, None, print), data()["vote"].y
    np.testing.assert_array_equal(found.errors["vote"]["PL2"], 100 * y)
    np.testing.assert_allclose(found.losses["vote"]["PL2"], -np.log(np.where(y, 0.2, 0.8)))
    assert all(sorted([*split.train, *split.test]) == [*range(100)] for split in calls)
    assert found.sizes["vote"].tolist() == [2, 9, 90]
    last = [100 * data()["kr-vs-kp"].y[split.test].mean() for split in calls[-3:]]
    np.testing.assert_allclose(found.curves["kr-vs-kp"]["PL2"][-1], last)
    assert len({tuple(split.train) for split in calls if len(split.train) == 9}) == PLAN.n_runs


def test_a_stopped_run_resumes_with_nothing_lost_or_repeated(calls, tmp_path):
    whole, n_calls = measure(data(), PLAN, 0, None, print), len(calls)

    def stop(text):
        if text.startswith("5 of 20 cells"):  # the first batch of the curves
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure(data(), PLAN, 0, tmp_path, stop)
    assert n_calls < len(calls) < 2 * n_calls
    resumed = measure(data(), PLAN, 0, tmp_path, print)
    assert len(calls) == 2 * n_calls
    np.testing.assert_equal(vars(resumed), vars(whole))

    cut, changed, foreign = sorted(tmp_path.glob("1-*/batches/*"))[:3]
    cut.write_text(cut.read_text()[:-9])
    changed.write_text(changed.read_text().replace("100.0", "0.0", 1))
    foreign.write_text("[]")
    with pytest.warns(pbayes.PbayesWarning, match="cannot be read"):
        mended = measure(data(), PLAN, 0, tmp_path, print)
    np.testing.assert_equal(vars(mended), vars(whole))
    assert len(calls) == 2 * n_calls + 3 * len(METHODS)


@pytest.mark.parametrize("change", ["cells", "seed", "version"])
def test_a_checkpoint_of_another_run_is_not_used(change, calls, tmp_path, monkeypatch):
    measure(data(), PLAN, 0, tmp_path, print)
    n_calls, sets = len(calls), data()
    if change == "cells":
        sets = {
            name: DataSet(X.iloc[::-1].reset_index(drop=True), y) for name, (X, y) in sets.items()
        }
    if change == "version":
        monkeypatch.setitem(vars(pbayes), "__version__", "2")
    measure(sets, PLAN, int(change == "seed"), tmp_path, print)
    assert len(calls) == 2 * n_calls


def test_the_ratios_standard_error_is_its_spread_over_new_rows():
    rng = np.random.default_rng(0)
    found = [
        ratio_and_se({"zoo": 100 * (rng.random(101) < 0.1), "vote": 100 * (rng.random(435) < 0.3)})
        for _ in range(1000)
    ]
    ratios, ses = np.transpose(found)
    assert ratios.mean() == pytest.approx((10 / 6.8 + 30 / 9.9) / 2, rel=0.02)
    assert ses.mean() == pytest.approx(ratios.std(), rel=0.1)


def invented(errors, vote, kr_vs_kp):
    """Results with these errors, as shares of the printed NB's, and with these straight curves."""
    rng, rows = np.random.default_rng(0), np.arange(10_000) / 100
    methods = ("NB", "Lg", "Lg tuned", "PL1", "PL2")
    return Measured(
        errors={
            name: {m: 100.0 * (rows < share * ERRORS[name]["NB"]) for m, share in errors.items()}
            for name in ERRORS
        },
        losses={},
        curves={
            name: {
                m: np.linspace(*end, 10) + rng.normal(0, 0.1, (20, 10))
                for m, end in zip(methods, ends, strict=True)
            }
            for name, ends in {"vote": vote, "kr-vs-kp": kr_vs_kp}.items()
        },
        percents=FULL.percents,
        sizes={},
        weka_folds={},
    )


def test_each_claim_follows_the_results():
    as_claimed = invented(
        {"NB": 1, "AODE": 0.7, "Lg": 0.65, "Lg tuned": 0.3, "PL1": 0.6, "PL2": 0.5},
        vote=[(30, 10), (30, 4), (1, 1), (15, 4), (15, 4)],
        kr_vs_kp=[(30, 12), (30, 2), (1, 1), (15, 5), (15, 2)],
    )
    found = {f.name: f.by_setting for f in patch_claims.judge(as_claimed)}
    last_row = found.pop("last-row")["Lg"].checks  # Lg's printed errors average 0.80, not 0.64
    assert [round(check.estimate, 2) for check in last_row] == [0, 0, 0, 0, 0.16]
    sometimes = found.pop("lg-sometimes-wins")
    assert [evidence.verdict for evidence in sometimes.values()] == ["does not hold", "holds"]
    assert {outcomes["Lg"].verdict for outcomes in found.values()} == {"holds"}
    assert found["small-samples"]["Lg tuned"].verdict == "does not hold"

    otherwise = invented(
        {"NB": 1, "AODE": 0.7, "Lg": 0.65, "Lg tuned": 0.3, "PL1": 0.9, "PL2": 1.1},
        vote=[(10, 3), (30, 4), (1, 1), (15, 8), (15, 4)],
        kr_vs_kp=[(10, 3), (30, 9), (1, 1), (15, 5), (15, 2)],
    )
    found = {f.name: f.evidence.verdict for f in patch_claims.judge(otherwise)}
    assert found.pop("lg-sometimes-wins") == "holds"
    assert found == dict.fromkeys(found, "does not hold")
