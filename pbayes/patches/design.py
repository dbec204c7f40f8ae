"""A table as the arrays that a fit needs: which condition each row meets in each group."""

from typing import Any

from jaxtyping import Float, Int

from pbayes._jax import pytree, static
from pbayes.patches._fast.groups import Groups
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior


@pytree
class Design:
    """A table as a pytree of arrays, for `fit` and `predict`. `PatchClassifier.design` makes it.

    Equal rows are merged, and the classes lie in the order in which they get their patches. The
    fields are internal.
    """

    _groups: Groups
    #: The position of each patch in the model. A place without a patch points past the last.
    _patch: Int[Any, "groups targets cells"]
    #: Each group's stage, and its first and last column. A user's own conditions all have column 0.
    _origin: Int[Any, "groups 3"]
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
