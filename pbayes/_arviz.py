"""The way from draws into ArviZ, for both its 0.x and its 1.x releases."""

import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax
import numpy as np


def arviz() -> ModuleType:
    """ArviZ, which is slow to import and greets its importer with a warning."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz

    return arviz


def to_arviz(
    posterior: Mapping[str, Any],
    sample_stats: Mapping[str, Any] | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, list[str]] | None = None,
    **further_groups: Any,
) -> Any:
    """Chains-by-draws arrays as ``InferenceData`` (ArviZ 0.x) or a ``DataTree`` (1.x)."""
    groups = {"posterior": posterior} | ({"sample_stats": sample_stats} if sample_stats else {})
    groups |= further_groups
    arrays = jax.tree.map(np.asarray, {name: dict(group) for name, group in groups.items()})
    if arviz().__version__.startswith("0."):
        return arviz().from_dict(**arrays, coords=coords, dims=dims)
    return arviz().from_dict(arrays, coords=coords, dims=dims)
