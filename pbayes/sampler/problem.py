"""What the sampler is given: labelled rows, and the terms from which it builds conditions."""

import functools
import operator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike, NDArray

from pbayes._arrays import bucket, padded
from pbayes._jax import pytree
from pbayes.errors import InputError
from pbayes.sampler.sums import SetSums, set_sums

#: The most terms in a conjunction.
MAX_DEGREE = 3
#: Beyond this total weight, float32 cannot tell the likelihoods of two classifiers apart.
MAX_WEIGHT = 1e8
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

    Attributes
    ----------
    meets
        Whether each row meets each term.
    sum_by_set, outer, inner
        The sums over the vocabulary's sets, and where among them each term's two sets lie.
    is_column
        Whether a column has any terms.
    is_class, start
        Whether a row has the class of a list, and the score to which that list adds.
    """

    meets: Bool[Array, "terms rows"]
    sum_by_set: SetSums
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
        return functools.reduce(operator.and_, masks).astype(self.weight.dtype)

    def sum_by_term(self, values: Float[Array, "rows"]) -> Float[Array, "terms"]:
        """The sum of the values over the rows of every term."""
        sums = self.sum_by_set(values)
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
    if (total := np.sum(weight)) > MAX_WEIGHT:
        raise InputError(
            f"The weights add up to {total:.3g}, and the limit is {MAX_WEIGHT:,.0f}. They count "
            "rows: if yours are only relative, scale them to a mean of 1."
        )
    is_class = np.arange(n_classes)[:, None] == np.asarray(labels)
    scores = np.zeros(is_class.shape) if start is None else np.asarray(start).T
    if n_classes == 2:
        is_class, scores = is_class[1:], scores[1:] - scores[0]

    # Every sweep pays for these two axes, so they are at most a quarter too long.
    rows = bucket(is_class.shape[1], 128, steps=4, shortest_step=64)
    terms = bucket(len(vocabulary.share), 64, steps=4, shortest_step=32)
    sum_by_set, position = set_sums(vocabulary.sets, rows)
    meets = vocabulary.sets[vocabulary.outer] & ~vocabulary.sets[vocabulary.inner]
    in_use = np.bincount(vocabulary.column, vocabulary.share) > 0
    return jax.device_put(
        Problem(
            meets=padded(meets, terms, rows, dtype=np.bool_),
            sum_by_set=sum_by_set,
            outer=padded(position[vocabulary.outer], terms, dtype=np.int32),
            inner=padded(position[vocabulary.inner], terms, dtype=np.int32),
            column=padded(vocabulary.column, terms, dtype=np.int32),
            share=padded(vocabulary.share, terms, dtype=np.float32),
            is_column=padded(in_use, bucket(len(in_use), 32), dtype=np.bool_),
            is_class=padded(is_class, len(is_class), rows, dtype=np.bool_),
            weight=padded(weight, rows, dtype=np.float32),
            start=padded(scores, len(scores), rows, dtype=np.float32),
        )
    )
