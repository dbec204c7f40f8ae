import json

import numpy as np
import pytest

from tests.cli.helpers import SEQUENTIAL, Page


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


def test_decisions_by_time_with_a_compact_model(cli, table):
    options = ("--time", "size", "--costs", "1,3", "--positive", "yes", "--compact", 4)
    text = cli("evaluate", "data.csv", *SEQUENTIAL, "--folds", 2, *options).out
    assert "act above a probability of 0.25" in text
    assert "compact" in text.partition("ROC AUC")[2]
