"""Decisions by a threshold and their reasons, in Python and on real databases."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pbayes
from pbayes import InputError, PatchModel
from pbayes.conditions import And, Column, Equals
from pbayes.model.patches import make_patches
from pbayes.model.regression import model_of
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.families import FAMILIES
from tests.model.models import models, tables
from tests.model.test_export import DATABASES, TABLE
from tests.oracles import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")


def explained(model, X):
    return replace(model, background=model._profile_of(X))


def assert_same_in_sql(model, X, dialect, threshold, n_reasons):
    query = model.to_sql(TABLE, dialect, ids=["key"], threshold=threshold, reasons=n_reasons)
    found = DATABASES[dialect](X.assign(key=range(len(X))), query)
    found = found.iloc[np.argsort(found["key"].astype(int))]
    decisions = model.predict(X, threshold=threshold)
    assert found["prediction"].astype(str).tolist() == list(map(str, decisions))
    reasons = found[[f"reason_{place + 1}" for place in range(n_reasons)]].to_numpy(object)
    reasons = [[name if isinstance(name, str) and name else None for name in r] for r in reasons]
    assert reasons == model.reasons(X, n_reasons, threshold=threshold).tolist()


@settings(max_examples=25)
@given(model=models(), table=tables, least=st.floats(0, 1))
def test_decisions_and_reasons_follow_their_definitions(model, table, least):
    threshold, values = {model.classes[1]: least}, model.contributions(table, background=table)
    decisions = model.predict(table, threshold=threshold)
    reasons = model.reasons(table, 4, threshold=threshold, background=table)
    for row, proba in enumerate(model.predict_proba(table)):
        decided = model.classes.tolist().index(decisions[row])
        if abs(proba[1] - least) > 1e-9:
            assert (decided == 1) == (proba[1] > least)
        assert decided == 1 or proba[decided] == pytest.approx(np.delete(proba, 1).max())
        own = values.values[row]
        towards = own[:, decided] - np.delete(own, decided, axis=1).mean(axis=1)
        ranked = sorted(zip(towards.round(8), values.columns, strict=True), key=lambda x: -x[0])
        assert reasons[row].tolist() == [name if v > 0 else None for v, name in ranked] + [None]


@pytest.mark.parametrize("dialect", DATABASES)
@settings(max_examples=10)
@given(model=models(), table=tables)
def test_any_model_decides_alike_in_sql_even_at_a_rows_own_probability(dialect, model, table):
    X = pd.DataFrame(table).astype({"n": float})
    threshold = {model.classes[0]: model.predict_proba(X)[0, 0]}
    assert model.predict(X, threshold=threshold)[0] != model.classes[0]
    assert_same_in_sql(explained(model, X), X, dialect, threshold, 4)


def flags(names, conditions, target, theta):
    return PatchModel(
        outcome=Classes(classes=np.array(["no", "yes"], object)),
        columns=tuple(Column(name, "nominal", ("0", "1")) for name in names),
        named=True,
        conditions=tuple(conditions),
        patches=make_patches(range(len(theta)), target, theta=theta),
    )


@pytest.mark.parametrize("dialect", DATABASES)
def test_ties_go_to_the_first_class_and_the_first_column(dialect):
    names = ["it's", "b", "c"]
    X = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=names)
    a, b, c = (Equals(name, 1) for name in names)
    # In floating point, 0.1 + 0.2 is more than 0.3.
    model = explained(flags(names, [a, b, And(b), c], [1, 1, 1, 0], [0.3, 0.1, 0.2, 0.3]), X)
    assert model.predict(X).tolist() == ["no", "no", "yes", "no", "yes", "no", "yes", "yes"]
    assert model.reasons(X)[[1, 6, 7]].tolist() == [names, names, ["it's", "b", None]]
    assert model.reasons(X, threshold={"yes": 0.1})[1].tolist() == [None] * 3
    for threshold in (None, {"yes": 0.5}, {"no": 0.5}):
        assert_same_in_sql(model, X, dialect, threshold, 3)


def test_more_columns_than_sqlite_allows_arguments():
    rng, names = np.random.default_rng(0), [f"c{i}" for i in range(130)]
    X = pd.DataFrame(rng.integers(2, size=(10, 130)), columns=names)
    model = flags(names, [Equals(name, 1) for name in names], [1] * 130, rng.normal(size=130))
    assert_same_in_sql(explained(model, X), X, "sqlite", None, 2)


def test_what_makes_no_decision_is_refused():
    model, X = flags(["a"], [Equals("a", 1)], [1], [1.0]), {"a": [0, 1]}
    for threshold, message in [
        (0.2, r"such as \{'yes': 0.2\}"),
        ({"yes": 0.2, "no": 0.1}, "one class"),
        ({"maybe": 0.2}, "not one of 'no', 'yes'"),
        ({"yes": 20}, "from 0 to 1"),
        ({"yes": np.nan}, "from 0 to 1"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(X, threshold=threshold)
    with pytest.raises(InputError, match="number of reasons"):
        model.reasons(X, 0)
    with pytest.raises(InputError, match="only corrects another"):
        pbayes.load(FIXTURES / "models-v1/repair.json").reasons(X)
    parts = {name: getattr(model, name) for name in ("columns", "named", "conditions")}
    amounts = model_of(FAMILIES["normal"](), **parts, patches=make_patches([0], [0], theta=[1]))
    with pytest.raises(InputError, match="threshold is for classes"):
        amounts.to_sql("t", threshold={"yes": 0.2})
    with pytest.raises(InputError, match="towards a class"):
        amounts.to_sql("t", reasons=1)
