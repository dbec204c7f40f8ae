"""Turn the target column and the row weights into checked arrays."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, counted, listed, warn
from pbayes.tables import limits
from pbayes.tables.amounts import read_amount
from pbayes.tables.frames import as_array
from pbayes.tables.times import read_time
from pbayes.tables.values import Values, factorize, simplified, spell

#: More different numbers than this are more likely amounts than classes.
MOST_NUMBERED_CLASSES = 50


def labelled_rows(target: Values, name: str, n_columns: int, table: str = "") -> NDArray[np.intp]:
    """The rows in which the target has a value, with a warning if there are others.

    ``name`` is the target's column, ``n_columns`` counts it too, and ``table`` is what the
    warning calls the table, if several are in use.
    """
    if n_columns == 1:
        raise InputError(
            f"The table has only the column {listed([name])}, so there is nothing to predict it "
            "from. If its cells should be split further, name the separator (sep, or --sep)."
        )
    rows, n_rows = np.flatnonzero(target.codes >= 0), len(target.codes)
    if not len(rows):
        raise InputError(
            f"The target {name!r} has no values. Name another column (target, or --target)."
        )
    if len(rows) < n_rows:
        opening = f"In {table}, the" if table else "The"
        warn(
            f"{opening} target {name!r} is missing in "
            f"{n_rows - len(rows):,} of {n_rows:,} rows, which are left out."
        )
    return rows


def as_labels(y: Any) -> NDArray[Any]:
    """The labels as a one-dimensional array, which is numeric if they are all numbers."""
    labels = as_array(y)
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array of class labels, but has shape {labels.shape}.")
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass whole numbers or text as classes.")
    if labels.dtype == object:
        kinds = set(map(type, labels))
        if all(issubclass(kind, numbers.Real | np.bool_) for kind in kinds):
            return np.array(labels.tolist())
    return labels


def as_numbers(given: Any, what: str, remedy: str) -> Floats:
    """Finite numbers with the rows on the first axis, or an error that calls them ``what``."""
    cells = np.atleast_1d(as_array(given))
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported. {what} must hold real numbers.")
    numbers = np.asarray(cells, float) if cells.dtype.kind in "biuf" else None
    if numbers is None:
        check_one_unit(values := factorize(cells.ravel()), what)
        numbers = values.row_numbers.reshape(cells.shape)
    if (is_wrong := ~np.isfinite(numbers)).any():
        first = tuple(np.argwhere(is_wrong)[0])
        text = spell(cells[first])
        problem = "missing (NaN or empty)" if text is None else f"{text!r}, not a finite number,"
        raise InputError(
            f"{what} is {problem} in row {first[0] + 1}, and lacks a number in "
            f"{counted(is_wrong.reshape(len(cells), -1).any(axis=1).sum(), 'row')} in all. {remedy}"
        )
    return numbers


def check_one_unit(values: Values, what: str) -> None:
    """Refuse dates and mixed currencies, which read as numbers but are no amounts of one thing."""
    texts = values.distinct if isinstance(values.distinct, list) else []
    units = {amount.unit for amount in map(read_amount, texts) if amount} - {""}
    if len(units) > 1:
        raise InputError(f"{what} mixes {listed(sorted(units))}. Convert it to one.")
    if any(time and time[1] == "date" for time in map(read_time, texts)):
        raise InputError(f"{what} holds dates. Give the time until each, or another column.")


def find_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, sorted. Labels that look like a quantity are refused."""
    values = factorize(labels)
    if (values.codes < 0).any():
        raise InputError(
            f"The target is missing (NaN or empty) in {(values.codes < 0).sum():,} rows, first in "
            f"row {np.argmin(values.codes) + 1}. Drop those rows, or give them a class."
        )
    is_fraction = labels.dtype.kind == "f" and not all(x.is_integer() for x in values.numbers)
    if is_fraction or len(values.distinct) > limits.MAX_CLASSES:
        what = "Unknown label type: continuous. " if is_fraction else ""
        raise InputError(
            f"{what}The target has {len(values.distinct):,} different values, such as "
            f"{listed(values.levels[:3])}, but must be classes: text or whole numbers, at most "
            f"{limits.MAX_CLASSES:,} of them. For an amount, use BayesianPatchRegressor, or in a "
            "sweep set grid.likelihood."
        )
    if len(values.distinct) > MOST_NUMBERED_CLASSES and not np.isnan(values.numbers).any():
        warn(
            f"The target's {len(values.distinct):,} different numbers are taken as unrelated "
            "classes. If they are amounts or counts, use BayesianPatchRegressor."
        )
    found = labels[np.unique(values.codes, return_index=True)[1]]
    try:
        return np.sort(found)
    except TypeError:  # numbers among text
        return found[np.argsort([str(label) for label in found])]


def declared_order(y: Any) -> list[Any] | None:
    """The categories of an ordered categorical of pandas, or an enum of Polars, in their order."""
    dtype: Any = getattr(y, "dtype", None)
    is_ordered = hasattr(dtype, "categories") and getattr(dtype, "ordered", hasattr(y, "to_list"))
    return list(dtype.categories) if is_ordered and not callable(dtype.categories) else None


def match_labels(labels: Any, classes: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Match labels to classes by their spelling, so that 1, 1.0 and "1" are one class.

    Returns each label's position among the classes, and the labels that are not a class. A label
    that is missing or not a class has the position -1.

    >>> match_labels([1.0, "2", None, "x"], np.array([1, 2]))
    (array([ 0,  1, -1, -1]), ['x'])
    """
    values = factorize(labels)
    positions = {spell(label): position for position, label in enumerate(classes)}
    found = np.array([*(positions.get(level, -1) for level in values.levels), -1], np.intp)
    return found[values.codes], [level for level in values.levels if level not in positions]


def strange_labels(unknown: list[str], classes: NDArray[Any]) -> str:
    """Say which labels are no class, and whether their spelling is the cause.

    >>> print(strange_labels(["<=50K."], np.array(["<=50K", ">50K"])))
    The target holds '<=50K.', but the classes are '<=50K', '>50K'. Spell '<=50K.' as '<=50K'.
    """
    by_gist = {simplified(spell(label) or ""): str(label) for label in classes}
    near = [label for label in unknown if simplified(label) in by_gist]
    hint = f" Spell {near[0]!r} as {by_gist[simplified(near[0])]!r}." if near else ""
    held = listed(unknown) or "missing values"
    return f"The target holds {held}, but the classes are {listed(classes)}.{hint}"


def known_labels(labels: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """The position of each label among the classes, or -1 with a warning if it is none."""
    positions, unknown = match_labels(labels, classes)
    if unknown:
        warn(strange_labels(unknown, classes))
    return positions


def encode_labels(labels: NDArray[Any], classes: NDArray[Any]) -> Integers:
    """The position of each label among the classes, which must hold them all."""
    positions, unknown = match_labels(labels, classes)
    if (positions < 0).any():
        raise InputError(
            f"{strange_labels(unknown, classes)} Declare every class when fitting first (classes=)."
        )
    return positions


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    """One finite, non-negative weight for each row, not all of them zero."""
    try:
        weight = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers only: {error}") from None
    if weight.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has shape {weight.shape}, but there are {n_rows:,} rows.")
    weight = np.broadcast_to(weight, (n_rows,))
    valid = np.isfinite(weight) & (weight >= 0)
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(
            f"Row {row + 1} has weight {weight[row]}. Weights must be finite and not negative."
        )
    if not weight.any():
        raise InputError("Every sample weight is zero. At least one weight must be above zero.")
    return weight


def warn_unless_counts(weight: Floats, labels: NDArray[Any]) -> None:
    """Warn of positive weights that look like shares or costs, as they would scale the evidence."""
    if len(weight) < 20 or np.ptp(weight) == weight[0] % 1 == 0:
        return
    if (weight % 1).any():
        is_suspect = not 0.5 <= weight.mean() <= 2
    else:
        classes = factorize(labels).codes
        by_class = np.bincount(classes + 1, weight) / np.maximum(np.bincount(classes + 1), 1)
        is_suspect = bool((weight == by_class[classes + 1]).all())
    if is_suspect:
        warn(
            "The weights look like shares or costs, but are taken as counts of rows, so their size "
            "sets how much evidence there is. Divide them by their mean. In Python, "
            "BayesianPatchClassifier also takes class_weight."
        )


def warn_of_other_order(X: Any, **others: Any) -> None:
    """Warn if a pandas object has the index of the frame ``X``, but in another order."""
    for name, other in others.items():
        if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
            is_reordered = len(X) == len(other) and X.index.isin(other.index).all()
            if is_reordered:
                warn(
                    f"X and {name} have the same index in different orders, and are paired by "
                    f"position. To pair them by index, pass {name}.loc[X.index]."
                )
