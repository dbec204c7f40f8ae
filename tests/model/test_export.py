"""Queries on real databases. PBAYES_POSTGRESQL names a server for psql to use."""

import csv
import io
import os
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import pbayes
from pbayes import InputError, PatchClassifier
from pbayes.model import sql
from pbayes.model.sql_dialects import quoted
from tests.model.models import models, tables
from tests.oracles import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")

TABLE = 'my "table"; --'


def on_sqlite(frame, query):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql(TABLE, database, index=False)
        return pd.read_sql(query, database)


def on_duckdb(frame, query):
    with duckdb.connect() as database:
        database.register(TABLE, frame)
        return database.execute(query).df()


def on_postgresql(frame, query):
    if "PBAYES_POSTGRESQL" not in os.environ:
        pytest.skip("set PBAYES_POSTGRESQL to the address of a server")
    types = {"i": "bigint", "f": "double precision", "b": "boolean", "M": "timestamp"}
    columns = [f"{quoted(name)} {types.get(frame[name].dtype.kind, 'text')}" for name in frame]
    script = (
        f"CREATE TEMP TABLE {quoted(TABLE)} ({', '.join(columns)});\n"
        f"COPY {quoted(TABLE)} FROM STDIN CSV;\n{frame.to_csv(header=False, index=False)}\\.\n"
        f"{query};"
    )
    command = ["psql", "-qX", "--csv", "-v", "ON_ERROR_STOP=1", os.environ["PBAYES_POSTGRESQL"]]
    out = subprocess.check_output(command, input=script, text=True)
    header, *rows = csv.reader(io.StringIO(out))
    return pd.DataFrame(rows, columns=header)


DATABASES = {"sqlite": on_sqlite, "duckdb": on_duckdb, "postgresql": on_postgresql}


def assert_same(model, frame, dialect):
    found = DATABASES[dialect](
        frame.assign(key=range(len(frame))), model.to_sql(TABLE, dialect, ids=["key"])
    )
    found = found.iloc[np.argsort(found["key"].astype(int))]
    assert list(found) == ["key", "prediction", *(f"p_{label}" for label in model.classes_)]
    proba = model.predict_proba(frame)
    np.testing.assert_allclose(found.iloc[:, 2:].astype(float), proba, atol=1e-9, rtol=0)
    is_clear = np.diff(np.sort(proba))[:, -1] > 1e-9
    predicted = found["prediction"].astype(str)[is_clear].tolist()
    assert predicted == [str(label) for label in model.predict(frame)[is_clear]]


@pytest.mark.parametrize("dialect", DATABASES)
@settings(max_examples=15)
@given(model=models(), table=tables)
def test_any_model_gives_its_own_probabilities(dialect, model, table):
    assert_same(model, pd.DataFrame(table).astype({"n": float}), dialect)


def awkward(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    words = ["it's", '"; DROP TABLE x; --', "a\\b", "007", "7", " pad ", "", None, f"new {seed}"]
    return pd.DataFrame(
        {
            'we"ird name': rng.choice(np.array(words, object), n_rows),
            "select": rng.choice([1, 2, 2.5, np.nan, 10 + seed], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n_rows), "D"),
        }
    )


@pytest.fixture(scope="module")
def fitted():
    labels = np.random.default_rng(0).choice(["o'k", "=no"], 120)
    return PatchClassifier(2, pair_prior=(1, 1)).fit(awkward(0), labels)


@pytest.mark.parametrize("dialect", DATABASES)
def test_gaps_unseen_values_every_type_and_awkward_names(dialect, fitted):
    assert_same(fitted, awkward(1), dialect)


def test_what_a_query_cannot_do_is_refused(fitted, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'postgresql'"):
        fitted.to_sql("t", "postgres")
    with pytest.raises(InputError, match="another model's probabilities"):
        pbayes.load(FIXTURES / "models-v1/repair.json").to_sql("t")
    monkeypatch.setattr(sql, "_MOST_PATCHES", 10)
    with pytest.raises(InputError, match=r"too large for a query.*--compact"):
        fitted.to_sql("t")
