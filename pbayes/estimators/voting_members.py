"""Collect the opinions of an ensemble's members, matching their classes by value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite its name

from pbayes.errors import InputError, listed
from pbayes.tables.frames import as_array
from pbayes.tables.labels import as_labels, encode_labels, find_classes, match_labels
from pbayes.tables.values import spell


def all_classes(known: list[NDArray[Any]], members: dict[str, Any]) -> NDArray[Any]:
    """The classes of the labels, in their own type, and any others that a member knows."""
    expected = {spell(label) for labels in known for label in labels}
    found = {spell(label): label for labels in known for label in labels}
    for name, member in members.items():
        own = {
            spell(label): label
            for label in getattr(member, "classes_", getattr(member, "classes", ()))
        }
        if own and expected and expected.isdisjoint(own):
            raise InputError(
                f"The member {name!r} knows the classes {listed(own)}, but y holds "
                f"{listed(known[0])}. Fit the members on the same labels."
            )
        found = own | found
    if not found:
        raise InputError("The classes are unknown. Pass y, or classes= to partial_fit.")
    if known and len(found) == len(expected):
        return find_classes(known[0])
    return find_classes(as_labels(list(found.values())))


def ask(name: str, member: Any, X: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """A member's opinion on each row, as a position in ``classes``, or -1 where it abstains."""
    opinions, unknown = match_labels(as_array(member.predict(X)).ravel(), classes)
    if unknown:
        raise InputError(
            f"The member {name!r} predicts {listed(unknown)}, but the classes are "
            f"{listed(classes)}. Fit it on the same labels, or pass classes= to partial_fit."
        )
    return opinions


def ask_out_of_fold(
    name: str, member: Any, X: Any, labels: Any, folds: list[tuple[Any, Any]], classes: Any
) -> NDArray[np.intp]:
    """Each row's opinion from a copy of the member that was trained without it."""
    opinions, codes = np.full(len(labels), -1, np.intp), encode_labels(labels, classes)
    for train, test in folds:
        if (codes[train] == codes[train][0]).all():
            opinions[test] = codes[train][0]  # many classifiers refuse to learn a single class
        else:
            copy = clone(member).fit(_safe_indexing(X, train), labels[train])
            opinions[test] = ask(name, copy, _safe_indexing(X, test), classes)
    return opinions
