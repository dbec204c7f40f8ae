import json
from pathlib import Path

import pandas as pd
import pytest

import pbayes
from tests.experiments.sweeps.specs import VOTING_TOML, opinion_table

EXAMPLE = Path(__file__).parents[2] / "examples/learning_curves.toml"


@pytest.fixture
def spec(tmp_path):
    opinion_table().to_csv(tmp_path / "opinions.csv", index=False)
    (tmp_path / "spec.toml").write_text(VOTING_TOML)
    return tmp_path / "spec.toml"


@pytest.mark.optimised
def test_the_example(cli, tmp_path):
    done = cli("sweep", EXAMPLE, "-o", tmp_path, "--compare", "prior=beta(1,1)")
    assert done.code == 0
    assert "Less prior = beta(1, 1), cell by cell" in done.out
    assert "(100%), took" in done.err
    assert "float64" in done.out

    table = pd.read_csv(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(table, pbayes.load_sweep(tmp_path).table)
    curve = table.groupby("train_size")["log_loss"].mean()
    assert curve.is_monotonic_decreasing
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"prior.png", "train_size.png"}
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 2


def test_json_and_a_second_run(cli, spec, tmp_path):
    first, second = (
        cli("sweep", spec, "-o", tmp_path / "a/b", "--json", "--compare", "n_clusters=7")
        for _ in range(2)
    )
    assert first.out == second.out
    assert "12 of 12 cells were done before" in second.err
    found = json.loads(first.out)
    errors = pd.read_csv(tmp_path / "a/b/results.csv").groupby("n_clusters")["error"].mean()
    assert [row["error"] for row in found["summary"]] == pytest.approx(list(errors))
    differences = [row["error"] for row in found["comparison"]["means"]]
    assert differences == pytest.approx(list(errors[[2, 100]] - errors[7]))
    assert found["environments"][0]["versions"].keys() >= {"pbayes", "jax", "python"}

    opinion_table(seed=1).to_csv(tmp_path / "opinions.csv", index=False)
    changed = cli("sweep", spec, "-o", tmp_path / "a/b")
    assert (changed.code, changed.out) == (2, "")
    assert "'opinions' changed" in changed.err


def test_names_stay_text_on_the_page(cli, spec, tmp_path):
    text = VOTING_TOML.replace('.csv" }', '.csv", name = "<b>$x^{$" }').replace(
        "[2, 7, 100]", "100"
    )
    spec.write_text(text + "rule = { '<i>' = 'bounded', a = 'bounded(0.1)', b = 'bounded(0)' }")
    assert cli("sweep", spec, "-o", tmp_path / "out").code == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;$x^{$" in page
    assert "<b>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"method = voting", [], "spec.toml: This is not valid TOML: Invalid value (at line 1"),
        (VOTING_TOML.encode("utf-16"), [], "not UTF-8"),
        (VOTING_TOML.encode() + b"rules = 1", [], "spec.toml: grid.rules: there is no such key"),
        (VOTING_TOML.encode(), ["--compare", "rule"], "--compare: 'rule' is not a setting with"),
        (VOTING_TOML.encode(), ["--scheduler", ""], "--scheduler) is empty"),
    ],
    ids=["toml", "utf-16", "key", "compare", "scheduler"],
)
def test_bad_input(cli, spec, tmp_path, text, options, message):
    spec.write_bytes(text)
    done = cli("sweep", spec, "-o", tmp_path / "out", *options)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not (tmp_path / "out").exists()
