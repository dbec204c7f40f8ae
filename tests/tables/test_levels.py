"""Values at prediction that stand for a level, zones, and the levels that are too rare to keep."""

import pickle
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import pbayes
from pbayes import BayesianPatchClassifier, InputError, PatchClassifier, PbayesWarning
from pbayes.conditions import Equals
from pbayes.estimators.bayesian_draws import model_from_draws
from pbayes.exact.lists import posterior_of
from pbayes.sampler.chains import ChainDraws
from pbayes.sampler.model import N_PLACES, Lists, scores
from tests.oracles import FIXTURES
from tests.tables.test_encoding import learn

pytestmark = pytest.mark.filterwarnings("error::pbayes.PbayesWarning")


def fitted_on(values, **settings):
    """A model in which the first of the values is the only one of its class."""
    column = pd.Series(values).repeat(20)
    return PatchClassifier(**settings).fit({"x": column}, column == column.iloc[0])


@pytest.mark.parametrize(
    ("levels", "others"),
    [
        (["yes", "no"], ["YES", " No "]),
        (["Yes", "No"], [True, False]),
        (["Straße", "école"], ["STRASSE", "E\u0301COLE"]),
        (["οδός", "kırmızı"], ["ΟΔΌΣ", "KIRMIZI"]),
        (pd.to_timedelta([1, 7], "D"), ["1 days 00:00:00", "168:00:00"]),
        (
            ["2024-03-01 08:00-07:00", "2024-03-02 08:00-07:00"],
            pd.to_datetime(["2024-03-01 15:00", "2024-03-02 15:00"], utc=True),
        ),
    ],
)
def test_a_value_stands_for_the_only_level_that_is_like_it(levels, others, tmp_path):
    fitted_on(levels).save(tmp_path / "model.json")
    model = pbayes.load(tmp_path / "model.json")
    expected = model.predict_proba({"x": levels})
    assert expected[0, 1] > 0.9 > 0.1 > expected[1, 1]
    np.testing.assert_array_equal(model.predict_proba({"x": others}), expected)


def test_levels_that_differ_in_case_stay_apart_even_in_a_compact_model():
    model = fitted_on(["red", "Red", *"abcdefghijklmnopqrstuv"])
    small = pbayes.compact(model, {"x": list(model.model_.columns[0].levels)}, 2).model
    assert small.columns[0].has_more_levels
    for each in (model, small):
        with pytest.warns(PbayesWarning, match="'RED' in 'x'"):
            red, capital, upper = each.predict_proba({"x": ["red", "Red", "RED"]})[:, 1]
        assert red > 0.9 > 0.51 > max(capital, upper)


def test_own_conditions_and_later_batches_take_a_value_as_its_level():
    model = fitted_on(["yes", "no"], degree=0, conditions=[Equals("x", "yes")])
    model.partial_fit({"x": ["YES", "No"]}, [True, False])
    assert model.model_.columns[0].levels == ("no", "yes")
    assert model.predict_proba({"x": ["YES"]})[0, 1] > 0.9


def test_a_file_of_an_earlier_version_still_minds_case_and_not_zones():
    columns = pbayes.load(FIXTURES / "models-v2/bayesian.json").columns
    assert {(column.matches_loosely, column.zone) for column in columns} == {(False, None)}
    model = fitted_on(["yes", "no"]).model_
    model = replace(model, columns=(replace(model.columns[0], matches_loosely=False),))
    with pytest.warns(PbayesWarning, match="'YES' in 'x'"):
        assert model.predict_proba({"x": ["YES"]})[0, 1] == 0.5


@pytest.mark.parametrize("n_times", [3, 30])
@pytest.mark.parametrize("form", [pd.Series, lambda times: times.astype(str)])
def test_a_zone_may_change_but_not_come_or_go(n_times, form):
    zoned = pd.date_range("2024-03-09", periods=n_times, freq="5h", tz="America/Denver")
    local = zoned.tz_localize(None)
    model = fitted_on(form(zoned))
    np.testing.assert_array_equal(
        model.predict_proba({"x": form(zoned.tz_convert("Asia/Kolkata"))}),
        model.predict_proba({"x": zoned}),
    )
    with pytest.raises(InputError, match=r"'x' had a time zone in training \(UTC-0[67]:00\)"):
        model.predict({"x": form(local)})
    with pytest.raises(InputError, match=r"'x' had no time zone.*the zone UTC-07:00"):
        fitted_on(form(local)).partial_fit({"x": form(zoned)}, [True] * n_times)
    with pytest.raises(InputError, match=r"with a zone, such as.*and without"):
        fitted_on([*form(zoned), *form(local)])
    with pytest.raises(InputError, match="now has the number 45400"):
        model.predict({"x": [45400]})


def visits(seed, n_rows=600):
    """Patients who come about twice each, and three desks that write very often."""
    rng = np.random.default_rng(seed)
    who = rng.integers(300, size=n_rows)
    email = np.where(
        rng.random(n_rows) < 0.6, [f"desk{i % 3}" for i in who], [f"p{i}@" for i in who]
    )
    return pd.DataFrame({"email": email, "age": 20 + who % 7}), who % 3 == 0


@pytest.mark.parametrize("dtype", [object, "category"])
def test_rare_levels_are_in_nothing_that_a_model_gives_away(dtype, tmp_path):
    X, y = visits(0)
    X = X.astype({"email": dtype})
    model = PatchClassifier(2).fit(X, y).partial_fit(*visits(1, 100))
    assert model.model_.columns[0].levels == ("desk0", "desk1", "desk2")
    assert model.predict_proba(X)[X["email"] == "desk0", 1].min() > 0.9  # and with no warning
    for each in (model.model_, pbayes.compact(model, X, 5).model):
        each.save(tmp_path / "model.json")
        assert "desk0" in (tmp_path / "model.json").read_text()
        assert (
            "@" not in f"{(tmp_path / 'model.json').read_text()}{each.to_sql('t')}{each.effects()}"
        )
    stored = pickle.dumps(model)
    assert not any(
        email.encode() in stored
        for email in X["email"]
        if len(email) == len("p123@") and "@" in email
    )
    assert pbayes.evaluate(PatchClassifier(), X, y, n_folds=2).classes.tolist() == [False, True]


def test_which_levels_are_kept():
    few, many = [f"v{i}" for i in range(25)], [f"v{i}" for i in range(26)]
    assert len(learn(few * 2).levels) == 25
    assert len(learn(many * 5 + ["rare"] * 4).levels) == 26
    assert len(learn(many, weight=[5] * 25 + [4]).levels) == 25
    assert len(learn(many * 2, x="nominal").levels) == 26
    assert {"V1", "v1"} < set(learn(many * 5 + ["V1"]).levels)
    for weight in (None, [100.5] * 52):
        with pytest.warns(PbayesWarning, match="Left out most values of 'x'"):
            assert learn(many * 2, weight=weight).levels == ()


def test_a_stream_learns_a_level_once_enough_rows_have_held_it():
    X, y = {"x": [f"v{i}" for i in range(30)] * 2}, np.arange(60) % 2
    with pytest.warns(PbayesWarning, match="Left out most values"):
        model = PatchClassifier(2).fit(X, y)
    assert model.predict_proba(X).std() == 0
    for _ in range(3):
        assert not model.model_.columns[0].levels
        model.partial_fit(X, y)
    assert model.score(X, y) == 1


def test_a_stream_forgets_the_rare_levels_that_it_kept_while_they_were_few():
    X, y = visits(0, 120)
    X.loc[:9, "email"] = "desk0"
    model, n_levels = PatchClassifier(2), []
    for first in range(0, len(X), 10):
        model.partial_fit(X[first : first + 10], y[first : first + 10], classes=[False, True])
        n_levels.append(len(model.model_.columns[0].levels))
    assert max(n_levels) > 20
    assert "@" not in str(model.explain())
    assert "@" not in repr(model._earlier_rows.groups)
    desk = model.model_.conditions.index(Equals("email", "desk0"))
    assert model.model_.patches.support[desk] == (X["email"] == "desk0").sum()


def test_a_column_without_any_level_is_idle_in_a_design_and_an_audit():
    X, y = visits(0)
    X["email"] = [f"p{i // 2}@" for i in range(len(X))]
    with pytest.warns(PbayesWarning, match="Left out most values of 'email'"):
        model, found = PatchClassifier(2).fit(X, y), pbayes.audit(X, y, np.full((len(y), 2), 0.5))
    proba = pbayes.patches.predict(model.design(X), model.model_.patches.theta)
    np.testing.assert_allclose(proba, model.predict_proba(X), atol=1e-6)
    assert found.findings["condition"].str.startswith("age").tolist()[:1] == [True]


@pytest.mark.parametrize("gaps", [[], [None] * 40])
def test_the_patches_of_a_draw_give_its_scores_on_rare_levels_too(gaps):
    rng = np.random.default_rng(0)
    shops = [*np.repeat([f"s{i}" for i in range(26)], 150), *map(str, range(20)), *gaps]
    X = pd.DataFrame({"shop": shops, "day": rng.choice(["a", "b"], len(shops))})
    y = np.arange(len(X)) % 2
    data, posterior = posterior_of(BayesianPatchClassifier(), X, y, None, None)
    design = posterior.design
    drawn = Lists(
        intercept=rng.normal(size=1),
        terms=rng.integers(len(design.terms.share), size=(1, 9, N_PLACES)) * [1, 1, 0, 0],
        is_on=np.ones((1, 9), bool),
        theta=rng.normal(size=(1, 9)),
        effects=rng.normal(size=(1, design.effects.n_cells.sum())),
        pair_gate=np.flatnonzero(design.terms.column == 1)[None, :1],
        pair_effect=np.zeros((1, 1), int),
        pair_is_on=np.ones((1, 1), bool),
        pair_theta=rng.normal(size=(1, 1, design.effects.n_cells[0])),
        effect_tau=None,
        pair_tau=None,
        parameters=np.zeros(0),
    )
    draws = ChainDraws(drawn, None, np.ones((1, 9)), None, None)
    model = model_from_draws(jax.tree.map(lambda x: x[None, None], draws), posterior, data)
    assert design.pooled == {0}
    np.testing.assert_allclose(model.scores(data.frame)[:, 1], scores(design, drawn)[0], atol=1e-4)
