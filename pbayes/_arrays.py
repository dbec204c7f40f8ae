"""Names for the kinds of NumPy array, and padding to shapes that share a compilation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]


def bucket(size: int, smallest: int = 8, steps: int = 2, shortest_step: int = 1) -> int:
    """The padded size for ``size`` items, so that similar problems share one compilation.

    Buckets go from each power of two to the next in ``steps`` equal steps, but in none that is
    shorter than ``shortest_step``. More steps mean less padding, and more compilations.

    >>> [bucket(n) for n in (1, 9, 13, 100, 129)]
    [8, 12, 16, 128, 192]
    >>> bucket(129, steps=4), bucket(129, steps=4, shortest_step=64)
    (160, 192)
    """
    size = max(int(size), smallest)
    next_power_of_two = 1 << (size - 1).bit_length()
    step = max(next_power_of_two // (2 * steps), shortest_step)
    return -(-size // step) * step


def padded(values: ArrayLike, *shape: int, fill: float = 0, dtype: DTypeLike | None = None) -> Any:
    """The values in the first corner of a larger array. Axes beyond ``shape`` keep their length.

    >>> padded([[1, 2]], 2, 3).tolist()
    [[1, 2, 0], [0, 0, 0]]
    >>> padded([[1, 2]], 2, fill=-1).tolist()
    [[1, 2], [-1, -1]]
    """
    values = np.asarray(values)
    whole_shape = (*shape, *values.shape[len(shape) :])
    result = np.full(whole_shape, fill, values.dtype if dtype is None else dtype)
    result[tuple(map(slice, values.shape))] = values
    return result
