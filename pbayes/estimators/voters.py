"""The classifiers of an ensemble: name and check them, and ask for their opinions."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags  # the first is public, despite its name

from pbayes.errors import InputError, listed
from pbayes.model.fitted import PatchModel
from pbayes.tables.frames import as_array
from pbayes.tables.labels import as_labels, encode_labels, find_classes, match_labels
from pbayes.tables.values import spell


def by_name(estimators: Any) -> list[tuple[str, Any]]:
    """The voters as (name, classifier) pairs. One without a name is named after its position."""
    entries = estimators if isinstance(estimators, list | tuple) else []
    return [
        (entry[0], entry[1]) if _is_pair(entry) else (f"member{position}", entry)
        for position, entry in enumerate(entries)
    ]


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)


def checked(estimators: Any, reserved_names: Collection[str]) -> dict[str, Any]:
    """The voters by name, which must be at least two classifiers with usable names."""
    names, voters = [name for name, _ in by_name(estimators)], dict(by_name(estimators))
    if len(names) < 2:
        raise InputError("A vote needs at least 2 voters. Give a list of classifiers.")
    if len(voters) < len(names) or any("__" in name or name in reserved_names for name in names):
        raise InputError(
            f"The voters are named {listed(names)}. Give them different names, without '__', "
            "that are not settings of the ensemble."
        )
    for name, voter in voters.items():
        is_estimator = hasattr(voter, "predict") and not isinstance(voter, type)
        if not is_estimator or tags(voter).estimator_type not in ("classifier", None):
            raise InputError(f"The voter {name!r} is {voter!r}. Give a classifier instance.")
    return voters


def is_frozen(voter: Any) -> bool:
    """Whether a voter is to be asked as it is, without being fitted."""
    return isinstance(voter, FrozenEstimator | PatchModel) or not hasattr(voter, "fit")


def tags(voter: Any) -> Any:
    """A voter's scikit-learn tags, or the default ones if it has none."""
    voter = voter.estimator if isinstance(voter, FrozenEstimator) else voter
    has_tags = hasattr(voter, "__sklearn_tags__") and not isinstance(voter, type)
    return get_tags(voter if has_tags else BaseEstimator())


def all_classes(known: NDArray[Any] | None, voters: dict[str, Any]) -> NDArray[Any]:
    """The classes of the labels, in their own type, and any others that a voter knows."""
    found = {} if known is None else {spell(label): label for label in known}
    expected = set(found)
    for name, voter in voters.items():
        classes = getattr(voter, "classes_", getattr(voter, "classes", ()))
        own = {spell(label): label for label in classes}
        if own and known is not None and expected.isdisjoint(own):
            raise InputError(
                f"The voter {name!r} knows the classes {listed(own)}, but y holds "
                f"{listed(known)}. Fit the voters on the same labels."
            )
        found = own | found
    if not found:
        raise InputError("The classes are unknown. Pass y, or classes= to partial_fit.")
    if known is not None and len(found) == len(expected):
        return find_classes(known)
    return find_classes(as_labels(list(found.values())))


def ask(name: str, voter: Any, X: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """A voter's opinion on each row, as a position in ``classes``, or -1 where it abstains."""
    opinions, unknown = match_labels(as_array(voter.predict(X)).ravel(), classes)
    if unknown:
        raise InputError(
            f"The voter {name!r} predicts {listed(unknown)}, but the classes are "
            f"{listed(classes)}. Fit it on the same labels, or pass classes= to partial_fit."
        )
    return opinions


def ask_out_of_fold(
    name: str, voter: Any, X: Any, labels: Any, folds: list[tuple[Any, Any]], classes: Any
) -> NDArray[np.intp]:
    """Each row's opinion from a copy of the voter that was trained without it."""
    opinions, codes = np.full(len(labels), -1, np.intp), encode_labels(labels, classes)
    for train, test in folds:
        if (codes[train] == codes[train][0]).all():
            opinions[test] = codes[train][0]  # many classifiers refuse to learn a single class
        else:
            copy = clone(voter).fit(_safe_indexing(X, train), labels[train])
            opinions[test] = ask(name, copy, _safe_indexing(X, test), classes)
    return opinions
