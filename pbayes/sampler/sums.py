"""Sums of one vector over many sets of rows: where the sampler spends most of its time."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._arrays import bucket, padded
from pbayes._jax import pytree, static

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

    members: Float[Array, "rows sets"]
    rank: Int[Array, "rows nests"]
    depth: int = static()

    def __call__(self, values: Float[Array, "rows"]) -> Float[Array, "sums"]:
        """The sum of the values over each set."""
        sums = values @ self.members
        n_nests = self.rank.shape[1]
        if n_nests == 0:
            return sums
        cell = self.rank + self.depth * np.arange(n_nests, dtype=np.int32)
        histogram = _histogram(cell, values, n_nests * self.depth).reshape(n_nests, self.depth)
        running = histogram @ np.tri(self.depth, dtype=np.float32).T
        return jnp.concatenate([sums, running.ravel()])


def _histogram(
    cell: Int[Array, "rows nests"], values: Float[Array, "rows"], n_cells: int
) -> Float[Array, "cells"]:
    """The sum of the values in each cell. Under ``vmap`` a cell's chains lie side by side.

    One vector addition then serves them all, which on a CPU takes two thirds of the time.
    """

    @jax.custom_batching.custom_vmap
    def add_up(cell: Array, values: Array) -> Array:
        zeros = jnp.zeros((n_cells, *values.shape[1:]), values.dtype)
        return zeros.at[cell].add(values[:, None], mode="promise_in_bounds")

    @add_up.def_vmap
    def side_by_side(_: int, is_mapped: list[bool], cell: Array, values: Array) -> tuple:
        assert is_mapped == [False, True], "the chains must share their rows"
        return jnp.moveaxis(add_up(cell, jnp.moveaxis(values, 0, -1)), -1, 0), True

    return add_up(cell, values)


def set_sums(sets: NDArray[np.bool_], n_rows: int) -> tuple[SetSums, NDArray[np.integer]]:
    """Prepare the sets, padded to ``n_rows``, and say where in the result each one's sum lies."""
    # The empty set lies inside any other, but would only deepen the nest that follows it.
    breaks = [i + 1 for i, (a, b) in enumerate(pairwise(sets)) if (a > b).any() or not a.any()]
    runs = pairwise([0, *breaks, len(sets)])
    nests = [slice(first, end) for first, end in runs if end - first >= _FEWEST_NESTED]
    deepest = max((nest.stop - nest.start + 1 for nest in nests), default=0)
    depth = bucket(deepest, 32, steps=4, shortest_step=16)

    is_plain = np.ones(len(sets), bool)
    rank = np.zeros((sets.shape[1], len(nests)), np.int32)
    for index, nest in enumerate(nests):
        is_plain[nest] = False
        rank[:, index] = np.sum(~sets[nest], axis=0)
    fewest = 8 if nests else 32
    n_plain = bucket(is_plain.sum(), fewest, steps=4, shortest_step=fewest // 2)
    position = np.cumsum(is_plain) - 1
    for index, nest in enumerate(nests):
        position[nest] = n_plain + index * depth + np.arange(nest.stop - nest.start)

    members = padded(sets[is_plain].T, n_rows, n_plain, dtype=np.float32)
    return SetSums(members, padded(rank, n_rows, len(nests), dtype=np.int32), depth), position
