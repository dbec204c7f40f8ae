"""Tables in the long format: a row for each answer, which names the item and the voter.

A column's name only suggests its role. It is taken if its cells also bear that out.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pbayes.crowds.answers import Answers, answers
from pbayes.errors import InputError, listed
from pbayes.tables.names import find_column

#: The names by which each column is recognised, the surest first.
USUAL_NAMES = {
    "item": "item task question example instance object hit unit subject id",
    "voter": "voter worker annotator rater labeler labeller judge contributor user",
    "answer": "answer response vote opinion choice annotation rating label class",
}
# What platforms put around those names, as in ASSIGNMENT:task_id, _unit_id and subject_ids.
_DECORATION = re.compile(r"^(assignment:|_)|(?<=[a-z])[ _.-]?(ids?|name|s)$")
_ANSWER_FIELD = re.compile(r"answer\.|output:")  # Mechanical Turk's and Toloka's
#: A pattern among fewer repeated answers than this may be chance.
_ENOUGH = 20


def usual_columns(names: Iterable[str], role: str) -> list[str]:
    """The columns with a usual name for the item, the voter or the answer, the surest first.

    >>> usual_columns(["id", "WorkerId", "ASSIGNMENT:task_id", "seconds"], "item")
    ['ASSIGNMENT:task_id', 'id']
    """
    forms = {name: _forms(name.casefold()) for name in names}
    return [name for usual in USUAL_NAMES[role].split() for name in forms if usual in forms[name]]


def _forms(name: str) -> set[str]:
    return {"answer"} if _ANSWER_FIELD.match(name) else {name, _DECORATION.sub("", name)}


def long_columns(table: Any, given: Mapping[str, str | None]) -> dict[str, str]:
    """The columns of item, voter and answer: those given, or the likeliest that make sense."""
    names = list(table.columns)
    chosen = {role: find_column(names, name, role) for role, name in given.items() if name}
    if len(set(chosen.values())) < len(chosen):
        raise InputError("The item, the voter and the answer need a column each.")
    rest = [name for name in names if name not in chosen.values()]
    candidates = {
        role: [chosen[role]] if role in chosen else usual_columns(rest, role)
        for role in USUAL_NAMES
    }
    if lacking := [role for role in USUAL_NAMES if not candidates[role]]:
        raise _unclear(lacking, f"The table has {listed(names, 20)}")
    fields = [name for name in candidates["answer"] if _ANSWER_FIELD.match(name.casefold())]
    if len(fields) > 1:
        raise _unclear(["answer"], f"It may be any of {listed(fields, 20)}")

    if len(chosen) == len(USUAL_NAMES):
        return {role: candidates[role][0] for role in USUAL_NAMES}

    codes, doubts = pd.DataFrame({name: _codes(table[name]) for name in names}), []
    for choice in product(*candidates.values()):
        columns = dict(zip(USUAL_NAMES, choice, strict=True))
        found = [
            _unclear([role], f"{columns[role]!r} {doubt}")
            for role, find_doubt in _DOUBTS.items()
            if role not in chosen and (doubt := find_doubt(codes, **columns))
        ]
        if not found:
            return columns
        doubts += found
    raise doubts[0]


def _unclear(roles: list[str], reason: str) -> InputError:
    options = " and ".join(f"--{role}" for role in roles)
    return InputError(
        f"Which column holds the {' and the '.join(roles)}? {reason}. Say which with {options} "
        f"(in a sweep, {' and '.join(roles)})."
    )


def _codes(column: Any) -> Any:
    """Each cell's position among the column's values, or -1 where it is empty."""
    cells = pd.Series(np.asarray(column))
    return cells.mask(cells == "").factorize()[0]


def _count(codes: pd.DataFrame, *names: str) -> int:
    """The number of different combinations of these columns, in the rows that have them all."""
    chosen = codes[list(names)]
    return len(chosen[(chosen >= 0).all(axis=1)].drop_duplicates())


def _doubt_of_voter(codes: pd.DataFrame, item: str, voter: str, answer: str) -> str:
    """Why a column does not look like the voter, or "" if it does or no other could be."""
    return "has empty cells" if codes.shape[1] > 3 and (codes[voter] < 0).any() else ""


def _doubt_of_item(codes: pd.DataFrame, item: str, voter: str, answer: str) -> str:
    """Why a column does not look like the item, or "" if it does or no other could be."""
    others = [name for name in codes if name not in (item, voter, answer)]
    if not others:
        return ""
    n_items, n_pairs = _count(codes, item), _count(codes, item, voter)
    if n_items == n_pairs > 1:
        return "has no value that two voters share"
    for name in others:
        n_parts = codes[name].max() + 1
        is_finer = n_parts >= 1.5 * n_items and _count(codes, name, item) == n_parts
        if is_finer and _count(codes, name, voter) >= max(1.5 * n_parts, _ENOUGH):
            return f"has {n_items:,} values, which {name!r} splits into {n_parts:,}"
    if _count(codes, item, voter, answer) > 1.25 * n_pairs + 1:
        return f"has {n_items:,} values, and one voter often gives several answers to the same"
    return ""


def _doubt_of_answer(codes: pd.DataFrame, item: str, voter: str, answer: str) -> str:
    """Why a column does not look like the answer, or "" if it does."""
    n_classes, n_opinions = _count(codes, answer), _count(codes, item, answer)
    n_answers = _count(codes, item, voter, answer)
    if n_classes > max(_ENOUGH, n_answers / 2) and n_opinions > 0.95 * n_answers:
        return f"has {n_classes:,} values on which voters do not agree, as ids or free text would"
    is_unanimous = n_opinions == _count(codes, item) <= n_answers - _ENOUGH
    if is_unanimous and codes.shape[1] > 3:
        return "never differs between voters, as the true class would not"
    return ""


_DOUBTS = {"voter": _doubt_of_voter, "item": _doubt_of_item, "answer": _doubt_of_answer}


def answers_in(
    table: Any,
    item: str | None = None,
    voter: str | None = None,
    answer: str | None = None,
    classes: Any = None,
) -> Answers:
    """The answers in a frame. A column that is not named is found by `long_columns`."""
    columns = long_columns(table, {"item": item, "voter": voter, "answer": answer})
    return answers(*(table[name] for name in columns.values()), classes=classes)
