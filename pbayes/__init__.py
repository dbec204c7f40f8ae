"""Bayesian patch learning and ordered, clustered voting.

Names are imported on first use, so that loading a model and predicting never start JAX.

Public are the names in ``__init__.pyi``, and those in ``__all__`` of `checks`, `conditions`,
`patches`, `sampler`, `voting`, `exact` and `exact.voting`. Every other module is internal, and
may change.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_import_on_use, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    return _import_on_use(name)
