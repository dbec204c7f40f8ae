import csv
import io
import json
import re
import signal
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import pbayes
from pbayes.cli import predict
from tests.oracles import FIXTURES, simulated

SEQUENTIAL = ("--model", "sequential")
# As in a terminal, even where the tests run as a background job, which ignores SIGINT.
PROGRAM = (
    *(sys.executable, "-c"),
    "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "runpy.run_module('pbayes', run_name='__main__')",
)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table in data.csv, in a working directory of its own."""
    monkeypatch.chdir(tmp_path)
    X, y = simulated()
    table = X.assign(size=np.arange(200) % 37 / 2, answer=y)
    table.insert(0, "id", [f"{i:04}" for i in range(200)])
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def model(cli, table):
    assert cli("fit", "data.csv", "-o", "model.json", *SEQUENTIAL).code == 0
    return pbayes.load("model.json")


def read_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value[:22] for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_validate_the_built_in_table(cli, tmp_path):
    done = cli("validate", "tic-tac-toe", "--checks", 0)
    assert done.code == 0
    assert "958 rows, 2 classes, 27 patches" in done.out
    assert "Safe everywhere" in done.out


def test_validate_as_json_and_as_a_page(cli, table, tmp_path):
    table[:60].to_csv("data.csv", index=False)
    done = cli("validate", "data.csv", "--estimate", "mode_alpha", "--json", "--report", "v.html")
    result = json.loads(done.out)
    assert not result["passed"]
    assert "FLAGGED" in result["verdict"]
    assert [check["agrees"] for check in result["checks"]] == [True] * 8
    assert len(result["patches"]) == 9 + 4
    assert Page(tmp_path / "v.html").sources == ["data:image/png;base64,"] * 2


def test_fit_shows_types_and_takes_overrides(cli, table):
    done = cli("fit", "data.csv", "-o", "m.json", *SEQUENTIAL)
    assert re.search(r"id +ignore.*a +nominal.*size +numeric", done.out, re.DOTALL)
    assert done.err.count("Left out 'id'") == 1
    options = (
        "--target",
        "a",
        "--ignore",
        "b",
        "--ignore",
        "size",
        "--order",
        "c,answer",
        "--json",
    )
    result = json.loads(cli("fit", "data.csv", "-o", "m.json", *options).out)
    assert [c["name"] for c in result["columns"] if c["kind"] == "nominal"] == ["c", "answer"]
    assert result["classes"] == ["blue", "green", "red"]


def test_a_weight_column_equals_repeated_rows(cli, table):
    counted = table.groupby(["a", "b", "answer"]).size().rename("n").reset_index()
    counted.to_csv("counted.csv", index=False)
    cli("fit", "counted.csv", "--weight", "n", "-o", "m.json", *SEQUENTIAL)
    expected = pbayes.PatchClassifier().fit(table[["a", "b"]], table["answer"]).predict_proba(table)
    np.testing.assert_allclose(pbayes.load("m.json").predict_proba(table), expected)


def test_every_file_format_gives_the_same_model(cli, table, tmp_path):
    table = table.assign(flag=table["c"] == "red", answer=(table["answer"] == "yes") * 1.0)
    table.to_csv("t.csv", index=False)
    table.to_csv("t.tsv.gz", sep="\t", decimal=",", index=False)
    table.astype({"size": "float32", "a": "category", "answer": "int8"}).to_parquet("t.parquet")
    table.to_excel("t.xlsx", index=False)
    written = set()
    for name in ("t.csv", "t.tsv.gz", "t.parquet", "t.xlsx"):
        assert cli("fit", name, "--target", "answer", "-o", "m.json", *SEQUENTIAL).code == 0
        written.add((tmp_path / "m.json").read_text())
    assert len(written) == 1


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


def test_explain(cli, table, model, tmp_path):
    assert str(model.explain(top=1)[0].condition) in cli("explain", "model.json").out
    assert "first 5 of 200 rows" in cli("explain", "model.json", "data.csv").out
    options = ("--row", 7, "--top", 2, "--json", "--report", "e.html")
    [row] = json.loads(cli("explain", "model.json", "data.csv", *options).out)["rows"]
    total = sum(part["theta"] for part in row["contributions"]) + sum(row["rest"])
    assert total == pytest.approx(model.scores(table)[6].sum())
    assert Page(tmp_path / "e.html").sources == ["data:image/png;base64,"] * 3


def test_evaluate(cli, table, tmp_path):
    done = cli("evaluate", "data.csv", *SEQUENTIAL, "--folds", 3, "--json", "--report", "e.html")
    result = json.loads(done.out)
    assert [s["model"] for s in result["scores"]] == [
        "patches",
        "naive Bayes",
        "logistic regression",
    ]
    assert 1 - np.trace(result["confusion"]) / 200 == pytest.approx(result["scores"][0]["error"])
    assert done.err.count("Left out 'id'") == 1
    assert "naive Bayes" in Page(tmp_path / "e.html").text


def test_audit_then_predict_with_the_repair(cli, table, model, tmp_path):
    wrong = expit(logit(model.predict_proba(table)[:, 1]) - 3 * (table["c"] == "red"))
    table.assign(prediction=np.where(wrong > 0.5, "yes", "no"), p_yes=wrong).to_csv(
        "scored.csv", index=False
    )
    done = cli(
        "audit",
        "scored.csv",
        "--ignore",
        "prediction",
        "-o",
        "repair.json",
        "--json",
        "--report",
        "a.html",
    )
    [finding] = json.loads(done.out)["findings"]
    assert (finding["condition"], finding["class"]) == ("c = red", "yes")
    assert "c = red" in Page(tmp_path / "a.html").text

    repaired = read_csv(cli("predict", "repair.json", "scored.csv").out)["p_yes"]
    shift = np.where(table["c"] == "red", np.log(finding["multiplier"]), 0)
    np.testing.assert_allclose(logit(repaired) - logit(wrong), shift, atol=1e-8)

    table.assign(score=wrong).to_csv("other.csv", index=False)
    assert "c = red" in cli("audit", "other.csv", "--proba", "yes=score").out
    assert "Say which" in cli("audit", "other.csv", "--proba", "score").err
    cli("predict", "model.json", "data.csv", "-o", "own.csv")
    assert "No subgroup" in cli("audit", "data.csv", "--proba-file", "own.csv").out


def test_text_stays_text(cli, table, tmp_path):
    script, escape, formula = "<script>$x_{$</script>", "[red]\x1b[2J:smile:", "=1+cmd|' /C'!A0"
    table = table.replace({"red": script, "blue": escape, "yes": formula, "0001": "@SUM(A1)"})
    table.rename(columns={"a": "<i>[/b]"}).to_csv("data.csv", index=False)
    shown = [
        cli("fit", "data.csv", "-o", "m.json", "--report", "1.html", *SEQUENTIAL),
        cli("explain", "m.json", "data.csv", "--report", "2.html"),
        cli("validate", "data.csv", "--checks", 0, "--report", "3.html"),
    ]
    for number, done in enumerate(shown, 1):
        assert done.code == 0
        assert "\x1b" not in done.out + done.err
        page = Page(tmp_path / f"{number}.html")
        assert script in page.text
        assert not page.tags & {"script", "i"}
    assert "<i>[/b]" in shown[1].out
    assert r"[red]\x1b[2J:smile:" in shown[0].out

    cells = {
        c
        for row in csv.reader(io.StringIO(cli("predict", "m.json", "data.csv", "--id", "id").out))
        for c in row
    }
    assert {f"'{formula}", "'@SUM(A1)"} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


BAD_TABLES = {
    "empty": (b"", "empty"),
    "binary": (bytes(range(256)) * 9, "binary|text"),
    "ragged": (b"a,y\n1,u\n2,v,w\n3,u\n", "line 3"),
    "truncated": (b'a,y\n1,u\n2,"v', "cut|quote"),
    "one class": (b"a,y\nk,u\nl,u\n", "only one class"),
    "quantity": (
        b"a,y\n" + b"".join(b"k,%d\n" % i for i in range(3000)),
        "3,000 different.*--target",
    ),
}


def assert_refused(done, message):
    assert (done.code, done.out) == (2, "")
    assert done.err.count("Error:") == 1
    assert re.search(message, done.err, re.IGNORECASE), done.err


@pytest.mark.parametrize(("content", "message"), BAD_TABLES.values(), ids=BAD_TABLES)
def test_a_bad_table_is_refused_and_the_output_kept(cli, tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    (tmp_path / "out").write_text("precious")
    assert_refused(cli("fit", tmp_path / "bad.csv", "-o", tmp_path / "out"), message)
    assert (tmp_path / "out").read_text() == "precious"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv -o out --target anser", "Did you mean 'answer'"),
        ("fit absent.csv -o out", "absent.csv"),
        ("fit data.csv -o data.csv", "already used"),
        ("fit data.csv -o absent/out", "no folder"),
        ("fit data.csv -o out --prior 1", "two numbers"),
        ("fit data.csv -o out --weight a", "must be a number"),
        ("fit data.csv -o out --model bayesian --degree 2", "belong to --model sequential"),
        ("fit data.csv -o out --ignore a --numeric a", "two types"),
        ("fit data.csv -o out --ignore answer", "is the target"),
        ("predict damaged.json data.csv -o out", "cut short"),
        ("predict absent.json data.csv -o out", "No such file"),
        ("predict model.json tic-tac-toe -o out", "lacks the columns"),
        ("predict model.json late.csv -o out", "line 202"),
        ("predict model.json data.csv -o out --interval", "Only an average"),
        ("explain model.json data.csv --row 201", "only 200 rows"),
        ("audit data.csv -o out", "No column holds"),
        ("validate data.csv --checks some --report out", "--checks"),
    ],
)
def test_a_bad_command_is_refused_and_the_output_kept(
    cli, model, tmp_path, monkeypatch, command, message
):
    monkeypatch.setattr(predict, "CHUNK_ROWS", 30)
    (tmp_path / "out").write_text("precious")
    (tmp_path / "damaged.json").write_text((tmp_path / "model.json").read_text()[:500])
    (tmp_path / "late.csv").write_text((tmp_path / "data.csv").read_text() + "1,2\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert_refused(cli(*command.split()), message)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ctrl_c_exits_130_and_keeps_the_output(tmp_path):
    (tmp_path / "out").write_text("precious")
    command = [
        *PROGRAM,
        "predict",
        FIXTURES / "models-v1/sequential.json",
        "-",
        "-o",
        tmp_path / "out",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # More than a pipe holds, so the program is at work once this returns.
        process.stdin.write(b"colour,size\n" + b"red,1.5\n" * 200_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert b"Traceback" not in err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "precious"}


def test_help_predict_and_explain_never_import_jax(model):
    script = """
import contextlib, sys
sys.modules.update(jax=None, sklearn=None)
from pbayes.cli.app import main
for line in ("--help", "predict model.json data.csv", "explain model.json data.csv --report r"):
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code
"""
    assert b"p_yes" in subprocess.check_output([sys.executable, "-c", script])


def test_the_bayesian_model_is_the_default(cli, table):
    assert (
        "predicts 'answer' ('no', 'yes') by an average of"
        in cli("fit", "data.csv", "-o", "m.json").out
    )
    found = read_csv(cli("predict", "m.json", "data.csv", "--interval").out)
    assert ((found["lower_yes"] < found["p_yes"]) & (found["p_yes"] < found["upper_yes"])).all()
    assert "Inclusion" in cli("explain", "m.json").out
    assert "posterior means" in cli("explain", "m.json", "data.csv").out

    result = json.loads(cli("fit", "data.csv", "-o", "c.json", "--compact", 5, "--json").out)
    small = pbayes.load("c.json")
    assert (len(small.patches), small.draws) == (5, None)
    gaps = np.abs(small.predict_proba(table)[:, 1] - found["p_yes"])
    assert result["fidelity"]["mean_gap"] == pytest.approx(gaps.mean())
    assert "BayesianPatchClassifier" in cli("evaluate", "data.csv", "--folds", 2).out


def test_validate_shows_how_much_the_order_matters(cli, table, tmp_path):
    done = cli("validate", "data.csv", "--joint", "--checks", 0, "--json", "--report", "v.html")
    joint = json.loads(done.out)["joint"]
    assert joint["n_held_out"] == 50
    assert joint["noise"] < joint["order_gap"]
    assert len({order["log_loss"] for order in joint["orders"]}) > 2
    assert "random 8" in Page(tmp_path / "v.html").text
