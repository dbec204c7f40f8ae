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


def test_an_id_picks_and_labels_rows(cli, table, model, refuses):
    command = ("explain", "model.json", "data.csv", "--id", "id", "--row", "0042")
    assert "Why row 43 (id = 0042) is predicted" in cli(*command).out
    [row] = json.loads(cli(*command, "--json").out)["rows"]
    assert (row["row"], row["id"]) == (43, "0042")
    refuses("explain model.json data.csv --id id --row 42", "no row has '42' in 'id'")
    refuses("explain model.json data.csv --row A7", "add --id COLUMN")
    table.assign(id="A" + table["id"]).to_csv("new.csv", index=False)
    assert (
        "row 3 (id = A0002)"
        in cli("explain", "model.json", "new.csv", "--id", "id", "--row", 3).out
    )
