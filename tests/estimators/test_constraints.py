"""Constrained models on a truth that breaks every constraint, held to them on a fine grid."""

import itertools
import json
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import pbayes
from pbayes import BayesianPatchClassifier, BayesianPatchRegressor, InputError
from pbayes.estimators.bayesian_constraints import list_signs
from pbayes.model.conditions import terms
from pbayes.sampler import from_distribution
from pbayes.tables.constraints import Constraints

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")

GRADES = ["low", "fair", "never seen", "good", "best"]
DAYS = pd.to_datetime(["2024-01-01", "2024-03-01", "2024-06-01"])
SIGNS = {"amount": 1, "visits": -1, "grade": 1, "owner": -1, "day": 1}
GRIDS = {
    "amount": [-np.inf, *np.linspace(-3, 3, 151), 1e30],
    "visits": np.arange(-1, 9, 0.5),
    "grade": GRADES,
    "owner": [False, True],
    "day": pd.date_range("2023-12-01", "2024-08-01", freq="10D"),
}
GROUPS = [{"amount", "visits", "shop"}, {"amount", "grade"}]
SHORT = {"n_sweeps": 30, "n_chains": 1, "n_draws": 10, "random_state": 0}


def table(n_rows=1500):
    rng = np.random.default_rng(0)
    amount, visits = rng.normal(size=n_rows), rng.choice([0, 1, 2, 6], n_rows)
    grade, owner = rng.choice([0, 1, 3, 4], n_rows), rng.random(n_rows) < 0.5
    day, shop = rng.integers(3, size=n_rows), rng.integers(13, size=n_rows)
    X = pd.DataFrame(
        {
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, amount),
            "visits": visits,
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "owner": owner,
            "day": DAYS[day],
            "shop": [f"rare {i}" if i < 30 else f"shop {s}" for i, s in enumerate(shop)],
        }
    )
    score = amount * np.where(shop < 9, 1.5, -1) + np.sin(3 * amount) - visits / 3 + (visits == 2)
    score += (grade % 4 - 1) * (amount > 0) + owner * (day - 1.5) + (day == 1) * (visits > 0)
    return X, score + rng.logistic(size=n_rows)


def along(model, X, column, base=None):
    """The prediction and then each draw's, as (1 + draws) by rows by the points of the grid."""
    grid, rows = list(GRIDS[column]), X[::60]
    rows = rows.loc[rows.index.repeat(len(grid))].assign(**{column: grid * len(rows)})
    frame, start = model._inputs(rows, base and np.tile(base, (len(rows), 1)))
    by_draw = np.concatenate([each for _, each in model._expected_by_draw(frame, start)], axis=1)
    expected = np.concatenate([model._expected(frame, start)[None], by_draw])[..., -1]
    return expected.reshape(len(expected), -1, len(grid))


def largest_violation(model, X, base=None):
    steps = (sign * np.diff(along(model, X, name, base)) for name, sign in SIGNS.items())
    return max(-each.min() for each in steps)


def columns_together(model):
    return {frozenset(term.column for term in terms(each)) for each in model.conditions}


@pytest.fixture(scope="module")
def fitted():
    X, y = table()
    model = BayesianPatchClassifier(
        monotonic_cst=SIGNS, interaction_cst=GROUPS, class_weight={True: 3}, **SHORT
    )
    return X, model.fit(X, y > 0, base_proba=np.tile([0.4, 0.6], (len(X), 1))).model_


def test_the_average_and_every_draw_obey_on_values_that_training_lacks_too(fitted):
    X, model = fitted
    assert largest_violation(model, X, [0.4, 0.6]) < 1e-12
    for name in ("amount", "visits", "grade"):
        assert np.ptp(along(model, X, name, [0.4, 0.6])[0].mean(axis=0)) > 0.02
    allowed = [*GROUPS, {"owner", "day"}]
    assert all(any(used <= group for group in allowed) for used in columns_together(model))
    assert {frozenset(group) for group in allowed} <= columns_together(model)


def test_a_compact_model_inherits_them_from_a_file_and_passes_them_on(fitted, tmp_path):
    X, model = fitted
    base, path = np.tile([0.4, 0.6], (len(X), 1)), tmp_path / "model.json"
    for n_patches in (25, 4):
        model.save(path)
        result = pbayes.compact(pbayes.load(path), X, n_patches, base_proba=base)
        model = result.model
        assert result.converged
        assert result.mean_gap < (0.05 if n_patches > 4 else 0.15)
        assert model.constraints == fitted[1].constraints
        assert largest_violation(model, X, [0.4, 0.6]) < 1e-12
        assert all(map(model.constraints.allows, columns_together(model)))
    document = json.loads(path.read_text())
    assert document["constraints"]["monotone"] == SIGNS
    path.write_text(json.dumps(document | {"constraints": {"monotone": {"amount": 2}}}))
    with pytest.raises(InputError, match="damaged: constraints"):
        pbayes.load(path)


def test_compaction_obeys_even_where_its_teacher_does_not():
    X, y = table()
    X = X.assign(visits=X["visits"] + np.linspace(0, 0.1, len(X)))[["amount", "visits", "shop"]]
    teacher = pbayes.PatchClassifier(2).fit(X, y > 0).model_
    teacher = replace(teacher, draws=teacher.patches.as_one_draw())
    free = pbayes.compact(teacher, X, 20).model
    assert np.diff(along(free, X, "amount")).min() < -0.05
    assert max(map(len, columns_together(free))) > 1

    constraints = Constraints({"amount": 1}, "no_interactions")
    bound = pbayes.compact(replace(teacher, constraints=constraints), X, 20).model
    assert np.diff(along(bound, X, "amount")).min() > -1e-12
    assert max(map(len, columns_together(bound))) == 1


def test_a_regressors_mean_is_monotone_and_its_spread_only_keeps_to_pairs():
    X, y = table()
    y = y + np.random.default_rng(1).normal(size=len(y)) * 6 * (X["amount"].abs() < 0.5)
    estimator = BayesianPatchRegressor(monotonic_cst=SIGNS, interaction_cst="pairwise", **SHORT)
    full = estimator.fit(X, y, offset=np.ones(len(y))).model_
    for model in (full, pbayes.compact(full, X, 15, offset=1.0).model):
        assert largest_violation(model, X, [1.0]) < 1e-12
        assert max(map(len, columns_together(model))) == 2
    rows = X.loc[[40] * 3].assign(amount=[-1.5, 0, 1.5])
    low, middle, high = np.diff(full.predict_quantiles(rows, [0.1, 0.9], offset=1.0)).ravel()
    assert middle > 1.5 * max(low, high)


def constraints_of(X=None, y=None, **settings):
    X = table(60)[0] if X is None else X
    estimator = BayesianPatchClassifier(**settings)
    return estimator._training_set(X, np.arange(60) % 2 if y is None else y, None, None).constraints


def test_every_spelling_of_scikit_learn_means_the_same():
    expected = Constraints({"amount": 1, "owner": -1}, (("amount", "grade"), ("shop",)))
    signs = [1, 0, 0, -1, 0, 0]
    by_name = {"owner": -1.0, "shop": 0, "amount": 1}
    for monotone, groups in itertools.product(
        [signs, np.array(signs), by_name, pd.Series(by_name)],
        [[{2, 0}, (5,)], [["grade", "amount"], {"shop"}], (np.array([0, 2]), ["shop"], [])],
    ):
        assert constraints_of(monotonic_cst=monotone, interaction_cst=groups) == expected
    assert not constraints_of(monotonic_cst=[0] * 6, interaction_cst=[])
    unnamed = np.random.default_rng(0).random((60, 2))
    assert constraints_of(unnamed, monotonic_cst={1: -1}).monotone == {"x1": -1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"amuont": 1}}, "no column 'amuont'. Did you mean 'amount'"),
        ({"monotonic_cst": {"day": 1}, "column_types": {"day": "ignore"}}, "'day'.*leaves out"),
        ({"monotonic_cst": {"visits": 1}, "column_types": {"visits": "nominal"}}, "to numeric"),
        ({"monotonic_cst": {"shop": 1}, "column_types": {"shop": "nominal"}}, "'shop'.*no order"),
        ({"monotonic_cst": {"amount": 2}}, "'amount' the value 2"),
        ({"monotonic_cst": {"amount": "up"}}, "the value 'up'"),
        ({"monotonic_cst": [1, 0]}, "each of the 6 columns"),
        ({"interaction_cst": "none"}, "Unknown interaction_cst"),
        ({"interaction_cst": ["amount", "day"]}, "list of sets"),
        ({"interaction_cst": [{0, 6}]}, "from 0 to 5"),
        ({"interaction_cst": [{"amount", "height"}]}, "no column 'height'"),
    ],
)
def test_a_wrong_constraint_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        constraints_of(**settings)


def test_three_classes_may_limit_interactions_but_cannot_be_monotone():
    X, y = table(60)[0], np.arange(60) % 3
    design = BayesianPatchClassifier(interaction_cst="pairwise").kernel(X, y).posterior.design
    assert design.constraints.most_columns == 2
    with pytest.raises(InputError, match="second of two classes"):
        BayesianPatchClassifier(monotonic_cst={"amount": 1}).fit(X, y)


def test_under_an_own_likelihood_each_score_goes_the_way_that_moves_the_mean():
    def signs(distribution, n_scores=1):
        own = from_distribution(lambda scores, _: distribution(*scores), n_scores=n_scores)
        estimator = BayesianPatchRegressor(own, monotonic_cst={"amount": 1})
        return list_signs(estimator._training_set(table(60)[0], np.ones(60), None, None)).tolist()

    assert signs(lambda log_rate: dist.Exponential(jnp.exp(log_rate))) == [-1]
    assert signs(lambda log_scale, mean: dist.Laplace(mean, jnp.exp(log_scale)), 2) == [0, 1]
    with pytest.raises(InputError, match="one way only"):
        signs(lambda score: dist.Normal(score**2))
