"""Write the model file: versioned JSON that holds only data. docs/model-file.md describes it."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._files import atomic_write
from pbayes.errors import InputError
from pbayes.model.conditions import AtLeast, Below, Equals, In, Missing, number_terms
from pbayes.model.contents import ModelContents
from pbayes.model.profile import Profile
from pbayes.tables.values import spell

FORMAT = "pbayes-model"
VERSION = 2

_TERM_NAMES = {Equals: "equals", In: "in", Below: "below", AtLeast: "at_least", Missing: "missing"}


def save(model: ModelContents, profile: Profile | None, path: str | os.PathLike[str]) -> None:
    """Write a model, with one line for each top-level key."""
    if model.link is not None:
        raise InputError(
            "This model predicts through your own likelihood, and a model file holds no code. "
            "Save pbayes.compact(model, X).model, which imitates it, or pickle the estimator."
        )
    terms, conditions = number_terms(model.conditions)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "classes": [_plain_label(label) for label in model.classes],
        "target": model.target,
        "missing": model.missing,
        "named": model.named,
        "needs_base": model.needs_base,
        "columns": [_as_dict(column) for column in model.columns],
        "terms": [{"is": _TERM_NAMES[type(term)], **_as_dict(term)} for term in terms],
        "conditions": conditions,
        "patches": _as_dict(model.patches),
        "draws": None if model.draws is None else _as_dict(model.draws),
        "spread": model.spread,
        "profile": profile and _as_dict(profile) | {"pairs": profile.pairs.ravel()},
    }
    lines = [
        f'"{key}": {json.dumps(value, allow_nan=False, separators=(",", ":"), default=_as_list)}'
        for key, value in document.items()
    ]
    with atomic_write(path) as stream:
        stream.write("{\n" + ",\n".join(lines) + "\n}\n")


def _as_dict(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _as_list(array: NDArray[Any]) -> list[Any] | None:
    """An array as JSON. A summary that the model lacks is all NaN, and is written as null."""
    return None if len(array) and np.isnan(array).all() else array.tolist()


def _plain_label(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        return label.item()
    return label if isinstance(label, str | int | float) else spell(label)
