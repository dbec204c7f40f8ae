import json
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.helpers import PICTURE, Page


def test_the_users_file_joins_the_report(cli, table):
    table[150:].to_csv("test.csv", index=False)
    table[:150].to_csv("data.csv", index=False)
    pd.DataFrame({"yes": [0.5] * 50, "no": 0.5}).to_csv("mine.csv", index=False)
    options = ["--test", "test.csv", "--proba-file", "mine.csv", "--method", "laplace"]
    done = cli("approximate", "data.csv", *options, "--json", "--report", "a.html")
    result = json.loads(done.out)
    rows = {row["method"]: row for row in result["methods"]}
    assert list(rows) == ["sequential", "laplace", "file mine.csv", "exact"]
    assert rows["exact"]["kl"] < rows["laplace"]["kl"] < rows["file mine.csv"]["kl"]
    assert rows["file mine.csv"]["log_loss"] == pytest.approx(0.693147)
    assert rows["file mine.csv"]["seconds"] is None
    assert 1 <= rows["laplace"]["importance_ess"] <= 2000
    assert 0.8 < rows["laplace"]["coverage"] < 0.95
    assert rows["laplace"]["width_ratio"] == pytest.approx(1, abs=0.2)
    assert 0.8 < rows["laplace"]["theta_sd_ratio"] < 1
    assert rows["sequential"]["coverage"] is None
    assert f"{rows['laplace']['coverage']:.1%} for laplace" in Path("a.html").read_text()
    assert (result["converged"], result["n_train"], result["n_test"]) == (True, 150, 50)
    assert Page(Path("a.html")).sources == [PICTURE] * 2


def test_a_quarter_is_held_out_and_a_method_past_its_limit_is_named(cli, table, monkeypatch):
    monkeypatch.setattr("pbayes.tables.limits.MAX_DENSE_UNKNOWNS", 3)
    done = cli("approximate", "data.csv", "--method", "full-rank")
    assert "150 rows and compared on 50 others" in done.out
    assert "Left out full-rank: 'full-rank' would need the covariance" in done.out


def test_a_bad_command_is_refused(refuses):
    Path("few.csv").write_text("p_yes\n0.5\n")
    Path("sum.csv").write_text("p_yes,p_no\n" + "0.5,0.9\n" * 200)
    refuses("approximate data.csv --proba-file few.csv", "--test")
    refuses("approximate data.csv --test data.csv --proba-file few.csv", "row for row")
    refuses("approximate data.csv --test data.csv --proba-file sum.csv", "add up to 1")
    refuses("approximate data.csv --method laplce", "Did you mean")
