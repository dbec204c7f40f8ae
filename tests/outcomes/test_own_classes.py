import sqlite3
from contextlib import closing
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import pbayes
from pbayes import BayesianPatchClassifier, InputError, PbayesWarning
from pbayes.report.models import ExplainedRows, explain_report
from pbayes.report.sections import Section

pytestmark = pytest.mark.optimised


@dataclass(frozen=True)
class Logit:
    def sizes(self, n_classes):
        return 1, 0

    def log_density(self, scores, y, parameters):
        return jax.nn.log_sigmoid(jnp.where(y == 1, scores[0], -scores[0]))


@dataclass(frozen=True)
class Probit(Logit):
    def log_density(self, scores, y, parameters):
        return jax.scipy.stats.norm.logcdf(jnp.where(y == 1, scores[0], -scores[0]))


@dataclass(frozen=True)
class Ordinal:
    score_names = ("severity",)

    def sizes(self, n_classes):
        return 1, n_classes - 2

    def log_density(self, scores, y, parameters):
        cuts = jnp.concatenate(
            [jnp.array([-1e4, 0]), jnp.exp(parameters).cumsum(), jnp.ones(1) * 1e4]
        )
        lower, upper = cuts[y], cuts[y + 1]
        inside = jax.nn.log_sigmoid(upper - scores[0]) + jax.nn.log_sigmoid(scores[0] - lower)
        return inside + jnp.log(-jnp.expm1(lower - upper))


@dataclass(frozen=True)
class Poisson(Logit):
    def log_density(self, scores, y, parameters):
        return jax.scipy.stats.poisson.logpmf(y, jnp.exp(scores[0]))


def classifier(likelihood, **settings):
    return BayesianPatchClassifier(8, likelihood=likelihood, random_state=0, **settings)


RNG = np.random.default_rng(0)
X = pd.DataFrame({"desk": RNG.choice(list("abc"), 900), "shift": RNG.choice(list("uv"), 900)})
SCORE = 2.0 * (X["desk"] == "a").to_numpy() - 0.5
BASE = RNG.choice([0.03, 0.5, 0.97], 900)
Y = np.where(RNG.logistic(size=900) < logit(BASE) + SCORE, "yes", "no")
GRADES = ["low", "mid", "high"]


def test_the_default_written_by_hand_gives_the_defaults_results(tmp_path):
    weight = np.arange(900) % 3
    default, own = (
        classifier(likelihood, n_sweeps=600, n_draws=800, class_weight={"yes": 2}).fit(
            X, Y, weight, BASE
        )
        for likelihood in (None, Logit())
    )
    own.save(tmp_path / "own.json")
    loaded = pbayes.load(tmp_path / "own.json", likelihood=Logit())
    np.testing.assert_array_equal(loaded.predict_proba(X, BASE), own.predict_proba(X, BASE))

    def results(model):
        [rule], [row] = model.explain(top=1), model.explain(X[:1], BASE[:1], top=0)
        contributions, small = (
            model.contributions(X, BASE),
            pbayes.compact(model, X, 2, base_proba=BASE),
        )
        data = model.to_arviz(X, BASE, y=Y)
        return {
            "rule": str(rule).partition("×")[0],
            "proba": model.predict_proba(X, BASE),
            "interval": model.predict_interval(X, BASE),
            "theta": rule.theta / 3,
            "row": row.score / 3,
            "effect": model.effects()["desk"].effect / 3,
            "contributions": contributions.values / 3,
            "base": contributions.base,
            "compact": small.model.predict_proba(X, BASE),
            "arviz": data.posterior["probability"].mean(["chain", "draw"]),
            "log likelihood": data.log_likelihood["y"].mean(["chain", "draw"]),
        }

    expected, found = results(default), results(own)
    assert found.pop("rule") == expected.pop("rule") == "desk = a: odds of yes "
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=0.04, err_msg=name)


def test_the_default_written_by_hand_runs_as_sql():
    model = classifier(Logit(), n_draws=4).fit(X, Y)
    with closing(sqlite3.connect(":memory:")) as db:
        X.to_sql("t", db, index=False)
        found = pd.read_sql(model.to_sql("t"), db)
    np.testing.assert_allclose(found[["p_no", "p_yes"]], model.predict_proba(X))
    assert model.scorecard(X).largest_gap < 0.01


def test_a_probit_is_not_spoken_of_as_odds(tmp_path):
    y = RNG.normal(size=900) < SCORE
    model = classifier(Probit(), spread=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], norm.cdf(model.model_.scores(X)[:, 1]))
    with pytest.raises(InputError, match="Points cannot say"):
        model.scorecard()
    [rule] = model.explain(top=1)
    assert str(rule).startswith("desk = a: score of True +")
    assert (rule.multiplier, rule.theta) == (None, pytest.approx(2, abs=0.3))
    with pytest.raises(InputError, match="own likelihood"):
        model.to_sql("t")

    small = pbayes.compact(model, X, 3).model
    small.save(tmp_path / "small.json")
    found = pbayes.load(tmp_path / "small.json").predict_proba(X)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=0.02)

    model.save(tmp_path / "model.json")
    with pytest.raises(InputError, match=r"'Probit'.*likelihood=\.\.\."):
        pbayes.load(tmp_path / "model.json")
    with pytest.raises(InputError, match="other values than 'Probit'"):
        pbayes.load(tmp_path / "model.json", likelihood=Logit())


@pytest.fixture(scope="module")
def graded():
    grade = np.searchsorted([0, 1.5], SCORE + np.random.default_rng(1).logistic(size=900))
    y = pd.Series(pd.Categorical.from_codes(grade, GRADES, ordered=True))
    truth = np.diff(expit([0, 1.5] - SCORE[:, None]), prepend=0, append=1)[:, [2, 0, 1]]
    return y, truth, classifier(Ordinal()).fit(X, y)


def test_an_ordinal_score_keeps_the_declared_order_and_its_own_name(graded, tmp_path):
    y, truth, model = graded
    assert model.classes_.tolist() == sorted(GRADES)
    assert np.abs(model.predict_proba(X) - truth).max() < 0.08
    assert str(model.explain()[0]).startswith("desk = a: severity +")
    assert model.contributions(X).classes.tolist() == ["severity"]

    declared = classifier(Ordinal(), classes=GRADES).fit(X, y.astype(str))
    declared.save(tmp_path / "model.json")
    loaded = pbayes.load(tmp_path / "model.json", likelihood=Ordinal())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.warns(PbayesWarning, match="alphabetical"):
        classifier(Ordinal()).fit(X, y.astype(str))


def test_a_report_speaks_of_the_likelihoods_own_score(graded):
    model = graded[2].model_
    rows = ExplainedRows(X, None, dict(enumerate(model.explain(X[:1], top=3), 1)), 1)
    page = explain_report(model, "model", 5, rows, [], None)
    words = str([vars(section) for section in page.sections if isinstance(section, Section)])
    assert "Severity" in words
    assert "odds" not in words.lower()


def test_any_likelihood_keeps_a_base_that_is_right_and_mends_one_that_is_not(graded):
    y, truth, _ = graded
    model = classifier(Ordinal())
    assert np.abs(model.fit(X, y, base_proba=truth).predict_proba(X, truth) - truth).max() < 0.06
    blind = np.tile(truth.mean(axis=0), (900, 1))
    assert np.abs(model.fit(X, y, base_proba=blind).predict_proba(X, blind) - truth).max() < 0.1
    draws = model.to_arviz(X, blind, y=y)
    loss = -draws.log_likelihood["y"].mean("row")
    np.testing.assert_allclose(loss, draws.posterior["training_loss"], atol=1e-4)


def test_a_fit_checks_the_likelihood():
    with pytest.raises(InputError, match=r"add up to 1.*BayesianPatchRegressor"):
        classifier(Poisson()).fit(X, RNG.choice([0, 3, 7], 900))


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_a_numpyro_distribution_serves_the_classifier(tmp_path):
    rows, grades = {"a": ["x", "y"] * 100}, [0, 2, 1, 2, 0, 1, 0, 2] * 25
    binomial = pbayes.sampler.from_distribution(lambda s, _: dist.Binomial(2, logits=s[0]))
    settings = {"n_sweeps": 30, "n_chains": 1, "random_state": 0}
    model = pbayes.BayesianPatchClassifier(4, likelihood=binomial, **settings).fit(rows, grades)
    expected = np.array([[49, 14, 1], [1, 14, 49]]) / 64
    model.model_.save(tmp_path / "model.json")
    for each in (model, pbayes.load(tmp_path / "model.json", likelihood=binomial)):
        np.testing.assert_allclose(each.predict_proba({"a": ["x", "y"]}), expected, atol=0.03)
