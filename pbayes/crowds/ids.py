"""The ids of items and voters, which are matched as they are written."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError, listed, warn
from pbayes.tables.frames import as_array
from pbayes.tables.labels import as_labels
from pbayes.tables.numerals import looks_absent
from pbayes.tables.values import spell


def id_text(value: Any) -> str | None:
    """The text by which an id is matched, or None where it is missing.

    Unlike a class, an id that is text is never read as a number, so question "1.10" is not "1.1".

    >>> [id_text(value) for value in (7, 7.0, " 7", "007", "1.10", "")]
    ['7', '7', '7', '007', '1.10', None]
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    return spell(value)


def as_column(values: Any, name: str) -> NDArray[Any]:
    """A list, an array or a Series as a one-dimensional array of a fitting type."""
    if isinstance(values, list | tuple):
        column = np.fromiter(values, object, len(values))  # an id may itself be a tuple
    else:
        column = as_array(values)
    if column.ndim != 1:
        found = f"has shape {column.shape}" if column.ndim else f"is a {type(values).__name__}"
        raise InputError(f"{name} must be one column of values, but {found}.")
    narrowed = as_labels(column)
    has_lost_digits = narrowed.dtype.kind == "f" and (np.abs(narrowed) > 2**53).any()
    return column if has_lost_digits else narrowed


def number_ids(column: NDArray[Any], role: str) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Each row's position among the distinct ids, and those ids.

    Numbers are sorted, and other ids stay in the order in which they first appear.

    >>> number_ids(np.array(["b", "a", "b "], object), "item")
    (array([0, 1, 0], dtype=int32), array(['b', 'a'], dtype=object))
    """
    import pandas as pd

    is_numeric = column.dtype.kind in "biuf"
    try:
        codes, ids = pd.factorize(column, sort=is_numeric)
    except TypeError as error:
        raise InputError(f"Each {role} must be named by text or a number: {error}.") from None
    if not is_numeric:
        merged, _ = pd.factorize(np.array([id_text(value) for value in ids], object))
        seen, first = np.unique(merged, return_index=True)
        codes, ids = np.append(merged, -1)[codes], ids[first[seen >= 0]]
    if (is_missing := codes < 0).any():
        raise InputError(
            f"The {role} is missing in {is_missing.sum():,} of {len(codes):,} rows, first in row "
            f"{is_missing.argmax() + 1:,}. Name the {role} there, or drop those rows."
        )
    if not is_numeric:
        _warn_of_absent_ids(ids, role)
    return codes.astype(np.int32), ids


def _warn_of_absent_ids(ids: NDArray[Any], role: str) -> None:
    if marks := [text for text in ids if isinstance(text, str) and looks_absent(text.strip())]:
        warn(
            f"The {role} {listed(marks)} looks like a missing id, but its rows are taken to share "
            f"one {role}. If they don't, name the {role} there, or drop those rows."
        )


def match_ids(wanted: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.intp]:
    """The position of each wanted id among the ids, or -1 where it is not one of them.

    >>> match_ids(np.array(["9", "007"]), np.array([7, 9])).tolist()
    [1, -1]
    """
    positions = {id_text(value): position for position, value in enumerate(ids)}
    return np.array([positions.get(id_text(value), -1) for value in wanted], np.intp)
