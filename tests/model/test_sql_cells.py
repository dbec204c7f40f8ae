"""Columns of every type, loaded in the usual ways, are read by a query as `predict` reads them.

PBAYES_POSTGRESQL names a server for psql to use.
"""

import datetime
import decimal
import io
import os
import sqlite3
import subprocess
import unicodedata
from contextlib import closing
from dataclasses import replace
from functools import cache, partial

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pbayes import InputError, PatchClassifier
from pbayes.conditions import AtLeast, Below, Missing
from pbayes.model.patches import make_patches
from pbayes.model.sql_cells import GAP_MARKS
from pbayes.model.sql_dialects import quoted

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning", "ignore:the 'timedelta'")

N_ROWS = 60
START = pd.Timestamp("2024-03-09")


def some(*values, dtype=None):
    return lambda rng: pd.Series(values, dtype=dtype).iloc[rng.integers(len(values), size=N_ROWS)]


def moments(rng, unit="h", count=90):
    return pd.Series(START + pd.to_timedelta(rng.integers(count, size=N_ROWS), unit))


def tenths(rng):
    return pd.Series(rng.integers(-15, 15, N_ROWS) / 10)


def written(make, form):
    return lambda rng: make(rng).map(form)


def zoned(times):
    return times.dt.tz_localize("UTC").dt.tz_convert("America/Denver")


#: How to draw a column of each type.
COLUMNS = {
    "yes_no": some("yes", "no"),
    "t_f": some("T", "F"),
    "flag": some(True, False),
    "nullable_flag": some(True, False, dtype="boolean"),
    "zero_one": some(0, 1),
    "words": some("it's", 'a"b', "a\\b", "[a*?]%_", "{text}", "nan", "NA", "x\ny", "😀"),
    "accents": some("École", "Straße", "οδός", "İzmir", "서울", "Åse"),
    "twins": some("Red", "red", "Ré", "ré", "blue"),
    "categories": some("a", "b", "c", dtype="category"),
    "ranks": some("lo", "hi", dtype=pd.CategoricalDtype(["lo", "hi"], ordered=True)),
    "codes": some("007", "7", "1E5", "100000", "-05", "1_0", "10", "x"),
    "exponents": some("1E5", "2E3"),
    "counts": some(1, 2, 30, dtype="Int64"),
    "huge": some(2**53, 2**53 + 1, -(2**62), dtype="Int64"),
    "extremes": some(1e17, 1e20, 1e-7, np.inf, -np.inf, 0.1 + 0.2, 0.3),
    "doses": some(0.1, 0.2, 0.7, 1e-7, 123456789, dtype="float32"),
    "widened": some(*np.float32([0.1, 0.7]).tolist()),
    "decimals": some(*map(decimal.Decimal, ["0.10", "2.50", "3.00"])),
    "number": lambda rng: pd.Series(rng.normal(size=N_ROWS)).mask(lambda x: x > 1.5, np.inf),
    "float32": lambda rng: tenths(rng).astype("float32"),
    "numerals": written(tenths, "{:+.2f}".format),
    "dollars": written(tenths, lambda x: f"(${-x * 999:,.2f})" if x < 0 else f"${x * 999:,.2f}"),
    "euros": written(tenths, lambda x: f"{x * 999:_.2f} €".replace(".", ",").replace("_", ".")),
    "percent": written(tenths, "{:.0%}".format),
    "prices": some("$5", "$1,200", "€7"),
    "days": partial(moments, unit="D"),
    "few_days": partial(moments, unit="D", count=4),
    "dates": written(partial(moments, unit="D"), pd.Timestamp.date),
    "months": written(partial(moments, unit="W", count=200), "{:%Y-%m}".format),
    "times": moments,
    "instants": partial(moments, unit="us", count=3000),
    "few_instants": partial(moments, unit="ms", count=4),
    "zoned": lambda rng: zoned(moments(rng)),
    "few_zoned": lambda rng: zoned(moments(rng, "D", 4)),
    "iso": written(moments, "{:%Y-%m-%dT%H:%M:%SZ}".format),
    "american": written(partial(moments, count=999), "{0.month}/{0.day}/{0:%Y} {0.hour}:00".format),
    "german": written(partial(moments, unit="D", count=200), "{:%d.%m.%Y}".format),
    "days_or_never": some("2024-03-09", "2024-03-10", "never"),
    "notice": some(*pd.to_timedelta([1, 7, 30, 400, -1.25, 1e-5], "D").round("us")),
    "wait": lambda rng: moments(rng, count=20_000) - START - pd.Timedelta(days=40),
    "clock": some(datetime.time(8), datetime.time(12, 30)),
}
DURATIONS = ("notice", "wait", "clock")


def table(seed, names=tuple(COLUMNS)):
    """Random rows with gaps. Those of an odd seed also have text in other cases and forms."""
    rng, columns = np.random.default_rng(seed), {}
    forms = [str.upper, str.lower, partial(unicodedata.normalize, "NFD"), "\u2003{}\t".format, str]
    for name, make in COLUMNS.items():
        column = make(rng).reset_index(drop=True)
        if seed % 2 and name in ("yes_no", "words", "accents", "twins"):
            column = column.map(lambda text: rng.choice(forms)(text))
        is_gap = rng.random(N_ROWS) < 0.1
        columns[name] = column if column.dtype in (bool, int) else column.mask(is_gap)
    return pd.DataFrame(columns)[list(names)]


@cache
def model_of(names):
    """A model in which each level, interval, round threshold and gap has a θ of its own."""
    own = [kind("float32", t / 10) for t in range(-15, 15) for kind in (Below, AtLeast)]
    own += [
        Below("prices", 6),
        Below("doses", 0.7),
        AtLeast("instants", "2024-03-09 00:00:00.0015"),
    ]
    own = [condition for condition in own if condition.column in names] + [*map(Missing, names)]
    model = PatchClassifier(conditions=own).fit(table(0, names), np.arange(N_ROWS) % 2).model_
    count = len(model.conditions)
    theta = np.random.default_rng(0).uniform(-0.3, 0.3, count)
    return replace(model, patches=make_patches(range(count), [1] * count, theta=theta))


def on_sqlite(frame, query, folder):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        return pd.read_sql(query, database)


def on_duckdb(way, frame, query, folder):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.execute("SET TimeZone = 'Asia/Kolkata'")
        if way == "read_csv":
            frame.to_csv(folder / "t.csv", index=False)
            database.read_csv(str(folder / "t.csv")).create("t")
        elif way == "parquet":
            frame.to_parquet(folder / "t.parquet")
            database.read_parquet(str(folder / "t.parquet")).create("t")
        elif way == "arrow":  # which, unlike pandas, holds NaN apart from NULL
            floats = {
                name: pa.array(frame[name].to_numpy()) for name in frame.select_dtypes("floating")
            }
            database.register("t", pa.table({n: floats.get(n, frame[n]) for n in frame}))
        else:
            database.register("t", frame)
        return database.execute(query).df()


def on_postgresql(frame, query, folder):
    if "PBAYES_POSTGRESQL" not in os.environ:
        pytest.skip("set PBAYES_POSTGRESQL to the address of a server")
    by_kind = {"i": "bigint", "f": "float8", "b": "boolean", "M": "timestamp", "m": "interval"}
    by_name = {"yes_no": "text", "decimals": "numeric", "dates": "date", "clock": "time"}
    types = {name: by_name.get(name, by_kind.get(frame[name].dtype.kind, "text")) for name in frame}
    types |= dict.fromkeys(frame.select_dtypes("float32"), "real")
    types |= dict.fromkeys(frame.select_dtypes("datetimetz"), "timestamptz")
    floats = {name: frame[name].to_numpy().astype(str) for name in frame.select_dtypes("floating")}
    script = (
        "SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'German';\n"
        f"CREATE TEMP TABLE t ({', '.join(f'{quoted(n)} {t}' for n, t in types.items())});\n"
        f"COPY t FROM STDIN CSV;\n{frame.assign(**floats).to_csv(header=False, index=False)}\\.\n"
        f"{query};"
    )
    command = ["psql", "-qX", "--csv", "-v", "ON_ERROR_STOP=1", os.environ["PBAYES_POSTGRESQL"]]
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return pd.read_csv(io.StringIO(done.stdout))


WAYS = {
    "sqlite": on_sqlite,
    "postgresql": on_postgresql,
    **{way: partial(on_duckdb, way) for way in ("register", "arrow", "read_csv", "parquet")},
}


def scored(model, frame, way, folder):
    query = model.to_sql("t", way if way in ("sqlite", "postgresql") else "duckdb", ids=["key"])
    found = WAYS[way](frame.assign(key=range(len(frame))), query, folder)
    return found.sort_values("key").iloc[:, 2:].to_numpy(float)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_type_gives_the_probabilities_of_the_model(way, seed, tmp_path):
    # pandas stores no Decimal in SQLite, and Parquet gives DuckDB a timedelta without its unit.
    left_out = {"sqlite": (*DURATIONS, "decimals"), "parquet": ("notice", "wait")}.get(way, ())
    names = tuple(name for name in COLUMNS if name not in left_out)
    model, frame = model_of(names), table(seed, names)
    np.testing.assert_allclose(
        scored(model, frame, way, tmp_path), model.predict_proba(frame), atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("name", DURATIONS)
def test_sqlite_has_no_durations(name):
    with pytest.raises(InputError, match=f"no durations. Give '{name}'"):
        model_of((name,)).to_sql("t")


@pytest.mark.parametrize("way", ["sqlite", "register", "postgresql"])
@pytest.mark.parametrize(
    ("name", "cell", "problem"),
    [
        ("zoned", START, r"had a time zone in training \(UTC"),
        ("few_zoned", START, "had a time zone"),
        ("times", START.tz_localize("UTC"), "had no time zone"),
        ("days", 45400, "must hold dates"),
        ("days", "30 Jun 2024", "must hold dates"),
        ("number", "$5", "must hold numbers"),
        ("dollars", "$5,50", "must hold numbers"),
    ],
)
def test_a_cell_that_would_be_misread_stops_the_query(way, name, cell, problem, tmp_path):
    with pytest.raises(Exception, match=f'Column "{name}" {problem}') as raised:
        scored(model_of((name,)), pd.DataFrame({name: [cell]}), way, tmp_path)
    assert "WHEN" not in str(raised.value.__cause__ or raised.value)


def test_what_duckdb_has_lost_in_loading_stops_the_query(tmp_path):
    with pytest.raises(duckdb.Error, match='"wait" must hold durations'):
        scored(model_of(("wait",)), table(0, ["wait"]), "parquet", tmp_path)
    frame = pd.DataFrame({"x": ["yes", "true", "no"]})
    with pytest.raises(duckdb.Error, match='"x" must be text'):
        scored(PatchClassifier().fit(frame, [0, 1, 1]).model_, frame, "read_csv", tmp_path)


@pytest.mark.parametrize("way", ["sqlite", "register", "postgresql"])
@pytest.mark.parametrize("name", ["days", "number", "counts"])
def test_marks_of_a_gap_among_numbers_and_dates(way, name, tmp_path):
    model = model_of((name,))
    frame = pd.DataFrame({name: ["soon", "NaT", None, *map(str.upper, GAP_MARKS)]})
    proba = model.predict_proba(frame)
    assert (proba[3:] == proba[2]).all()
    assert (proba[0] != proba[2]).all()
    np.testing.assert_allclose(scored(model, frame, way, tmp_path), proba)


@pytest.mark.parametrize(
    ("dialect", "names", "classes", "ids", "problem"),
    [
        ("duckdb", ["Grade", "grade"], "ab", [], "cannot tell the column 'grade' from 'Grade'"),
        ("sqlite", ["Grade", "x"], "ab", ["GRADE"], "cannot tell the column 'Grade' from 'GRADE'"),
        ("duckdb", ["x", "y"], "Aa", [], "cannot tell the column 'p_a' from 'p_A'"),
        ("sqlite", ["x", "y"], "ab", ["prediction"], "cannot tell the column 'prediction'"),
        ("postgresql", ["é" * 32 + "1", "é" * 32 + "2"], "ab", [], "cannot tell the column 'éé"),
        ("postgresql", ["x", "y"], ["a", "é" * 31], [], "would cut the name 'p_éé"),
    ],
)
def test_names_that_a_database_would_confuse_are_refused(dialect, names, classes, ids, problem):
    model = PatchClassifier().fit({name: ["u", "v"] for name in names}, list(classes))
    with pytest.raises(InputError, match=problem):
        model.to_sql("t", dialect, ids=ids)
