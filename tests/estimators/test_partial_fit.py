"""A stream of batches against one fit of all its rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from pbayes import InputError, PatchClassifier, load
from pbayes.conditions import Equals, single_values
from pbayes.patches import NormalPrior
from tests.oracles import simulated


def streamed(model, X, y, size, **by_row):
    model, y = clone(model), np.asarray(y)
    for first in range(0, len(y), size):
        rows = slice(first, first + size)
        given = {name: values[rows] for name, values in by_row.items()}
        model.partial_fit(X[rows], y[rows], classes=np.unique(y), **given)
    return model


def distance(stream, whole, X, *base):
    return np.abs(stream.predict_proba(X, *base) - whole.predict_proba(X, *base)).mean()


@pytest.mark.parametrize("degree", [1, 2])
def test_coin_flips_show_nothing_and_the_model_stops_growing(degree):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.choice(list("abc"), (3000, 3))), rng.integers(2, size=3000)
    early = streamed(PatchClassifier(degree), X[:600], y[:600], 100)
    late = streamed(PatchClassifier(degree), X, y, 100)
    assert late.predict_proba(X)[:, 1].std() < 0.04
    assert late.model_.patches.log_bayes_factor.max() < np.log(3)
    assert len(late.model_.patches) == len(early.model_.patches)
    assert len(pickle.dumps(late)) < 1.05 * len(pickle.dumps(early))


@pytest.mark.parametrize("prior", [(1, 1), NormalPrior(0.5)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_column_gets_exactly_the_posteriors_of_all_its_rows(prior, n_classes):
    X, y = simulated(100, n_classes)
    X, weight = X[["a"]], y.map({"yes": 9, "no": 3, "maybe": 1}).to_numpy() + y.index % 2
    model = PatchClassifier(prior=prior)
    found = streamed(model, X, y, 50, sample_weight=weight).model_.patches
    expected = model.fit(X, y, weight).model_.patches
    for name in ("theta", "lower", "upper", "support", "log_bayes_factor"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-7)


@pytest.mark.parametrize("by", [[], ["answer"], ["a", "b"]], ids=["mixed", "class", "columns"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (PatchClassifier(), 2),
        (PatchClassifier(2), 3),
        (PatchClassifier(0, conditions=single_values, order="given"), 2),
    ],
    ids=["PL1", "PL2", "own"],
)
def test_a_stream_settles_near_the_fit_however_it_is_sorted(model, n_classes, by):
    X, y = simulated(1000, n_classes)
    rows = X.assign(answer=y).sort_values(by).index
    stream, whole = streamed(model, X.loc[rows], y[rows], 100), clone(model).fit(X, y)
    assert distance(stream, whole, X) < 0.025


def test_single_rows_of_codes_and_of_measurements():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(3, size=200), "size": rng.normal(size=200)})
    y = rng.logistic(size=200) < 2 * (X["code"] == 1) + 2 * X["size"]
    stream, whole = streamed(PatchClassifier(), X, y, 1), PatchClassifier().fit(X, y)
    assert [column.kind for column in stream.model_.columns] == ["nominal", "numeric"]
    assert len(stream.model_.patches) == 3 + 4
    assert distance(stream, whole, X) < 0.1


@pytest.mark.filterwarnings("error")
def test_new_rows_are_not_held_against_the_last_batch_alone(tmp_path):
    X, y = simulated(600)
    rows = X.sort_values("a").index
    stream = streamed(PatchClassifier(), X.loc[rows], y[rows], 100)
    stream.save(tmp_path / "stream.json")
    assert_allclose(load(tmp_path / "stream.json").predict_proba(X), stream.predict_proba(X))


def test_a_stream_on_a_base():
    X, y = simulated(600)
    base = np.where(X["a"] == "red", 0.9, 0.3)
    stream = streamed(PatchClassifier(), X, y, 100, base_proba=base)
    assert distance(stream, PatchClassifier().fit(X, y, base_proba=base), X, base) < 0.02


def test_it_goes_on_from_a_fit_and_from_its_pickle_which_holds_no_rows():
    X, y = simulated(2000)
    X["n"] = np.random.default_rng(0).normal(size=len(y))
    model = PatchClassifier(2, conditions=[Equals("a", "red")]).fit(X[:1500], y[:1500])
    packed = pickle.dumps(model)
    assert X["n"][0].tobytes() not in packed
    restored = pickle.loads(packed).partial_fit(X[1500:], y[1500:])
    model.partial_fit(X[1500:], y[1500:])
    assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    assert model.model_.patches.support[:3].sum() == len(y)
    assert model.posterior(0, X, y).projected_theta == pytest.approx(
        model.model_.patches.theta[0], abs=1e-4
    )


def test_new_levels_get_patches_and_a_refused_batch_changes_nothing():
    X, y = simulated()
    model = PatchClassifier().partial_fit(X[:100], y[:100])
    model.partial_fit(X[100:].replace({"a": {"red": "pink"}}), y[100:])
    assert len(model.model_.patches) == 10
    assert {Equals("a", "pink"), Equals("a", "red")} < set(model.model_.conditions)

    kept = model.model_
    with pytest.raises(InputError, match="Declare every class"):
        model.partial_fit(X[:2], ["no", "perhaps"])
    assert model.model_ is kept


@pytest.mark.parametrize(
    ("types", "n_new"), [({}, 4), ({"n": "numeric"}, 4), ({"n": "nominal"}, 12)]
)
def test_a_column_that_starts_empty_gets_its_type_when_it_fills(types, n_new):
    model = PatchClassifier(column_types=types).partial_fit({"n": [np.nan] * 4}, [0, 1, 0, 1])
    model.partial_fit({"n": np.arange(100) % 12 / 7}, np.arange(100) // 50)
    assert len(model.model_.patches) == 1 + n_new
