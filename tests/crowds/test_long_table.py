import numpy as np
import pandas as pd
import pytest

from pbayes import InputError
from pbayes.crowds.long_table import long_columns
from pbayes.tools.vote.crowd import looks_long
from pbayes.tools.vote.table import read_opinions

RNG = np.random.default_rng(0)
ROW = np.arange(180)
ITEM = ROW // 3
VOTER = np.concatenate([RNG.choice(10, 3, replace=False) for _ in range(60)])
TRUTH = ITEM % 2
ANSWER = TRUTH ^ (RNG.random(180) < 0.2)
SECONDS = RNG.integers(2, 60, 180)
WITH_GAPS = np.where(VOTER == 0, "", VOTER.astype(str))

#: The names of the item, the voter and the answer, and the other columns.
EXPORTS = {
    "turk": ("HITId WorkerId Answer.animal", {"AssignmentId": ROW, "Input.label": TRUTH}),
    "toloka": (
        "ASSIGNMENT:task_id ASSIGNMENT:worker_id OUTPUT:result",
        {"INPUT:image": ITEM, "GOLDEN:result": TRUTH, "ASSIGNMENT:task_suite_id": ITEM // 5},
    ),
    "appen": ("_unit_id _worker_id label", {"_id": ROW, "_trust": VOTER / 10}),
    "label studio": ("id annotator label", {"annotation_id": ROW, "lead_time": SECONDS}),
    "zooniverse": (
        "subject_ids user_name annotations",
        {"classification_id": ROW, "user_id": WITH_GAPS, "workflow_id": 7},
    ),
    "a kind of task": ("question_id worker label", {"task": ITEM % 3}),
    "a true class": ("item worker class", {"label": TRUTH}),
}


def export(names, others):
    return pd.DataFrame(others | dict(zip(names.split(), (ITEM, VOTER, ANSWER), strict=True)))


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(("names", "others"), EXPORTS.values(), ids=EXPORTS)
def test_the_columns_of_an_export_are_found(names, others, copies):
    table = pd.concat([export(names, others)] * copies)
    assert looks_long(table)
    assert list(long_columns(table, {}).values()) == names.split()


@pytest.mark.parametrize(
    ("names", "others", "message"),
    [
        (
            "pair worker label",
            {"task": ITEM % 3},
            "'task' has 3 values, which 'pair' splits.*--item",
        ),
        ("pair worker label", {"task": ROW % 3}, "several answers to the same.*--item"),
        ("image worker label", {"id": ROW}, "'id' has no value that two voters share.*--item"),
        ("id annotator mood", {"annotation_id": ROW}, "'annotation_id' has 180 values.*--answer"),
        ("item worker mood", {"label": TRUTH}, "'label' never differs.*--answer"),
        ("_unit_id _worker_id mood", {"_id": ROW}, "holds the answer.*'mood'.*--answer"),
        ("HITId WorkerId Answer.a", {"Answer.b": TRUTH}, "'Answer.b', 'Answer.a'.*--answer"),
    ],
)
def test_a_doubtful_column_is_asked_for(names, others, message):
    table = export(names, others)
    with pytest.raises(InputError, match=message):
        long_columns(table, {})
    given = dict(zip(("item", "voter", "answer"), names.split(), strict=True))
    assert long_columns(table, given) == given


@pytest.mark.parametrize("names", ["picture person mood", "pair_id person mood", "a_id b_id mood"])
def test_a_row_for_each_answer_is_not_taken_for_a_column_for_each_voter(names):
    with pytest.raises(InputError, match="--item, --voter and --answer"):
        read_opinions(export(names, {}))
