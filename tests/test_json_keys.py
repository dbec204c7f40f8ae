"""The check that guards the commands' JSON fails when it should."""

import pytest

from tests.json_keys import DEPENDS_ON_INPUT, KEYS, NEEDS_OPTION, check_json_keys

COLUMN, RULE = dict.fromkeys(KEYS["fit.columns"]), dict.fromkeys(KEYS["fit.rules"])
FIT = dict.fromkeys(KEYS["fit"]) | {"columns": [COLUMN], "rules": [RULE]}


def test_new_keys_pass_and_so_does_a_part_that_was_not_asked_for():
    check_json_keys(FIT | {"new": {"key": 1}}, ["fit", "data.csv"])


@pytest.mark.parametrize(
    ("output", "args", "message"),
    [
        (FIT, ["refit"], "does not list the command 'refit'"),
        (FIT, ["reproduce", "another"], "does not list the command"),
        ({"rows": 1}, ["fit"], "fit lost"),
        (FIT | {"rules": [RULE, {"patch": 1}]}, ["fit"], "fit.rules lost"),
        (FIT | {"rules": []}, ["fit"], "fit.rules is empty"),
        (FIT | {"columns": None}, ["fit"], "fit.columns is empty"),
        (FIT | {"columns": ["a", "b"]}, ["fit"], "fit.columns holds no object"),
        (FIT, ["fit", "--compact", "5"], "fit.fidelity is empty"),
    ],
)
def test_what_is_unlisted_or_lost_fails(output, args, message):
    with pytest.raises(AssertionError, match=message):
        check_json_keys(output, args)


def test_every_listed_path_is_reached_from_its_command():
    assert {path.rpartition(".")[0] for path in KEYS if "." in path} <= KEYS.keys()
    assert {*NEEDS_OPTION, *DEPENDS_ON_INPUT} <= KEYS.keys()
