"""One meaning for ``random_state``, which is scikit-learn's."""

import numbers
from typing import Any

import numpy as np

from pbayes.errors import InputError


def as_seed(random_state: Any) -> int:
    """A whole number as it is; a draw from a NumPy generator, or for None from NumPy's own.

    >>> as_seed(7), as_seed(np.random.RandomState(0)) == as_seed(np.random.RandomState(0))
    (7, True)
    >>> as_seed(np.random.default_rng(0)) == as_seed(np.random.default_rng(0))
    True
    """
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if isinstance(random_state, numbers.Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    raise InputError(
        "random_state must be None, a whole number from 0 to 2**32 - 1, or a NumPy generator, "
        f"not {random_state!r}."
    )
