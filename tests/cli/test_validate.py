import json

from tests.cli.helpers import PICTURE, Page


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
    assert Page(tmp_path / "v.html").sources == [PICTURE] * 2


def test_validate_shows_how_much_the_order_matters(cli, table, tmp_path):
    done = cli("validate", "data.csv", "--joint", "--checks", 0, "--json", "--report", "v.html")
    joint = json.loads(done.out)["joint"]
    assert joint["n_held_out"] == 50
    assert joint["noise"] < joint["order_gap"]
    assert len({order["log_loss"] for order in joint["orders"]}) > 2
    assert "random 8" in Page(tmp_path / "v.html").text


def test_a_bad_command_is_refused_and_the_output_kept(refuses):
    refuses("validate data.csv --checks some --report out", "--checks")
