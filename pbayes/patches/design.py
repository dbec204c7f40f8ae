"""A table as the arrays that a fit needs: which condition each row meets in each group."""

from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes._jax import pytree, static
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior


@pytree
class Stage:
    """Groups of conditions under one prior: a pass over the values, the pairs, or a user's own.

    Attributes
    ----------
    cell
        The condition that each row meets in each group, or -1 for none.
    patch
        The position of each patch in the model. A place without a patch points past the last.
    columns
        The first and the last column of each group, or None for conditions in a fixed order.
    """

    cell: Int[Any, "groups distinct"]
    patch: Int[Any, "groups targets cells"]
    columns: Int[Any, "groups 2"] | None
    is_pairs: bool = static()

    def in_order(self, rank: Int[Array, " columns"]) -> Self:
        """The groups as they come when the columns have these ranks."""
        if self.columns is None:
            return self
        ranks = rank[self.columns]
        sequence = jnp.lexsort((ranks.max(axis=1), ranks.min(axis=1)))
        cell, patch = (jnp.asarray(values)[sequence] for values in (self.cell, self.patch))
        return replace(self, cell=cell, patch=patch)


@pytree
class Design:
    """A table as a pytree of arrays, for `fit` and `predict`. `PatchClassifier.design` makes it.

    Equal rows are merged, and the classes lie in the order in which they get their patches. The
    fields are internal.
    """

    _stages: tuple[Stage, ...]
    #: The distinct row that each row of the table is.
    _row: Int[Any, " rows"]
    _labels: Int[Any, " distinct"] | None
    _start: Float[Any, "classes distinct"]
    #: Where each of the model's sorted classes lies.
    _place_of_class: Int[Any, " classes"]
    _pair_prior: Prior
    _estimate: PointEstimate = static()
    _n_patches: int = static()
    _n_columns: int = static()
