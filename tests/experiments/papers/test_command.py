import json
import xml.etree.ElementTree as ET

import pytest

import pbayes

VERDICTS = {"holds", "unclear", "does not hold"}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(pbayes), "__version__", "1.2.3")


def reproduced(cli, tmp_path, paper, *options):
    """The JSON of a quick run, once the text and the page are seen to agree with it."""
    command = ("reproduce", paper, "--quick", *options)
    first = cli(*command, "--json", "--report", "page.html", "--figures", "new/figures")
    assert first.code == 0, first.err
    assert " 1 of 2" in first.err
    assert "Warning" not in first.err
    result, page = json.loads(first.out), (tmp_path / "page.html").read_text(encoding="utf-8")
    heading = {"paper": paper, "quick": True, "seed": 0, "version": "1.2.3"}
    assert list(result.items())[:4] == list(heading.items())
    text = cli(*command).out
    assert "small version" in text
    assert "small version" in page
    for claim in result["claims"]:
        assert claim["verdict"] == claim["settings"][0]["verdict"] in VERDICTS
        check = claim["settings"][0]["checks"][0]
        assert list(check) == ["what", "estimate", "se", "low", "high", "verdict"]
        [line] = [line for line in text.splitlines() if claim["statement"] in line]
        assert claim["verdict"] in line
        assert claim["statement"] in page
    figures = list((tmp_path / "new/figures").iterdir())
    assert page.count("<img") == len(figures) > 0
    assert all(ET.parse(path).getroot().tag.endswith("svg") for path in figures)
    return result


def test_voting(cli, tmp_path, data_dir):
    result = reproduced(cli, tmp_path, "voting", "--data-dir", data_dir)
    assert list(result)[4:] == ["claims", "example", "baselines", "accuracy", "weights"]
    baselines = {row["baseline"]: row["accuracy"] for row in result["baselines"]}
    assert baselines["largest class"] == pytest.approx((164 - 5) / (303 - 25))
    one_cluster = [row["accuracy"] for row in result["accuracy"] if row["n_clusters"] == 1]
    assert one_cluster == pytest.approx([baselines["equal vote"]] * 6)
    other = cli("reproduce", "voting", "--quick", "--json", "--seed", 1, "--data-dir", data_dir)
    assert json.loads(other.out)["accuracy"] != result["accuracy"]


def test_patches(cli, tmp_path, data_dir, monkeypatch):
    monkeypatch.setenv("PBAYES_DATA_DIR", str(data_dir))
    result = reproduced(cli, tmp_path, "patches", "--checkpoint", "kept")
    assert list(result)[4:] == ["claims", "errors", "ratios", "weka_folds", "curves"]
    vote = {row["method"]: row for row in result["errors"] if row["data"] == "vote"}
    assert list(vote) == ["NB", "AODE", "Lg", "Lg tuned", "PL1", "PL2", "Bayesian"]
    printed = [row["printed"] for row in vote.values()]
    assert printed == pytest.approx([0.099, 0.057, 0.039, None, 0.039, 0.032, None])
    assert all(0 < row["error"] < 0.15 for row in vote.values())  # the larger class alone: 0.39
    assert len({row["log_loss"] for row in vote.values()}) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Could not get audiology from OpenML"),
        (("--data-dir", "nowhere"), "There is no folder nowhere"),
        (("--data-dir", "."), "There is no audiology.arff (OpenML id 7)"),
        (("--figures", "vote.arff"), "vote.arff is a file"),
        (("--checkpoint", "vote.arff"), "vote.arff is a file"),
        (("--report", "nowhere/page.html"), "there is no folder nowhere"),
        (("--data-dir", ".", "--report", "vote.arff"), "already used"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, message, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("PBAYES_DATA_DIR", raising=False)
    (tmp_path / "vote.arff").write_text("kept")
    done = cli("reproduce", "patches", *options)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert "Table 1" not in done.err
    assert (tmp_path / "vote.arff").read_text() == "kept"


def test_heart_data_that_is_not_numbers_is_refused(cli, tmp_path, data_dir):
    text = (data_dir / "cleveland.arff").read_text()
    text = text.replace("'sex' { 0, 1}", "'sex' {0, 1, m}").replace("\n63,1,1,145", "\n63,m,1,145")
    (tmp_path / "cleveland.arff").write_text(text)
    done = cli("reproduce", "voting", "--quick", "--data-dir", ".")
    assert done.code == 2
    assert "'sex' must hold numbers" in done.err
