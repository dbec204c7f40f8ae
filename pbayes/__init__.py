"""Bayesian patch learning and ordered, clustered voting.

Names are imported on first use, so that loading a model and predicting never start JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pbayes.errors import InputError, PbayesWarning

__all__ = [
    "InputError",
    "PbayesWarning",
]

_HOMES = {
    "BayesianPatchClassifier": "estimators.bayesian",
    "ClusteredVotingClassifier": "estimators.voting",
    "PatchClassifier": "estimators.sequential",
    "read_table": "tables.read",
    "InputError": "errors",
    "PbayesWarning": "errors",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
