"""The known classes of some items, in whatever form they come, as one code for each item."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes.crowds.answers import Answers
from pbayes.crowds.ids import as_column, match_ids
from pbayes.errors import InputError, counted, listed, warn
from pbayes.tables.labels import match_labels

UNKNOWN = -1


def label_codes(answers: Answers, labels: Any) -> NDArray[np.int32]:
    """For each of ``answers.items``, the position of its known class, or else -1.

    Parameters
    ----------
    answers
        The crowd whose items and classes the labels name.
    labels
        None; a mapping from item to class; a pandas Series indexed by item; a table or a tuple of
        two columns, item and class; or a class for each of ``answers.items``, in that order.
        A missing class is an unknown one.

    Raises
    ------
    InputError
        If a label is none of the classes, or an item has two different labels.

    Warns
    -----
    PbayesWarning
        If some labels are for items that the answers lack. They are left out.

    Examples
    --------
    >>> from pbayes import voting
    >>> crowd = voting.answers(["q1", "q2"], ["ann", "ann"], ["no", "yes"])
    >>> label_codes(crowd, {"q2": "no"}).tolist()
    [-1, 0]
    """
    codes = np.full(len(answers.items), UNKNOWN, np.int32)
    if labels is None:
        return codes
    items, classes = _two_columns(labels, answers.items)
    given, strange = match_labels(classes, answers.classes)
    places = match_ids(items, answers.items)
    if strange:
        raise InputError(
            f"The labels hold {listed(strange)}, but the classes are {listed(answers.classes)}. "
            "Spell them alike, or list every class with the answers (classes=, or --class)."
        )
    if len(strangers := items[(places < 0) & (given >= 0)]):
        warn(
            f"Left out {counted(len(strangers), 'label')}, for unknown items: {listed(strangers)}. "
            f"The answers name items such as {listed(answers.items[:3])}."
        )
    is_usable = (places >= 0) & (given >= 0)
    places, given = places[is_usable], given[is_usable]
    codes[places] = given
    if len(disputed := np.unique(places[codes[places] != given])):
        raise InputError(
            f"The labels give more than one class to {listed(answers.items[disputed])}. "
            "Keep one for each item."
        )
    return codes


def _two_columns(labels: Any, all_items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The labelled items, and their classes."""
    items: Any
    if isinstance(labels, Mapping):
        items, classes = list(labels), list(labels.values())
    elif hasattr(labels, "columns"):
        if len(labels.columns) != 2:
            raise InputError(
                "A table of labels needs two columns, the item and its class, but this one has "
                f"{listed(labels.columns)}."
            )
        items, classes = (labels[name] for name in labels.columns)
    elif hasattr(labels, "iloc"):
        items, classes = labels.index, labels
    elif isinstance(labels, tuple) and len(labels) == 2 and np.ndim(labels[1]) == 1:
        items, classes = labels
    else:
        items, classes = all_items, labels
    item_column, class_column = as_column(items, "The labelled items"), as_column(classes, "labels")
    if len(item_column) != len(class_column):
        raise InputError(
            f"There are {counted(len(class_column), 'label')} for "
            f"{counted(len(item_column), 'item')}. Give one for each, with None where it is "
            "unknown, or a mapping from item to class."
        )
    return item_column, class_column
