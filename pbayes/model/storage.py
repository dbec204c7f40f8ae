"""Load a model from the file that `saving` wrote, checking every part before it is used."""

import os
import sys
from dataclasses import replace
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes._files import read_document
from pbayes.errors import InputError
from pbayes.model.conditions import AtLeast, Below, Equals, In, Missing, Term, conjunction
from pbayes.model.fitted import PatchModel
from pbayes.model.patches import Draws, Patches
from pbayes.model.profile import Profile
from pbayes.model.saving import FORMAT, VERSION
from pbayes.tables import limits
from pbayes.tables.encoding import Column
from pbayes.tables.times import Unit
from pbayes.tables.values import spell

_LARGEST = 1e100  # any sum of such numbers is still finite
#: What version 1 did not say of a column.
_IN_VERSION_1 = {"unit": "", "ordered": False, "has_gaps": None, "has_more_levels": False}


def load(path: str | os.PathLike[str]) -> PatchModel:
    """Read a model that ``save`` wrote. It runs no code from the file, and needs only NumPy.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or has a newer format than this release knows.
    """
    remedy = "Restore it, or make one with 'pbayes fit' or save()."
    document = read_document(path, FORMAT, VERSION, "a model file", remedy)
    try:
        return _model(document)
    except InputError as error:
        raise InputError(f"{path} is damaged: {str(error).rstrip('.')}. {remedy}") from None


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise InputError(problem)


def _get(record: Any, key: str, *kinds: type) -> Any:
    """The value under a key, which must have one of these types."""
    _require(type(record) is dict and key in record, f"{key!r} is absent")
    _require(type(record[key]) in kinds, f"{key!r} has the wrong type")
    return record[key]


def _items(record: Any, key: str, *kinds: type) -> list[Any]:
    items = _get(record, key, list)
    _require(set(map(type, items)) <= set(kinds), f"{key!r} holds an item of the wrong type")
    return items


def _numbers(record: Any, key: str, largest: float = _LARGEST) -> Floats:
    items = _items(record, key, int, float)
    _require(all(abs(item) <= largest for item in items), f"{key!r} holds a number out of range")
    return np.array(items, np.float64)


def _positions(record: Any, key: str, count: int) -> Integers:
    """A list of positions among ``count`` things."""
    items = _items(record, key, int)
    _require(not items or 0 <= min(items) <= max(items) < count, f"{key!r} refers to nothing")
    return np.array(items, np.intp)


def _model(document: dict[str, Any]) -> PatchModel:
    classes = _classes(document)
    columns = tuple(map(_column, _items(document, "columns", dict)))
    _require(len({c.name for c in columns}) == len(columns) > 0, "columns are repeated or absent")
    usable = {column.name for column in columns if column.kind != "ignore"}
    known = [_term(record, usable) for record in _items(document, "terms", dict)]
    conditions = tuple(
        conjunction(known[i] for i in _positions({"conditions": parts}, "conditions", len(known)))
        for parts in _items(document, "conditions", list)
    )
    patches = _patches(_get(document, "patches", dict), len(conditions), len(classes))
    draws = _get(document, "draws", dict, type(None))
    missing = _get(document, "missing", list, type(None))
    spread = _get({"spread": 1} | document, "spread", int, float)
    _require(0 <= spread <= 1, "the spread is out of range")
    model = PatchModel(
        classes=classes,
        columns=columns,
        target=_get(document, "target", str, type(None)),
        missing=None if missing is None else tuple(_items(document, "missing", str)),
        named=_get(document, "named", bool),
        conditions=conditions,
        patches=patches,
        draws=None if draws is None else _draws(draws, len(patches)),
        spread=float(spread),
        needs_base=_get(document, "needs_base", bool),
    )
    profile = _get({"profile": None} | document, "profile", dict, type(None))
    return model if profile is None else replace(model, background=_profile(profile, model))


def _profile(record: dict[str, Any], model: PatchModel) -> Profile:
    def by_column(key: str) -> list[Floats]:
        return [
            _numbers({key: each}, key, sys.float_info.max) for each in _items(record, key, list)
        ]

    pairs = _positions(record, "pairs", len(model.columns))
    profile = Profile(
        frequencies=_numbers(record, "frequencies", 1),
        shares=by_column("shares"),
        centres=by_column("centres"),
        importance=_numbers(record, "importance"),
        pairs=pairs[: len(pairs) // 2 * 2].reshape(-1, 2),
        pair_strength=_numbers(record, "pair_strength"),
    )
    _require(model._explainer.fits(profile), "the profile does not fit the model")
    return profile


def _classes(document: dict[str, Any]) -> NDArray[Any]:
    labels = _items(document, "classes", str, int, float, bool)
    distinct = set(map(spell, labels)) - {None}
    _require(len(distinct) == len(labels), "a class is repeated or empty")
    _require(2 <= len(labels) <= limits.MAX_CLASSES, "the number of classes is out of range")
    is_plain = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
    return np.array(labels, None if is_plain else object)


def _column(record: dict[str, Any]) -> Column:
    name, kind = _get(record, "name", str), _get(record, "kind", str)
    levels = _items(record, "levels", str)
    cuts = _numbers(record, "cuts", sys.float_info.max).tolist()
    _require(kind in ("nominal", "numeric", "ignore"), f"column {name!r} has an unknown kind")
    _require(len(set(levels)) == len(levels), f"a level of column {name!r} is repeated")
    _require(all(a < b for a, b in pairwise(cuts)), f"the cuts of {name!r} do not ascend")
    record = _IN_VERSION_1 | record
    return Column(
        name,
        kind,
        tuple(levels),
        tuple(cuts),
        unit=_unit(record),
        ordered=_get(record, "ordered", bool),
        has_gaps=_get(record, "has_gaps", bool, type(None)),
        has_more_levels=_get(record, "has_more_levels", bool),
        date_order=_get({"date_order": ""} | record, "date_order", str),
        zone=_get({"zone": None} | record, "zone", str, type(None)),
        ignores_case=_get({"ignores_case": False} | record, "ignores_case", bool),
    )


def _unit(record: dict[str, Any]) -> Any:
    unit = _get(_IN_VERSION_1 | record, "unit", str)
    _require(unit in get_args(Unit), f"{unit!r} is not a unit")
    return unit


def _term(record: dict[str, Any], usable: set[str]) -> Term:
    name, column = _get(record, "is", str), _get(record, "column", str)
    _require(column in usable, f"a condition needs the unknown column {column!r}")
    match name:
        case "equals":
            return Equals(column, _get(record, "value", str))
        case "in":
            return In(column, _items(record, "values", str))
        case "below":
            return Below(column, _get(record, "threshold", int, float), _unit(record))
        case "at_least":
            return AtLeast(column, _get(record, "threshold", int, float), _unit(record))
        case "missing":
            return Missing(column)
    raise InputError(f"{name!r} is not a kind of condition")


def _patches(record: dict[str, Any], n_conditions: int, n_classes: int) -> Patches:
    arrays: dict[str, Any] = {
        "condition": _positions(record, "condition", n_conditions),
        "target": _positions(record, "target", n_classes),
        "theta": _numbers(record, "theta"),
        "support": _numbers(record, "support"),
    }
    for key in ("lower", "upper", "mean_alpha", "log_bayes_factor", "inclusion"):
        is_absent = _get(record, key, list, type(None)) is None
        arrays[key] = np.full(len(arrays["theta"]), np.nan) if is_absent else _numbers(record, key)
    _require(len(set(map(len, arrays.values()))) == 1, "the lists in 'patches' differ in length")
    _require(not (arrays["support"] < 0).any(), "a support is negative")
    inclusion = arrays["inclusion"]
    _require(not ((inclusion < 1e-12) | (inclusion > 1)).any(), "an inclusion is out of range")
    return Patches(**arrays)


def _draws(record: dict[str, Any], n_patches: int) -> Draws:
    patch, theta = _positions(record, "patch", n_patches), _numbers(record, "theta")
    start = _positions(record, "start", len(patch) + 1)
    _require(len(patch) == len(theta), "the lists in 'draws' differ in length")
    is_whole = len(start) > 1 and start[0] == 0 and start[-1] == len(patch)
    _require(is_whole and (np.diff(start) >= 0).all(), "'start' does not divide the draws")
    return Draws(start=start, patch=patch, theta=theta)
