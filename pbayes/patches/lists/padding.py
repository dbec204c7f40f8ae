"""Arrays filled up to a shape that is shared between compilations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def padded(values: ArrayLike, dtype: type, *shape: int) -> Any:
    """The values in the first corner of an array of zeros.

    >>> padded([[1, 2]], int, 2, 3).tolist()
    [[1, 2, 0], [0, 0, 0]]
    """
    result: Any = np.zeros(shape, dtype)
    result[tuple(map(slice, np.shape(values)))] = values
    return result
