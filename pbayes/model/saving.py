"""Write the model file: versioned JSON that holds only data. docs/model-file.md describes it."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._files import atomic_write
from pbayes.model.conditions import AtLeast, Below, Equals, In, Missing, number_terms
from pbayes.model.contents import ModelContents
from pbayes.model.profile import Profile

FORMAT = "pbayes-model"
VERSION = 3

TERM_KINDS = {"equals": Equals, "in": In, "below": Below, "at_least": AtLeast, "missing": Missing}
_TERM_NAMES = {kind: name for name, kind in TERM_KINDS.items()}


def save(model: ModelContents[Any], profile: Profile | None, path: str | os.PathLike[str]) -> None:
    """Write a model, with one line for each top-level key."""
    terms, conditions = number_terms(model.conditions)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "outcome": model.outcome.record(),
        "target": model.target,
        "missing": model.missing,
        "offset_column": model.offset_column and _as_dict(model.offset_column),
        "named": model.named,
        "columns": [_as_dict(column) for column in model.columns],
        "constraints": _as_dict(model.constraints),
        "terms": [{"is": _TERM_NAMES[type(term)], **_as_dict(term)} for term in terms],
        "conditions": conditions,
        "patches": _as_dict(model.patches),
        "draws": None if model.draws is None else _as_dict(model.draws),
        "parameters": model.parameters if model.parameters.size else None,
        "spread": model.spread,
        "profile": profile and _profile_record(profile),
    }
    lines = [
        f'"{key}": {json.dumps(value, allow_nan=False, separators=(",", ":"), default=_as_list)}'
        for key, value in document.items()
    ]
    with atomic_write(path) as stream:
        stream.write("{\n" + ",\n".join(lines) + "\n}\n")


def _profile_record(profile: Profile) -> dict[str, Any]:
    histograms = [
        {"cuts": each.cuts, "counts": each.counts.tolist()} for each in profile.histograms
    ]
    return _as_dict(profile) | {"pairs": profile.pairs.ravel(), "histograms": histograms}


def _as_dict(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _as_list(array: NDArray[Any]) -> list[Any] | None:
    """An array as JSON. A summary that the model lacks is all NaN, and is written as null."""
    return None if len(array) and np.isnan(array).all() else array.tolist()
