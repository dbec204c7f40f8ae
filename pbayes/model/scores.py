"""Convert between scores and probabilities, and take another classifier's as a start."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed
from pbayes.tables.values import spell

#: Another classifier's probabilities are raised to this, as no patch can move a zero.
SMALLEST_BASE = 1e-6


def softmax(scores: Floats) -> Floats:
    """Probabilities from scores, along the last axis (equation 4)."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def class_logit(scores: Floats, target: int) -> Floats:
    """The log odds of one class against all the others, for each row."""
    others = scores - scores[:, target, None]
    others[:, target] = -np.inf
    peak = others.max(axis=1)
    return -peak - np.log(np.exp(others - peak[:, None]).sum(axis=1))


def class_of_column(name: Any) -> str | None:
    """The class in a column name like ``p_yes``, ``proba.yes`` or ``P(yes)``."""
    match = re.fullmatch(r"(?:p|prob|proba|probability)(?:[_ .:](.+)|\((.+)\))", str(name), re.I)
    return spell(match[1] or match[2]) if match else None


def base_scores(base_proba: Any, n_rows: int, classes: NDArray[Any]) -> Floats:
    """Check another classifier's probabilities, and take their logarithms."""
    proba = checked_proba(base_proba, n_rows, classes, "base_proba")
    return np.log(np.maximum(proba, SMALLEST_BASE))


def checked_proba(given: Any, n_rows: int, classes: NDArray[Any], what: str) -> Floats:
    """Anyone's probabilities as rows by classes, or an error that calls them ``what``.

    Columns named after the classes, as ``yes`` or ``p_yes``, are matched by name, and others by
    position. With two classes, a single column that names neither is that of the second.
    """
    try:
        proba = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold probabilities only: {error}") from None
    wanted = [spell(label) for label in classes]
    labels: Any = getattr(given, "column_names", getattr(given, "columns", None))
    if len(classes) == 2 and proba.shape in ((n_rows,), (n_rows, 1)):
        name = getattr(given, "name", None) if labels is None else labels[0]
        is_first = isinstance(name, str) and wanted[0] in (spell(name), class_of_column(name))
        proba = np.column_stack([proba, 1 - proba] if is_first else [1 - proba, proba])
        labels = None
    if proba.shape != (n_rows, len(classes)):
        raise InputError(
            f"{what} has shape {proba.shape}. It needs one row for each of the {n_rows:,} "
            f"rows, and one column for each of the classes {listed(classes)}."
        )
    for class_of in () if labels is None else (spell, class_of_column):
        names = [class_of(label) for label in labels]
        if set(names) == set(wanted):
            proba = proba[:, [names.index(name) for name in wanted]]
            break
    # Probabilities that were saved with two decimals can each be off by 0.005.
    slack = min(0.005 * len(classes), 0.1) + 1e-9
    valid = ((proba >= 0) & (proba <= 1 + 1e-6)).all(axis=1) & (abs(proba.sum(axis=1) - 1) <= slack)
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(
            f"Row {row + 1} of the given probabilities is {np.round(proba[row, :10], 4).tolist()}. "
            "In each row they must lie between 0 and 1 and add up to 1."
        )
    return proba
