"""A table in the long format, with a row for each answer, and a table of known labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbayes.crowds.ids import id_text
from pbayes.crowds.labels import label_codes
from pbayes.crowds.long_table import answers_in, long_columns, usual_columns
from pbayes.errors import InputError, listed
from pbayes.io.options import ReadOptions
from pbayes.io.read import read_whole
from pbayes.tables.values import spell
from pbayes.tools.vote.table import IdNames, OpinionTable


def looks_long(table: Any) -> bool:
    """Whether the columns have usual names for a voter and for an item, and an item recurs."""
    items, voters = (usual_columns(table.columns, role) for role in ("item", "voter"))
    return bool(voters) and any(table[name].duplicated().any() for name in items)


def read_crowd(
    table: Any,
    item: str | None,
    voters: Sequence[str],
    answer: str | None,
    classes: Sequence[str],
    known: Any,
) -> OpinionTable:
    """Gather the answers, and the labels in the frame ``known``, if there is one."""
    if len(voters) > 1:
        raise InputError(
            f"With a row for each answer, one column names the voter, and not {listed(voters)}."
        )
    given = {"item": item, "voter": next(iter(voters), None), "answer": answer}
    columns = long_columns(table, given)
    answers = answers_in(table, **columns, classes=classes or None)
    names = np.array([*map(spell, answers.classes), None], object)
    return OpinionTable(
        opinions=answers,
        ids={"item": np.array([id_text(each) for each in answers.items], object)},
        label=None if known is None else str(known.columns[-1]),
        labels=None if known is None else names[label_codes(answers, known)],
        named_classes=set(names[np.unique(answers.answer)]),
        columns=columns,
    )


def read_known(path: Any, missing: tuple[str, ...] | None) -> Any:
    """A file of known labels as two columns: the item, as it is written, and its class."""
    known = read_whole(path, ReadOptions(missing=missing), IdNames((), ()))
    is_reversed = usual_columns(known.columns, "item")[:1] == [known.columns[-1]]
    return known.iloc[:, ::-1] if is_reversed else known
