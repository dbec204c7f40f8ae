import json

import pytest

from tests.cli.helpers import PICTURE, Page


def test_explain(cli, table, model, tmp_path):
    assert str(model.explain(top=1)[0].condition) in cli("explain", "model.json").out
    assert "first 5 of 200 rows" in cli("explain", "model.json", "data.csv").out
    options = ("--row", 7, "--top", 2, "--json", "--report", "e.html")
    [row] = json.loads(cli("explain", "model.json", "data.csv", *options).out)["rows"]
    total = sum(part["theta"] for part in row["contributions"]) + sum(row["rest"])
    assert total == pytest.approx(model.scores(table)[6].sum())
    page = Page(tmp_path / "e.html")
    assert page.sources == [PICTURE] * 6
    headings = ["How good", "What matters", "How each column", "Why row 7", "The strongest rules"]
    assert sorted(headings, key=page.text.index) == headings


def test_a_bad_command_is_refused_and_the_output_kept(refuses):
    refuses("explain model.json data.csv --row 201", "only 200 rows")
