"""What the sampler is given: labelled rows, and the terms from which it builds conditions."""

import functools
import operator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike, NDArray

from pbayes._jax import bucket, pytree

#: The most terms in a conjunction.
MAX_DEGREE = 3
#: The term that every row meets. It fills the unused places of a conjunction.
ALWAYS = 0


class Vocabulary(NamedTuple):
    """The terms, each as one set of rows less another that lies inside it.

    A few sets then span many terms ("x < 3" gives "x ≥ 3" too), and the sampler's main cost, a sum
    over the rows of every term, is paid only for the sets.

    Attributes
    ----------
    sets
        Sets by rows: whether the row is in the set.
    outer, inner
        Term t covers the rows of set ``outer[t]`` that are not in set ``inner[t]``. Term 0 must
        cover every row.
    column
        The column that the term is about, counted from zero.
    share
        The prior probability of the term, given its column. Zero for term 0.
    """

    sets: NDArray[np.bool_]
    outer: NDArray[np.integer]
    inner: NDArray[np.integer]
    column: NDArray[np.integer]
    share: NDArray[np.floating]


@pytree
class Problem:
    """A `Vocabulary` and the rows, padded so that similar problems share a compilation.

    With two classes only the second has a list, and the first scores zero. Padding rows have no
    weight, and padding terms no share.
    """

    meets: Bool[Array, "terms rows"]
    sets: Float[Array, "rows sets"]
    outer: Int[Array, "terms"]
    inner: Int[Array, "terms"]
    column: Int[Array, "terms"]
    share: Float[Array, "terms"]
    is_column: Bool[Array, "columns"]
    is_class: Bool[Array, "lists rows"]
    weight: Float[Array, "rows"]
    start: Float[Array, "lists rows"]

    def covers(self, terms: Int[Array, "*patches places"]) -> Float[Array, "*patches rows"]:
        """One for the rows that meet all the terms along the last axis, and zero for the rest."""
        masks = (self.meets[terms[..., place]] for place in range(terms.shape[-1]))
        return functools.reduce(operator.and_, masks).astype(self.sets.dtype)

    def sum_by_term(self, values: Float[Array, "rows"]) -> Float[Array, "terms"]:
        """The sum of the values over the rows of every term."""
        sums = values @ self.sets
        return sums[self.outer] - sums[self.inner]


def make_problem(
    vocabulary: Vocabulary,
    labels: ArrayLike,
    n_classes: int,
    weight: ArrayLike,
    start: ArrayLike | None = None,
) -> Problem:
    """Pad the arrays and put them on the device.

    Parameters
    ----------
    vocabulary
        The terms, and which rows meet them.
    labels, n_classes
        The class of each row, counted from zero, and the number of classes.
    weight
        How often each row counts.
    start
        Rows-by-classes scores to which the patches are added. By default, zero.
    """
    n_sets, n_rows = vocabulary.sets.shape
    is_class = np.arange(n_classes)[:, None] == np.asarray(labels)
    scores = np.zeros(is_class.shape) if start is None else np.asarray(start).T
    if n_classes == 2:
        is_class, scores = is_class[1:], scores[1:] - scores[0]

    rows, sets = bucket(n_rows, 128), bucket(n_sets, 32)
    # Tying the other sizes to the number of sets leaves fewer combinations to compile.
    terms = max(2 * sets, bucket(len(vocabulary.share), 64))
    meets = vocabulary.sets[vocabulary.outer] & ~vocabulary.sets[vocabulary.inner]
    in_use = np.bincount(vocabulary.column, vocabulary.share) > 0
    return jax.device_put(
        Problem(
            meets=_padded(meets, np.bool_, terms, rows),
            sets=_padded(vocabulary.sets.T, np.float32, rows, sets),
            outer=_padded(vocabulary.outer, np.int32, terms),
            inner=_padded(vocabulary.inner, np.int32, terms),
            column=_padded(vocabulary.column, np.int32, terms),
            share=_padded(vocabulary.share, np.float32, terms),
            is_column=_padded(in_use, np.bool_, max(sets, len(in_use))),
            is_class=_padded(is_class, np.bool_, len(is_class), rows),
            weight=_padded(weight, np.float32, rows),
            start=_padded(scores, np.float32, len(scores), rows),
        )
    )


def _padded(values: ArrayLike, dtype: type, *shape: int) -> Array:
    padded: NDArray[np.generic] = np.zeros(shape, dtype)
    padded[tuple(map(slice, np.shape(values)))] = values
    return padded  # type: ignore[return-value]
