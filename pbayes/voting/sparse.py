"""A table of opinions that holds only the cells in which a voter answered."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from pbayes._arrays import bucket, padded
from pbayes._jax import pytree, static


@pytree
class SparseOpinions:
    """Opinions as a list of answers. A cell may be listed twice, and then counts twice.

    It offers a weight rule the methods of `protocol.OneExample`, for all its examples at once.

    Attributes
    ----------
    example, voter, said
        For each answer, its row, its column, and the number that stands for its class. Padding
        lies in a row past the last, and so is left out of every sum.
    shape
        The numbers of examples and of voters.
    longest
        No example has more answers than this.
    """

    example: Int[Any, " answers"]
    voter: Int[Any, " answers"]
    said: Float[Any, " answers"]
    shape: tuple[int, int] = static()
    longest: int = static()

    def __len__(self) -> int:
        return self.shape[0]

    def of_voters(self, values: Float[Array, "voters ..."]) -> Float[Array, "answers ..."]:
        """For each answer, the value of its voter."""
        return jnp.asarray(values)[self.voter]

    def total(self, values: Float[Array, "answers ..."]) -> Float[Array, "examples ..."]:
        """For each example, the sum of its answers' values."""
        return jax.ops.segment_sum(values, self.example, len(self))

    def largest(self, values: Float[Array, " answers"]) -> Float[Array, " answers"]:
        """For each answer, the largest value among the answers to the same example."""
        by_example = jax.ops.segment_max(values, self.example, len(self))
        return jnp.maximum(values, by_example.at[self.example].get(mode="clip"))

    def backing(self, weights: Array, candidates: Array) -> Float[Array, "examples choices"]:
        """The total weight of the answers that back each candidate."""
        return self.total(jnp.where(self.said[:, None] == candidates, weights[:, None], 0))

    def n_answers(self) -> Float[Array, " examples"]:
        """How many answers each example has."""
        return self.total(jnp.ones_like(self.said))

    def first_backer(self, classes: Array) -> Int[Array, "classes examples"]:
        """The first voter that backs each class, or the number of voters if none does."""
        backer = jnp.where(self.said[:, None] == classes, self.voter[:, None], self.shape[1])
        return jnp.minimum(jax.ops.segment_min(backer, self.example, len(self)), self.shape[1]).T

    def in_order(self, place: Int[Array, " examples"]) -> "SparseOpinions":
        """The table with example i moved to row ``place[i]``, and its answers sorted by row."""
        rows = place.at[self.example].get(mode="fill", fill_value=len(self))
        rows, voter, said = lax.sort((rows, self.voter, self.said), is_stable=True)
        return dataclasses.replace(self, example=rows, voter=voter, said=said)

    def map_rows(self, function: Callable[[Float[Array, " voters"]], Array]) -> Array:
        """Call a function that needs a dense row on one example after another.

        This serves a caller's own code. Its time grows with examples times voters, but its memory
        does not. A row holds a voter's last answer only, and one without answers gives zeros.
        """
        table, n_voters = self.in_order(jnp.arange(len(self))), self.shape[1]
        starts = jnp.searchsorted(table.example, jnp.arange(len(self) + 1))
        result = jax.eval_shape(function, jnp.zeros(n_voters, table.said.dtype))

        def on_row(start: Array, stop: Array) -> Array:
            answers = start + jnp.arange(self.longest, dtype=start.dtype)
            voters = jnp.where(answers < stop, table.voter[answers], n_voters)
            last = jax.ops.segment_max(answers, voters, n_voters)
            return function(jnp.where(last >= 0, table.said[last], jnp.nan))

        def on_row_if_any(span: tuple[Array, Array]) -> Array:
            return lax.cond(span[0] < span[1], on_row, lambda *_: jnp.zeros_like(result), *span)

        return lax.map(on_row_if_any, (starts[:-1], starts[1:]))


def as_sparse(opinions: Any) -> SparseOpinions:
    """The answers in a dense NumPy table, or a sparse one as it is."""
    if isinstance(opinions, SparseOpinions):
        return opinions
    example, voter = np.nonzero(~np.isnan(opinions))
    said = opinions[example, voter]
    return SparseOpinions(example, voter, said, opinions.shape, longest=opinions.shape[1])


def with_silent_rows(opinions: Any, n_examples: int) -> Any:
    """A dense or sparse table, lengthened to share a compilation with others of similar size."""
    if not isinstance(opinions, SparseOpinions):
        return padded(opinions, n_examples, fill=np.nan)
    n_answers = bucket(len(opinions.said), smallest=n_examples)
    return SparseOpinions(
        padded(opinions.example, n_answers, fill=n_examples),
        padded(opinions.voter, n_answers),
        padded(opinions.said, n_answers, fill=np.nan),
        shape=(n_examples, opinions.shape[1]),
        longest=bucket(opinions.longest),
    )
