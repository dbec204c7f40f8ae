"""Sums of one vector over many sets of rows: where the sampler spends most of its time."""

from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._jax import bucket, pytree, static
from pbayes.patches.lists.padding import padded

#: From this many nested sets on, a histogram is cheaper than their part of a matrix product.
_FEWEST_NESTED = 16


@pytree
class SetSums:
    """Sets of rows, in two forms.

    Attributes
    ----------
    members
        A matrix of ones and zeros, whose product with a vector gives the sums.
    rank
        For each nest of sets, each inside the next, the first that holds the row. The thresholds
        of a column are such a nest. Its sums are the running total of a histogram, whose cost
        does not grow with the number of thresholds.
    depth
        More than any rank.
    """

    members: Float[Array, "sets rows"]
    rank: Int[Array, "rows nests"]
    depth: int = static()

    def __call__(self, values: Float[Array, "rows"]) -> Float[Array, "sums"]:
        """The sum of the values over each set."""
        sums = self.members @ values
        n_nests = self.rank.shape[1]
        if n_nests == 0:
            return sums
        cell = self.rank + self.depth * np.arange(n_nests, dtype=np.int32)
        histogram = jnp.zeros(n_nests * self.depth, values.dtype)
        histogram = histogram.at[cell].add(values[:, None], mode="promise_in_bounds")
        running = histogram.reshape(n_nests, self.depth) @ jnp.tri(self.depth, dtype=values.dtype).T
        return jnp.concatenate([sums, running.ravel()])


def set_sums(sets: NDArray[np.bool_], n_rows: int) -> tuple[SetSums, NDArray[np.integer]]:
    """Prepare the sets, padded to ``n_rows``, and say where in the result each one's sum lies."""
    breaks = [i + 1 for i, (this, after) in enumerate(pairwise(sets)) if (this > after).any()]
    runs = pairwise([0, *breaks, len(sets)])
    nests = [slice(first, end) for first, end in runs if end - first >= _FEWEST_NESTED]
    depth = bucket(max((nest.stop - nest.start + 1 for nest in nests), default=0))

    is_plain = np.ones(len(sets), bool)
    rank = np.zeros((sets.shape[1], len(nests)), np.int32)
    for index, nest in enumerate(nests):
        is_plain[nest] = False
        rank[:, index] = np.sum(~sets[nest], axis=0)
    n_plain = bucket(is_plain.sum(), 8 if nests else 32)
    position = np.cumsum(is_plain) - 1
    for index, nest in enumerate(nests):
        position[nest] = n_plain + index * depth + np.arange(nest.stop - nest.start)

    members = padded(sets[is_plain], np.float32, n_plain, n_rows)
    return SetSums(members, padded(rank, np.int32, n_rows, len(nests)), depth), position
