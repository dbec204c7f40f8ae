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
