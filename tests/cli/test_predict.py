import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pbayes
from pbayes.cli import predict
from tests.cli.helpers import SEQUENTIAL, read_csv


def test_predict_streams_matches_by_name_and_keeps_ids(cli, table, model, monkeypatch):
    monkeypatch.setattr(predict, "CHUNK_ROWS", 30)
    table.loc[[3, 150], "a"] = ["mauve", "teal"]
    table.iloc[:, ::-1].to_csv("new.csv", index=False)
    done = cli("predict", "model.json", "new.csv", "--id", "id")
    found = read_csv(done.out)
    assert found.columns.tolist() == ["id", "prediction", "p_no", "p_yes"]
    assert found["id"].tolist() == table["id"].tolist()
    with pytest.warns(pbayes.PbayesWarning):
        np.testing.assert_allclose(found[["p_no", "p_yes"]], model.predict_proba(table), rtol=1e-12)
    assert done.err.count("Warning") == 1
    assert "'mauve', 'teal' in 'a'" in done.err


def test_predict_reads_missing_markers_as_training_did(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"b": [-999] * 30 + [*range(40)], "y": [1] * 30 + [0] * 40}).to_csv(
        "m.csv", index=False
    )
    cli("fit", "m.csv", "--missing", -999, "-o", "m.json", *SEQUENTIAL)
    assert read_csv(cli("predict", "m.json", "m.csv", "-o", "-").out)["p_1"][0] == pytest.approx(
        31 / 32, abs=1e-5
    )

    table = pd.DataFrame({"a": ["?", "u"] * 10, "y": [1, 0] * 10})  # in Python, "?" is a level
    table.to_csv("q.csv", index=False)
    pbayes.PatchClassifier().fit(table[["a"]], table["y"]).save("q.json")
    assert read_csv(cli("predict", "q.json", "q.csv").out)["p_1"][0] == pytest.approx(
        11 / 12, abs=1e-5
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict damaged.json data.csv -o out", "cut short"),
        ("predict absent.json data.csv -o out", "No such file"),
        ("predict model.json tic-tac-toe -o out", "lacks the columns"),
        ("predict model.json late.csv -o out", "line 202"),
        ("predict model.json data.csv -o out --interval", "Only an average"),
    ],
)
def test_a_bad_command_is_refused_and_the_output_kept(refuses, monkeypatch, command, message):
    monkeypatch.setattr(predict, "CHUNK_ROWS", 30)
    Path("damaged.json").write_text(Path("model.json").read_text()[:500])
    Path("late.csv").write_text(Path("data.csv").read_text() + "1,2\n")
    refuses(command, message)


def test_unlike_rows_are_counted_over_all_chunks(cli, table, model, monkeypatch):
    monkeypatch.setattr(predict, "CHUNK_ROWS", 4)
    assert not cli("predict", "model.json", "data.csv").err
    table.assign(size=table["size"] / 100).to_csv("new.csv", index=False)
    warning = cli("predict", "model.json", "new.csv").err
    assert re.search(r"unlike the training rows: 'size' is below \S+ in 200 of 200 rows", warning)
