"""The warning that new rows are unlike the training rows."""

import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import pbayes
from pbayes import InputError, PatchModel, PbayesWarning
from pbayes.conditions import AtLeast
from pbayes.model.patches import make_patches
from pbayes.model.profile import Background
from pbayes.outcomes.classes import Classes
from pbayes.tables.encoding import Column
from pbayes.tables.frames import as_frame

pytestmark = pytest.mark.filterwarnings("error::pbayes.PbayesWarning")


def applicants(n_rows, seed, gaps=0.08):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < gaps, np.nan, rng.lognormal(8, 0.6, n_rows)),
            "gains": (rng.random(n_rows) < 0.1) * rng.lognormal(5, 0.5, n_rows),
            "home": rng.choice(["own", "rent", "free"], n_rows, p=[0.6, 0.3, 0.1]),
        }
    )


def one_rule(X, weight=None):
    """Like a compact model, it has one cut, which lies below nearly every income."""
    frame = as_frame(X)
    return PatchModel(
        outcome=Classes(classes=np.array(["no", "yes"], object)),
        columns=(
            Column("income", "numeric", cuts=(500.0,), has_gaps=True),
            Column("gains", "numeric", cuts=(1.0,), has_gaps=False),
            Column("home", "nominal", ("free", "own", "rent"), has_gaps=False),
        ),
        named=True,
        conditions=(AtLeast("income", 500),),
        patches=make_patches([0], [1], theta=[1.0], support=[len(X)]),
        background=Background(
            {name: frame[name] for name in X}, np.ones(len(X)) if weight is None else weight
        ),
    )


def said(predict, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predict(X)
    return " ".join(str(warning.message) for warning in caught)


@pytest.fixture(params=["fitted", "loaded", "unpickled"])
def model(request, tmp_path):
    model = one_rule(applicants(2000, 0))
    model.save(tmp_path / "model.json")
    loaded, unpickled = pbayes.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    return {"fitted": model, "loaded": loaded, "unpickled": unpickled}[request.param]


@pytest.mark.parametrize(
    ("column", "factor", "n_rows"), [("income", 12, 15), ("income", 0.01, 15), ("gains", 12, 2000)]
)
def test_other_units_are_named_with_a_true_count(model, column, factor, n_rows):
    X = applicants(n_rows, 1)
    X[column] *= factor
    pattern = rf"rows: '{column}' is (below|at least) (\S+) in (\d+) of ([\d,]+) rows [^;]*$"
    side, cut, count, total = re.search(pattern, said(model.predict, X)).groups()
    assert int(count) == (X[column].lt if side == "below" else X[column].ge)(float(cut)).sum()
    assert total == f"{X[column].count():,}"


def test_gaps_levels_and_unseen_values_are_each_reported_once(model):
    X = applicants(300, 1, gaps=0.7)
    expected = rf"'income' is missing in {X.income.isna().sum()} of 300 rows \(\d+%\), against \d% "
    assert re.search(expected + r"in training\.", said(model.predict_proba, X))
    X = applicants(300, 1)
    assert "'home' is 'free' in 300 of 300" in said(model.predict, X.assign(home="free"))
    X.loc[:199, ["home", "gains"]] = "boat", np.nan
    message = said(model.predict, X)
    assert "'boat' in 'home' (200 rows)" in message
    assert "gaps in 'gains' (200 rows)" in message
    assert "unlike" not in message


@pytest.mark.parametrize("n_training", [30, 2000])
def test_ordinary_rows_and_any_single_row_pass_in_silence(n_training):
    model, X = one_rule(applicants(n_training, 0)), applicants(20_000, 1)
    for size in (0, 2, 5, 20, 200, 20_000):
        for start in range(0, min(20 * size + 1, len(X)), size or 1):
            assert not said(model.predict, X[start : start + size])
    assert not said(model.predict, X[:1].assign(income=1e12))


def test_rows_may_be_like_the_weighted_training_rows_or_like_the_plain_ones():
    X, new = applicants(2000, 0), applicants(2000, 1)
    weights = [np.where(table.home == "free", 20.0, 1.0) for table in (X, new)]
    for scale in (1, 0.001):
        model = one_rule(X, scale * weights[0])
        assert not said(model.predict, new)
        assert not said(
            model.predict, new.sample(500, replace=True, weights=weights[1], random_state=0)
        )
        assert "'home' is 'rent'" in said(model.predict, new.assign(home="rent"))


def test_cross_validation_is_silent_though_the_folds_of_a_sorted_table_differ(model):
    X, y = applicants(500, 1).sort_values("income"), ["no", "yes"] * 250
    assert "unlike" in said(make_pipeline(model).predict, X[:100])
    assert not said(lambda rows: cross_val_score(model, rows, y, scoring="neg_log_loss"), X)
    assert not said(lambda rows: partial_dependence(model, rows, [1], grid_resolution=3), X)


def test_a_file_without_histograms_uses_its_shares_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "model.json"
    one_rule(applicants(2000, 0)).save(path)
    document = json.loads(path.read_text())
    document["profile"]["histograms"][0]["cuts"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        pbayes.load(path)
    del document["profile"]["histograms"]
    path.write_text(json.dumps(document))
    with pytest.warns(PbayesWarning, match="'income' is missing in"):
        pbayes.load(path).predict(applicants(100, 1, gaps=0.7))
