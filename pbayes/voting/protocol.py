"""What users can supply: a weight rule, an ordering, and a measure of disagreement."""

from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from pbayes._jax import fold, pytree
from pbayes.crowds.sparse import SparseOpinions
from pbayes.errors import InputError
from pbayes.voting._fast.loops import fold_map

#: The state of a built-in rule.
State = dict[str, Array]


@pytree
class Tally:
    """What one cluster showed about the voters.

    An example's target is its label or, in a run without labels, the ensemble's decision.
    Counts are fractional under the relaxation.

    Attributes
    ----------
    size
        The examples that have a target and at least one opinion: E.
    answered
        How many of them each voter answered.
    conflicts
        How many of those answers differ from the target: the paper's con.
    targets
        How often each class was the target. None unless the rule `needs_classes`.
    confusion
        Answers counted by voter, target and answer. None unless the rule `needs_classes`.
    """

    size: Float[Array, ""]
    answered: Float[Array, " voters"]
    conflicts: Float[Array, " voters"]
    targets: Float[Array, " classes"] | None = None
    confusion: Float[Array, "voters classes classes"] | None = None

    @property
    def rates(self) -> Float[Array, " voters"]:
        """The share of each voter's answers that conflict; 0 for a voter that was silent."""
        return self.conflicts / jnp.maximum(self.answered, 1)

    @property
    def present(self) -> Float[Array, " voters"]:
        """1 for a voter that answered in this cluster, 0 for one that was silent."""
        return jnp.minimum(self.answered, 1)

    @property
    def mean_rate(self) -> Float[Array, ""]:
        """The mean of `rates` over the voters that were present: the paper's μ, over E."""
        return fold(jnp.add, self.rates) / jnp.maximum(fold(jnp.add, self.present), 1)


class WeightRule(Protocol):
    """How voters gain and lose influence.

    Subclass it as a frozen dataclass, register that with `jax.tree_util.register_dataclass`, and
    write `init`, `update` and `weights` in JAX. The rule's fields can then be traced and vmapped.

    Attributes
    ----------
    needs_classes
        Set it to be told the number of classes, to get the tally's counts by class, and to score
        every class. Otherwise only classes that some voter backs can win.
    """

    needs_classes: ClassVar[bool] = False

    def init(self, n_members: int, n_classes: int | None) -> Any:
        """The state before any example, as a pytree of float arrays."""

    def update(self, state: Any, tally: Tally) -> Any:
        """The state after a cluster. An empty cluster's result is discarded."""

    def weights(self, state: Any) -> Float[Array, " voters"]:
        """Each voter's weight."""

    def support(
        self, state: Any, opinions: Float[Array, " voters"], candidates: Float[Array, " choices"]
    ) -> Float[Array, " choices"]:
        """How strongly one example's opinions back each candidate class; the most wins.

        The default is the sum of the backers' weights. NaN, an abstention, equals no class.
        A rule that overrides this gets sparse answers as one dense row after another.
        """
        return self._support(state, OneExample(opinions), candidates)

    def _support(self, state: Any, votes: "Votes", candidates: Array) -> Array:
        """`support`, in terms that serve one dense row and a whole sparse table alike."""
        return votes.backing(votes.of_voters(self.weights(state)), candidates)

    def in_range(self, weights: Float[Array, "*rounds voters"]) -> Bool[Array, ""]:
        """Whether these are weights that the rule is meant to give. The default is: finite."""
        return jnp.isfinite(weights).all()


class Ordering(Protocol):
    """A way to put examples in sequence. It never sees labels."""

    def __call__(
        self, variance: Float[Array, " examples"], key: Array, /
    ) -> Int[Array, " examples"]:
        """The examples' indices, first to last, from their squared disagreement."""


class Disagreement(Protocol):
    """A measure of how much the voters differ.

    It gives the *square* of the paper's measure. For the built-in ones that is a ratio of two
    integers, rounded once, so examples that truly tie get the same float in any precision.
    """

    def __call__(self, opinions: Float[Array, "examples voters"], /) -> Float[Array, " examples"]:
        """The squared disagreement on each example. NaN in ``opinions`` is an abstention."""


@pytree
class OneExample:
    """Each voter's opinion on one example, with the operations that rules vote by."""

    said: Float[Array, " voters"]

    def of_voters(self, values: Array) -> Array:
        """For each opinion, the value of its voter."""
        return values

    def total(self, values: Array) -> Array:
        """The sum of the opinions' values."""
        return values.sum(axis=0)

    def largest(self, values: Array) -> Array:
        """The largest of the opinions' values."""
        return fold(jnp.maximum, values)

    def backing(self, weights: Array, candidates: Array) -> Float[Array, " choices"]:
        """The total weight of the opinions that back each candidate."""

        def if_backer(said: Array, weight: Array) -> Array:
            return jnp.where(candidates == said, weight, 0)

        return fold_map(jnp.add, if_backer, self.said, weights)


Votes = OneExample | SparseOpinions


def check_parameter(name: str, value: Any, low: float, high: float, closed: bool = False) -> None:
    """Check a rule's parameter, unless it is being traced."""
    if isinstance(value, jax.core.Tracer):
        return
    given = np.asarray(value)
    if given.dtype.kind in "iuf" and np.isfinite(given).all():
        on_edge = closed & ((given == low) | (given == high))
        if (((low < given) & (given < high)) | on_edge).all():
            return
    interval = f"[{low:g}, {high:.6g}]" if closed else f"({low:g}, {high:g})"
    raise InputError(f"The rule's {name} is {value!r}. Give a finite number in {interval}.")
