"""Sums over the rows of the patches in use, at a cost that the idle ones do not add to."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from pbayes.sampler.rows import RowLayout

#: Patches are summed this many at a time.
_CHUNK = 32


class PatchSets:
    """The rows of each list's patches, in chunks with those in use first."""

    def __init__(self, layout: RowLayout, rows: Array, is_on: Bool[Array, "lists patches"]) -> None:
        n_lists, n_patches = is_on.shape
        order = jnp.argsort(~is_on, axis=1, stable=True)
        self.layout, self.is_on, self.place = layout, is_on, jnp.argsort(order, axis=1)
        self.n_on = is_on.sum(axis=1)
        self.chunks = jnp.pad(order, ((0, 0), (0, -n_patches % _CHUNK))).reshape(
            n_lists, -1, _CHUNK
        )
        self.rows = jax.vmap(lambda rows, chunks: rows[chunks])(rows, self.chunks)

    def by_row(self, theta: Float[Array, "lists patches"]) -> Float[Array, "lists *rows"]:
        """Return the sum of θ over the patches in use that cover each row."""
        ordered = jax.vmap(lambda theta, chunks: theta[chunks])(theta, self.chunks)
        position = jnp.arange(ordered[0].size).reshape(ordered[0].shape)
        ordered = jnp.where(position < self.n_on[:, None, None], ordered, 0)

        def of_list(index: Array) -> Array:
            def add(chunk: Array, total: Array) -> Array:
                return total + self.layout.sum_by_row(
                    self.rows[index, chunk], ordered[index, chunk]
                )

            return jax.lax.fori_loop(
                0, self._n_chunks(index), add, jnp.zeros(self.layout.shape, theta.dtype)
            )

        return jax.lax.map(of_list, jnp.arange(len(theta)))

    def by_patch(self, values: Float[Array, "lists *rows"]) -> Float[Array, "lists patches"]:
        """Return the sum of the values over the rows of each patch in use, and else zero."""

        def of_list(each: tuple[Array, Array]) -> Array:
            index, own = each

            def fill(chunk: Array, sums: Array) -> Array:
                return sums.at[chunk].set(self.layout.sum_by_set(self.rows[index, chunk], own))

            sums = jnp.zeros(self.chunks.shape[1:], own.dtype)
            return jax.lax.fori_loop(0, self._n_chunks(index), fill, sums).ravel()

        sums = jax.lax.map(of_list, (jnp.arange(len(values)), values))
        return jnp.where(self.is_on, jnp.take_along_axis(sums, self.place, axis=1), 0)

    def _n_chunks(self, index: Array) -> Array:
        return -(-self.n_on[index] // _CHUNK)
