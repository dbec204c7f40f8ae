"""Know a user's Python object again, so that a sweep does not resume after it was edited."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np


def digest_of(value: Any) -> str:
    """A hash of an estimator's settings, or of a function's code and the values that it holds.

    >>> digest_of(lambda x: x + 1) == digest_of(lambda x: x + 1) != digest_of(lambda x: x + 2)
    True
    """
    return hashlib.sha256(repr(_described(value, depth=8)).encode()).hexdigest()[:32]


def _described(value: Any, depth: int) -> Any:
    """The value as nested lists of text, which are the same in any process."""
    if depth == 0:  # a function may hold itself
        return None
    inner = partial(_described, depth=depth - 1)
    if isinstance(value, Mapping):
        return sorted((str(key), inner(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, inner(value.co_consts)]
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if hasattr(value, "__code__"):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return inner([value.__code__, value.__defaults__, held])
    if hasattr(value, "get_params") and not isinstance(value, type):
        return [type(value).__name__, inner(value.get_params(deep=False))]
    text = re.sub(r" (at 0x[0-9a-f]+)", "", repr(value))
    return text if isinstance(value, type) else [text, inner(getattr(value, "__dict__", None))]


def name_of(value: Any) -> str:
    """What the results call a user's function or object, unless it is given a name."""
    return getattr(value, "__name__", type(value).__name__).strip("<>")
