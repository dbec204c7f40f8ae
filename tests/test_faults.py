"""Inputs that are easy to get silently wrong, by kind."""

import datetime
import errno
import io
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import pbayes
from pbayes import InputError, PatchClassifier, PbayesWarning
from pbayes.estimators.training import training_set

pytestmark = pytest.mark.filterwarnings("error::pbayes.PbayesWarning")

STEPS = np.arange(200)
X = pd.DataFrame({"a": list("xy") * 100, "b": list("xxyy") * 50})
Y = (X["a"] == "x").map({True: "<=50K", False: ">50K"})


def column_of(values, **settings):
    return training_set({"x": values}, np.arange(len(values)) % 2, n_bins=4, **settings).columns[0]


@pytest.fixture(scope="module")
def model():
    return PatchClassifier().fit(X, Y)


def test_a_common_value_and_infinities_get_intervals_of_their_own():
    assert column_of([0] * 900 + list(range(1, 100))).cuts == (1, 34, 67)
    cuts = column_of([-np.inf, np.inf, *STEPS]).cuts
    assert np.searchsorted(cuts, [-np.inf, -1e9, 1e9, np.inf]).tolist() == [0, 1, 4, 5]


DAYS = pd.date_range("2024-01-01", periods=200)


@pytest.mark.parametrize(
    ("times", "threshold"),
    [
        (DAYS, "2024-04-10"),
        (DAYS.strftime("%Y-%m-%d"), "2024-04-10"),
        (DAYS.tz_localize("Etc/GMT-3"), "2024-04-09"),
        (pd.to_timedelta(STEPS, "s"), "0:01:40"),
        (pd.to_timedelta(STEPS, "s").astype(str), "0:01:40"),
    ],
)
def test_times_are_amounts_and_are_shown_as_times(times, threshold):
    fitted = PatchClassifier().fit({"when": times}, STEPS >= 100)
    assert fitted.score({"when": times}, STEPS >= 100) == 1
    assert any(f"when < {threshold}" in str(rule) for rule in fitted.explain())


def test_ordered_categories_keep_their_order():
    sizes = ["small", "medium", "large"]
    column = column_of(pd.Series(pd.Categorical(sizes[::-1] * 4, sizes, ordered=True)))
    assert (column.levels, column.ordered) == (tuple(sizes), True)


def test_a_row_number_is_left_out_and_a_counted_name_is_not():
    with pytest.warns(PbayesWarning, match="Left out 'RowNumber'"):
        PatchClassifier().fit(X.assign(RowNumber=STEPS), Y)
    assert column_of([f"shop {i}" for i in range(30)], sample_weight=[40] * 30).kind == "nominal"


def test_a_row_that_carries_names_is_matched_by_them(model):
    row = X[["b", "a"]].iloc[1]
    for given in (
        [row],
        row,
        row.to_dict(),
        [row.to_dict()],
        list(X[["b", "a"]][1:2].itertuples()),
    ):
        np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(X[1:2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: PatchClassifier().fit(X, Y[::-1]), "X and y have the same index"),
        (
            lambda model: PatchClassifier().fit(X, Y, pd.Series(1, STEPS[::-1])),
            "X and sample_weight",
        ),
        (lambda model: PatchClassifier().fit(X, Y, np.full(200, 1 / 200)), "class_weight"),
        (lambda model: PatchClassifier().fit(X, Y, 1 + 9 * (Y == ">50K")), "shares or costs"),
        (lambda model: model.predict(X.to_numpy()), "no column names"),
        (lambda model: model.predict({"a": [None], "b": ["x"]}), "gaps in 'a'"),
        (lambda model: model.predict(X.assign(b=None)), "no value at all: 'b'"),
        (lambda model: model.score(X, Y + "."), "Spell '<=50K.' as '<=50K'"),
        (lambda model: training_set(X, (STEPS / 4).astype(str), n_bins=2), "200 different numbers"),
    ],
)
def test_a_warning_names_the_cause(model, call, message):
    with pytest.warns(PbayesWarning, match=message):
        call(model)


def test_audit_takes_the_columns_in_the_order_of_its_classes():
    proba = np.where((Y == ">50K").to_numpy()[:, None], [0.9, 0.1], [0.1, 0.9])
    assert pbayes.audit(X, Y, proba, classes=[">50K", "<=50K"]).log_loss == pytest.approx(
        -np.log(0.9)
    )


def test_cross_validation_routes_a_base_to_the_scores():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(PatchClassifier(), X, Y, params={"base_proba": np.full(200, 0.5)})
    np.testing.assert_array_equal(scores, 1)


def test_the_vote_keeps_groups_together():
    groups = STEPS // 10
    labels = np.random.default_rng(0).permutation(20)[groups] % 2
    voters = [KNeighborsClassifier(1), GaussianNB()]
    vote = pbayes.ClusteredVotingClassifier(voters, ordering="original", n_clusters=1)
    leaked = vote.fit(groups[:, None], labels).run_.state["weights"]
    apart = vote.fit(groups[:, None], labels, groups=groups).run_.state["weights"]
    assert leaked[0] - leaked[1] > apart[0] - apart[1] + 0.02


@pytest.mark.parametrize(("engine", "row"), [("xlsxwriter", 0), ("openpyxl", 250)])
def test_a_formula_that_was_never_calculated_is_refused(engine, row):
    cells, file = (
        pd.DataFrame({"a": range(300), "b": pd.Series([1] * 300, dtype=object)}),
        io.BytesIO(),
    )
    cells.loc[row, "b"] = "=A2*2"
    cells.to_excel(file, index=False, engine=engine)
    with pytest.raises(InputError, match=f"cell B{row + 2} was never calculated"):
        pbayes.read_table(io.BytesIO(file.getvalue()))


def test_a_line_break_in_a_cell(tmp_path):
    cells = pd.DataFrame({"a": ["one\r\ntwo", "x"], "b": [1, 2]})
    cells.to_excel(tmp_path / "a.xlsx", index=False, engine="xlsxwriter")
    assert pbayes.read_table(tmp_path / "a.xlsx")["a"][0] == "one\r\ntwo"


def test_parquet_periods_times_far_dates_and_folders(tmp_path):
    table = pa.table(pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None], freq="M")}))
    table = table.append_column("until", [np.array(["9999-12-31", "2020-01-01"], "datetime64[ms]")])
    table = table.append_column("at", pa.array([60_000_000_001, 0], pa.time64("ns")))
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    month, until, at = pbayes.read_table(tmp_path / "a.parquet").iloc[0]
    assert (month, until.year, at) == ("2024-01", 9999, datetime.time(0, 1))
    X.to_parquet(tmp_path / "parts", partition_cols=["b"])
    assert pbayes.read_table(tmp_path / "parts").value_counts().tolist() == [50] * 4


def test_a_full_disk_names_the_file(model, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_the_command_line_names_amounts_and_lack_of_memory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([X.assign(tip=STEPS % 60 / 4)] * 5).to_csv("tips.csv", index=False)
    assert "does not look like classes" in cli("fit", "tips.csv", "-o", "m", "--degree", 1).err
    X.replace("x", "\x1b[2J\u202e").assign(y=Y).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "-o", "m", "--degree", 1, "--bins", 3, "--report", "page.html")
    assert not {"\x1b", "\u202e"} & set((tmp_path / "page.html").read_text())

    def exhausted(*arguments, **settings):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 bytes.")

    monkeypatch.setattr(PatchClassifier, "fit", exhausted)
    done = cli("fit", "data.csv", "-o", "m", "--degree", 1)
    assert (done.code, "not enough memory" in done.err) == (2, True)


def test_dates_in_another_form_are_named_at_prediction():
    written = "week 16"
    X = pd.DataFrame({"joined": pd.date_range("2024-01-01", periods=40, freq="W")})
    model = pbayes.PatchClassifier().fit(X, np.arange(40) < 20)
    with pytest.warns(pbayes.PbayesWarning, match=f"'{written}' in 'joined', which held dates"):
        model.predict({"joined": [written]})
