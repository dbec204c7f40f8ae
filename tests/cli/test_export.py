import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd

import pbayes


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
