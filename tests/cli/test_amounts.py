"""The commands on a count with an exposure."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import pbayes
from tests.cli.helpers import Page, assert_refused, read_csv

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")
QUICK = ("--exposure", "years", "--likelihood", "poisson", "--sweeps", 30, "--chains", 1)


@pytest.fixture
def claims(tmp_path, monkeypatch):
    """Vans have 1 claim a year, and sports cars 3."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    car, years = np.resize(["van", "sport"], 200), generator.integers(1, 40, 200) / 4
    counts = generator.poisson(years * np.where(car == "van", 1, 3))
    table = pd.DataFrame({"car": car, "claims": counts, "years": years})
    table.to_csv("claims.csv", index=False)
    Path("new.csv").write_text("Years,car\n2,van\n2,sport\n0,van\n")
    return table


@pytest.fixture
def rates(cli, claims, model_files):
    if QUICK not in model_files:
        done = cli("fit", "claims.csv", "-o", "model.json", *QUICK, "--json")
        model_files[QUICK] = Path("model.json").read_text(), json.loads(done.out)
    Path("model.json").write_text(model_files[QUICK][0])
    return model_files[QUICK][1]


def test_fit_says_what_it_took_the_target_for(rates):
    assert (rates["target"], rates["likelihood"], rates["classes"]) == ("claims", "poisson", None)
    assert rates["offset_column"] == {"name": "years", "is_exposure": True}
    assert list(rates["importance"]) == ["car"]


def test_predict_applies_the_exposure_without_jax(rates):
    script = (
        "import atexit, sys; from pbayes.cli.app import main;"
        "atexit.register(lambda: print('jax' in sys.modules, file=sys.stderr)); main()"
    )
    args = ["predict", "model.json", "new.csv", "--interval", "--quantiles", "0.05,.95"]
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "False\n")
    found = read_csv(done.stdout)
    assert list(found) == ["prediction", "lower", "upper", "q_0.05", "q_0.95"]
    np.testing.assert_allclose(found["prediction"], [2, 6, 0], rtol=0.1)
    np.testing.assert_allclose(found[["q_0.05", "q_0.95"]], [[0, 5], [2, 10], [0, 0]], atol=1)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_the_query_applies_the_exposure(cli, claims, rates, dialect):
    small = pbayes.compact(pbayes.load("model.json"), claims, 3).model
    small.save("small.json")
    rows = [("van", 2.5), ("sport", 0.5), ("van", 0.0), ("van", None), ("van", -1.0)]
    with closing((sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")) as database:
        database.execute("CREATE TABLE data (car TEXT, years DOUBLE)")
        database.executemany("INSERT INTO data VALUES (?, ?)", rows)
        found, by_offset = (
            np.array(database.execute(query).fetchall(), float)[:, 0]
            for query in (
                cli("export", "small.json", "--to", dialect).out,
                small.to_sql("data", dialect, offset="years"),
            )
        )
    valid = pd.DataFrame(rows[:3], columns=["car", "years"])
    np.testing.assert_allclose(found, [*small.predict(valid), np.nan, np.nan])
    np.testing.assert_allclose(by_offset[:3], small.predict(valid, valid["years"]))


def test_explain_speaks_of_rates_and_shows_the_fit(cli, rates):
    done = cli("explain", "model.json", "claims.csv", "--row", 1, "--report", "page.html")
    assert "as a count (poisson)" in done.out
    assert "on top of the exposure 'years'" in done.out
    text = Page(Path("page.html")).text
    assert "The 90% intervals hold" in text
    assert "odds" not in text


def test_a_model_from_python_is_told_its_column(cli, rates):
    replace(pbayes.load("model.json"), offset_column=None).save("bare.json")
    assert_refused(cli("predict", "bare.json", "new.csv"), "--offset or --exposure")
    told = cli("predict", "bare.json", "new.csv", "--exposure", "years")
    assert told.out == cli("predict", "model.json", "new.csv").out


def test_evaluate_sets_a_poisson_regression_beside_it(cli, claims):
    result = json.loads(cli("evaluate", "claims.csv", *QUICK, "--folds", 2, "--json").out)
    assert [row["model"] for row in result["scores"]] == ["patches", "linear model"]
    for row in result["scores"]:  # both are right, so their error is that of the Poisson noise
        assert row["rmse"] == pytest.approx(claims["claims"].mean() ** 0.5, rel=0.12)
        assert row["coverage"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model.json cars.csv", "lacks the exposure 'years'"),
        ("explain model.json cars.csv", "lacks the exposure 'years'"),
        ("predict model.json new.csv --quantiles 5,95", "between 0 and 1"),
        ("predict model.json new.csv --proba p", "leave out --proba"),
        ("fit claims.csv -o m --exposure years --model sequential", "sequential is only for class"),
        ("fit claims.csv -o m --exposure years --spread 1", "--spread is only for classes"),
        ("fit claims.csv -o m --exposure years --weight years", "a column of its own"),
        ("evaluate claims.csv --likelihood normal --costs 1,2", "--costs is only for classes"),
    ],
)
def test_a_bad_command_is_refused(cli, rates, command, message):
    Path("cars.csv").write_text("car\nvan\n")
    assert_refused(cli(*command.split()), message)
