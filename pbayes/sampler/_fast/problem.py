"""A design and its labels as the moves read them: padded, so that similar tables compile once."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pbayes._arrays import Integers, bucket, padded
from pbayes._jax import IN_BOUNDS, pytree, static
from pbayes.sampler._fast import bits
from pbayes.sampler.design import FEW_LEVELS, ListDesign
from pbayes.sampler.likelihood import Likelihood
from pbayes.sampler.model import ListPosterior, ListPrior


@pytree
class TermSets:
    """The rows that meet each term, and the design's account of its prior."""

    rows: bits.Sets
    column: Int[Array, "terms"]
    share: Float[Array, "terms"]
    gate_share: Float[Array, "terms"]
    covered: Float[Array, "terms"]
    count: Int[Any, ""]
    has_terms: Bool[Array, "columns"]

    def __getitem__(self, terms: Array) -> Array:
        return self.rows.at[terms].get(**IN_BOUNDS)

    def meeting_all(self, terms: Int[Array, "*rules places"]) -> Array:
        """The rows that meet all the terms of each rule."""
        return reduce(operator.and_, (self[term] for term in jnp.unstack(terms, axis=-1)))


@pytree
class Levels:
    """The cells of the effects that have few levels. They move with the rules, as fixed ones.

    Attributes
    ----------
    rows, effect
        The rows in each cell, and its effect's position among these effects.
    n_cells
        For each of these effects. It is zero for padding, of which there is always some.
    """

    rows: bits.Sets
    effect: Int[Array, "levels"]
    n_cells: Int[Array, "effects"]


@pytree
class Tables:
    """The other effects: random walks, and columns of many levels. They move by histograms.

    Attributes
    ----------
    codes
        The cell of each row.
    n_cells, n_linked
        As in the design, and zero for padding.
    pair_share
        The prior probability that a pair splits by this table's column.
    width
        No table has more cells.
    """

    codes: Int[Array, "tables tiles 32 lanes"]
    n_cells: Int[Array, "tables"]
    n_linked: Int[Array, "tables"]
    pair_share: Float[Array, "tables"]
    width: int = static()


@pytree
class Problem:
    """Everything that a sweep reads and does not change. Padding rows have no weight."""

    terms: TermSets
    levels: Levels
    tables: Tables
    y: Array
    weight: bits.Rows
    start: Float[Array, "lists tiles 32 lanes"]
    prior: ListPrior
    likelihood: Likelihood = static()


@dataclass(frozen=True)
class Split:
    """Which of a design's effects are `Levels`, and which are `Tables`."""

    levels: Integers
    tables: Integers


def split_effects(design: ListDesign) -> Split:
    """Send each effect to the move that is cheaper for it."""
    is_small = (design.effects.n_linked == 0) & (design.effects.n_cells <= FEW_LEVELS)
    return Split(np.flatnonzero(is_small), np.flatnonzero(~is_small))


def make_problem(posterior: ListPosterior) -> Problem:
    """Lay out the arrays, and put them on the device."""
    design, split = posterior.design, split_effects(posterior.design)
    shape = bits.layout(len(posterior.y))

    def laid_out(values: Any, dtype: Any, fill: float = 0) -> Any:
        whole = padded(values, *values.shape[:-1], math.prod(shape), fill=fill, dtype=dtype)
        return whole.reshape(*values.shape[:-1], *shape)

    codes = laid_out(design.codes, design.codes.dtype, fill=-1)
    problem = Problem(
        terms=_term_sets(design, codes),
        levels=_levels(design, codes, split.levels),
        tables=_tables(design, codes, split.tables),
        y=laid_out(posterior.y, posterior.y.dtype),
        weight=laid_out(posterior.weight, np.float32),
        start=laid_out(posterior.start, np.float32),
        prior=posterior.prior,
        likelihood=posterior.likelihood,
    )
    return jax.device_put(problem)


def _term_sets(design: ListDesign, codes: Integers) -> TermSets:
    terms, size = design.terms, bucket(len(design.terms.share), 128)
    rows: Any = np.zeros((size, *codes.shape[1::2]), np.uint32)
    rows[0] = ~rows[0]
    for column in np.flatnonzero(design.has_terms):
        own = np.flatnonzero((terms.column == column) & (terms.share > 0))
        low, high, without = terms.low[own], terms.high[own], terms.without[own]
        # Codes that no term tells apart share a set, or a column of ids would need too many.
        ends = np.unique(np.concatenate([low, high, without, without + 1]))
        stretch = np.searchsorted(ends, np.arange(-1, codes[column].max() + 1), side="right")
        below = np.bitwise_or.accumulate(
            bits.sets_by_code(stretch[codes[column].astype(np.intp) + 1], len(ends) + 1)
        )
        low, high, first, end = np.searchsorted(ends, [low, high, without, without + 1])
        rows[own] = (below[high] ^ below[low]) & ~(below[end] ^ below[first])
    return TermSets(
        rows=rows,
        column=padded(terms.column, size, dtype=np.int32),
        share=padded(terms.share, size, dtype=np.float32),
        gate_share=padded(terms.gate_share, size, dtype=np.float32),
        covered=padded(terms.covered, size, dtype=np.float32),
        count=np.int32(len(terms.share)),
        has_terms=padded(design.has_terms, bucket(len(codes), 32)),
    )


def _levels(design: ListDesign, codes: Integers, which: Integers) -> Levels:
    column, n_cells = design.effects.column[which], design.effects.n_cells[which]
    none = np.zeros((0, *codes.shape[1::2]), np.uint32)
    rows = np.concatenate([none, *map(bits.sets_by_code, codes[column], n_cells)])
    size = bucket(len(rows), 64, shortest_step=bits.WORD)
    effect = np.repeat(np.arange(len(which)), n_cells)
    return Levels(
        rows=padded(rows, size),
        effect=padded(effect, size, fill=len(which), dtype=np.int32),
        n_cells=padded(n_cells, bucket(len(which) + 1, 32), dtype=np.int32),
    )


def _tables(design: ListDesign, codes: Integers, which: Integers) -> Tables:
    column, n_cells, n_linked, can_pair = (part[which] for part in design.effects)
    size = bucket(len(which), 8) if len(which) else 0
    width = bucket(n_cells.max(initial=0), 96)
    return Tables(
        codes=padded(np.maximum(codes[column], 0), size, dtype=np.min_scalar_type(-width)),
        n_cells=padded(n_cells, size, dtype=np.int32),
        n_linked=padded(n_linked, size, dtype=np.int32),
        pair_share=padded(can_pair / max(can_pair.sum(), 1), size, dtype=np.float32),
        width=width,
    )
