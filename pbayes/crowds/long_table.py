"""Tables in the long format: a row for each answer, which names the item and the voter."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pbayes.crowds.answers import Answers, answers
from pbayes.errors import InputError, listed
from pbayes.tables.names import find_column

#: The names by which each column is recognised, the surest first. An ending "id" is ignored.
USUAL_NAMES = {
    "item": ("item", "task", "question", "example", "instance", "object", "hit", "id"),
    "voter": ("voter", "worker", "annotator", "rater", "labeler", "labeller", "judge", "user"),
    "answer": ("answer", "response", "vote", "opinion", "annotation", "rating", "label", "class"),
}


def usual_columns(names: Iterable[str]) -> dict[str, str]:
    """For each of item, voter and answer, the column that has a usual name, if there is one.

    >>> usual_columns(["WorkerId", "task_id", "label", "seconds"])
    {'item': 'task_id', 'voter': 'WorkerId', 'answer': 'label'}
    """
    by_gist = {re.sub(r"(?<=.)[ _.-]?id$", "", name.casefold()): name for name in names}
    found = {}
    for role, usual in USUAL_NAMES.items():
        if matches := [by_gist[gist] for gist in usual if gist in by_gist]:
            found[role] = matches[0]
    return found


def long_columns(names: Iterable[str], given: Mapping[str, str | None]) -> dict[str, str]:
    """The columns of item, voter and answer: those given, and else those with a usual name."""
    names = list(names)
    chosen = {role: find_column(names, name, role) for role, name in given.items() if name}
    if len(set(chosen.values())) < len(chosen):
        raise InputError("The item, the voter and the answer need a column each.")
    found = usual_columns(name for name in names if name not in chosen.values()) | chosen
    if lacking := [role for role in USUAL_NAMES if role not in found]:
        raise InputError(
            f"Which column holds the {' and the '.join(lacking)}? The table has "
            f"{listed(names, 20)}. Call the columns item, voter and answer, or say which they are."
        )
    return {role: found[role] for role in USUAL_NAMES}


def answers_in(
    table: Any,
    item: str | None = None,
    voter: str | None = None,
    answer: str | None = None,
    classes: Any = None,
) -> Answers:
    """The answers in a frame. A column that is not named is found by its usual name."""
    columns = long_columns(table.columns, {"item": item, "voter": voter, "answer": answer})
    return answers(
        table[columns["item"]], table[columns["voter"]], table[columns["answer"]], classes=classes
    )
