"""Read probabilities that a user gives: pair their columns with classes, and their rows with rows.

Names and an index are heeded wherever there are any. Position decides only where nothing else
speaks, and what could be read in two ways is refused.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed
from pbayes.tables.frames import Frame
from pbayes.tables.values import simplified, spell

#: A given probability of zero counts as this, since its logarithm is needed.
SMALLEST_PROBABILITY = 1e-6

#: These in the name of a single column hint that it is not that of the second, positive class.
_NEGATIVES = ("0", "false", "no", "not", "negative")
_PROBABILITY = r"(?:probability|proba|prob)"
_OPENING = rf"(?:(?:pred|predicted)[_ .]{_PROBABILITY}|{_PROBABILITY}|\.pred|p)"
_USUAL_NAME = re.compile(
    rf"{_OPENING}(?:[_ .:](.+)|\((.+)\)|\[(.+)\])|(.+)[_ .]{_PROBABILITY}", re.IGNORECASE
)


def read_probabilities(given: Any, rows: Frame, classes: Sequence[Any] | Any, what: str) -> Floats:
    """Return given probabilities as an array of rows by classes, in the order of those.

    Parameters
    ----------
    given
        An array, a list, a frame or a series. It has a column for each class, or with two classes a
        single one, which is that of the second class unless it is named after the first.
    rows
        The table that they are for.
    classes
        The class labels.
    what
        What an error calls the probabilities.
    """
    try:
        proba = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold probabilities only: {error}") from None
    # Arrow has column_names, where pandas and Polars have columns.
    names = list(getattr(given, "column_names", getattr(given, "columns", [])))
    if len(classes) == 2 and proba.shape in ((rows.n_rows,), (rows.n_rows, 1)):
        name = names[0] if names else getattr(given, "name", None)
        is_unnamed = name is None or (names == [0] and find_class(0, classes) is None)
        is_first = not is_unnamed and _names_first_class(name, classes, what)
        proba = np.column_stack([proba, 1 - proba] if is_first else [1 - proba, proba])
    elif proba.shape != (rows.n_rows, len(classes)):
        raise InputError(
            f"{what} has shape {proba.shape}. It needs one row for each of the {rows.n_rows:,} "
            f"rows, and one column for each of the classes {listed(classes)}."
        )
    elif names:
        proba = proba[:, _column_order(names, classes, what)]
    _check_rows_add_up(proba)
    return proba[row_order(given, rows, what)]


def row_order(given: Any, rows: Frame, what: str) -> Any:
    """Return what puts given values in the order of the table's rows, by any index of both."""
    has_indexes = rows.index is not None and hasattr(given, "iloc")
    return _row_order(given.index, rows.index, what) if has_indexes else slice(None)


def with_index_of(y: Any, rows: Frame) -> Frame:
    """Return the rows under the index of their labels ``y``, if they have none of their own."""
    return replace(rows, index=y.index) if rows.index is None and hasattr(y, "iloc") else rows


def label_in_name(name: Any) -> str | None:
    """Return the label in the usual names of a column of probabilities, or None for other names.

    >>> [label_in_name(name) for name in ("p_yes", ".pred_low", "P(1.0)", "no_prob", "price")]
    ['yes', 'low', '1', 'no', None]
    """
    match = _USUAL_NAME.fullmatch(str(name).strip())
    return spell(next(filter(None, match.groups()))) if match else None


def find_class(label: Any, classes: Sequence[Any]) -> int | None:
    """Return the position of the one class that a label spells, exactly or else loosely, or None.

    >>> [find_class(label, ["no", "not sure"]) for label in ("No", "not_sure", "yes")]
    [0, 1, None]
    """
    for spelling in (spell, _spell_loosely):
        found = [i for i, each in enumerate(classes) if spelling(each) == spelling(label)]
        if len(found) == 1:
            return found[0]
    return None


def match_columns(names: Sequence[Any], classes: Sequence[Any]) -> list[int] | None:
    """Return each class's position among the names, or None unless they name one class each.

    >>> match_columns(["Score for Yes", "Score for No"], ["no", "yes"])
    [1, 0]
    """
    for spelling in (spell, _spell_loosely):
        wanted = [spelling(label) for label in classes]
        for labels in _possible_labels(names):
            position = {spelling(label): i for i, label in enumerate(labels)}
            if len(position) == len(names) == len(wanted) and set(position) == set(wanted):
                return [position[label] for label in wanted]
    return None


def _possible_labels(names: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """The names as they are, then without the usual words, then without whatever they all share."""
    yield names
    yield [label_in_name(name) or name for name in names]
    texts = [str(name) for name in names]
    prefix, suffix = _count_shared(texts), _count_shared([text[::-1] for text in texts])
    for start, cut in product(range(prefix + 1), range(suffix + 1)):
        yield [text[start : len(text) - cut] for text in texts]


def _count_shared(texts: list[str]) -> int:
    """How many characters all the texts begin with alike."""
    by_place = zip(*texts, strict=False)
    return len(list(takewhile(lambda characters: len(set(characters)) == 1, by_place)))


def _spell_loosely(label: Any) -> str:
    """A label without its case, and with a space for whatever parts its words."""
    return re.sub(r"(?<=\w)[\W_]+(?=\w)", " ", simplified(spell(label) or ""))


def _words(label: Any) -> str:
    """The runs of letters and of digits in a label, with a space on either side of each."""
    return " " + " ".join(re.findall(r"[^\W\d_]+|\d+", _spell_loosely(label))) + " "


def _column_order(names: list[Any], classes: Sequence[Any], what: str) -> list[int]:
    """The column of each class. Columns that are merely numbered from 0 stay as they are."""
    positions = list(range(len(names)))
    if order := match_columns(names, classes):
        return order
    if match_columns(names, positions) == positions:
        return positions
    raise InputError(
        f"The columns of {what} are named {listed(names)}, which does not tell which of the "
        f"classes {listed(classes)} each stands for. Name them after the classes, or pass an "
        "array, whose columns are taken by position."
    )


def _names_first_class(name: Any, classes: Sequence[Any], what: str) -> bool:
    """Whether a single column is that of the first of two classes, and not of the second."""
    # pandas also numbers the columns of an array, so 0 and 1 may be positions.
    if isinstance(name, bool | np.bool_) or name not in (0, 1):
        for label in (name, label_in_name(name)):
            if (position := find_class(label, classes)) is not None:
                return position == 0
    if any(_words(hint) in _words(name) for hint in (classes[0], *_NEGATIVES)):
        raise InputError(
            f"The one column of {what} is named {listed([name])}, which may or may not mean the "
            f"class {listed(classes[:1])}. Name it 'p_{classes[0]}' or 'p_{classes[1]}'."
        )
    return False


def _row_order(given: Any, wanted: Any, what: str) -> Any:
    """Where each of the table's rows is among the given ones, from the pandas index of both."""

    def is_numbering(index: Any) -> bool:
        return index.tolist() == list(range(len(index)))

    if given.equals(wanted):
        return slice(None)
    if set(given) != set(wanted):
        if is_numbering(given) or (is_numbering(wanted) and given.is_monotonic_increasing):
            return slice(None)  # One of the two was numbered afresh, so it names no rows.
        cause = "names other rows than that of X"
    elif is_numbering(given):
        cause = "is 0, 1, 2, …, which may be positions or the labels that X has in another order"
    elif not given.is_unique:
        cause = "repeats labels, and has them in another order than that of X"
    else:
        return given.get_indexer(wanted)
    raise InputError(
        f"The index of {what} {cause}. Give it the index of X: {what}.loc[X.index] pairs the rows "
        f"by label, and {what}.set_axis(X.index) by position."
    )


def _check_rows_add_up(proba: Floats) -> None:
    # Probabilities that were saved with two decimals can each be off by 0.005.
    slack = min(0.005 * proba.shape[1], 0.1) + 1e-9
    valid = ((proba >= 0) & (proba <= 1 + 1e-6)).all(axis=1) & (abs(proba.sum(axis=1) - 1) <= slack)
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(
            f"Row {row + 1} of the given probabilities is {np.round(proba[row, :10], 4).tolist()}. "
            "In each row they must lie between 0 and 1 and add up to 1."
        )
