"""How a check fails. ``assert`` would not do, as ``python -O`` removes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pbayes.errors import InputError


def require(holds: Any, message: str) -> None:
    """Fail unless all of it is true."""
    if not np.all(holds):
        raise AssertionError(message)


def require_close(found: Any, expected: Any, tolerance: Any, message: str) -> None:
    """Fail unless the two agree, and say how far apart they are."""
    gap = np.abs(np.asarray(found) - np.asarray(expected))
    require(gap <= tolerance, f"{message} The largest difference is {np.max(gap):.3g}.")


@contextmanager
def refusals_as_failures() -> Iterator[None]:
    """What pbayes itself refuses in an extension is a failed check too."""
    try:
        yield
    except InputError as error:
        raise AssertionError(str(error)) from error
