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


def snug(size: int, smallest: int) -> int:
    """The padded size of an axis for which every sweep pays: at most a quarter too long.

    Small sizes, where compiling costs more than the padding, go in steps of half the smallest.

    >>> [snug(n, 128) for n in (1, 129, 200, 1555, 2049)]
    [128, 192, 256, 1792, 2560]
    """
    size = max(int(size), smallest)
    step = max(smallest // 2, 1 << (size - 1).bit_length() - 3)
    return -(-size // step) * step
