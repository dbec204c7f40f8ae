import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import pbayes
from tests.cli.helpers import read_csv


def test_the_query_runs_and_the_scorecard_prints(cli, table, model):
    query = cli("export", "model.json", "--table", "customers", "--id", "id").out
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("customers", database, index=False)
        found = pd.read_sql(query, database)
    assert found["id"].tolist() == table["id"].tolist()
    np.testing.assert_allclose(found["p_yes"], model.predict_proba(table)[:, 1], atol=1e-9)
    assert "On the given rows" in cli("export", "model.json", "data.csv", "--to", "scorecard").out


def test_a_query_takes_no_data(refuses):
    refuses("export model.json data.csv -o out", "--table")


def test_a_query_is_utf8_whatever_the_encoding_of_standard_output(tmp_path):
    model = pbayes.PatchClassifier().fit({"城市": ["Zürich", "東京"]}, ["é", "ß"])
    model.save(tmp_path / "cities.json")
    command = [sys.executable, "-m", "pbayes", "export", tmp_path / "cities.json"]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert written.decode() == model.to_sql("data") + ";\n"


def test_predict_and_the_query_decide_alike_and_give_reasons(cli, table, model):
    options = ("--threshold", "yes=0.3", "--reasons", 2)
    written = read_csv(cli("predict", "model.json", "data.csv", *options).out)
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        found = pd.read_sql(cli("export", "model.json", *options).out, database)
    assert list(found) == list(written) == ["prediction", "p_no", "p_yes", "reason_1", "reason_2"]
    assert ((written["prediction"] == "yes") == (written["p_yes"] > 0.3)).all()
    assert (written["prediction"] != model.predict(table)).any()
    for name in ("prediction", "reason_1", "reason_2"):
        assert found[name].fillna("").tolist() == written[name].fillna("").tolist()


def test_a_scorecard_is_saved_as_csv(cli, model):
    cli("export", "model.json", "--to", "scorecard", "--points-to-double", 50, "-o", "card.csv")
    assert Path("card.csv").read_text() == model.scorecard(points_to_double=50).to_csv()


def test_a_threshold_needs_one_class_and_a_query(refuses):
    refuses("predict model.json data.csv --threshold 0.2 -o out", "as in yes=0.2")
    refuses("export model.json --threshold yes=0.2 --threshold no=0.1 -o out", "one class")
    refuses("export model.json --to scorecard --reasons 2 -o out", "for a query")
