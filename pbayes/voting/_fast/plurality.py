"""The vote and the count of conflicts (steps 4 and 5), tuned.

Dense opinions come as (voters, examples), so that the long axis is the inner one.
The vote also takes a sparse table.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from pbayes._jax import fold
from pbayes.voting._fast.loops import fold_map
from pbayes.voting.protocol import Tally, WeightRule
from pbayes.voting.sparse import SparseOpinions

# Sums that are equal on paper differ by rounding, as their terms are added in different orders.
_TIE_IN_ULPS = 64


def support_for(
    rule: WeightRule,
    state: Any,
    opinions: Float[Array, "voters examples"] | SparseOpinions,
    classes: Float[Array, " classes"] | None,
) -> Float[Array, "candidates examples"]:
    """The support for each class or, without ``classes``, for each voter's opinion."""
    if isinstance(opinions, SparseOpinions):
        assert classes is not None
        if type(rule).support is WeightRule.support:
            return rule._support(state, opinions, classes).T
        return opinions.map_rows(lambda row: rule.support(state, row, classes)).T
    if classes is None:
        return jax.vmap(rule.support, (None, 1, 1), 1)(state, opinions, opinions)
    return jax.vmap(rule.support, (None, 1, None), 1)(state, opinions, classes)


def decide(
    support: Float[Array, "candidates examples *batch"],
    opinions: Float[Array, "voters examples *batch"] | SparseOpinions,
    classes: Float[Array, "classes *batch"] | None,
    any_class: bool,
    ties: str,
) -> Float[Array, "examples *batch"]:
    """The candidate with the most support on each example; NaN where nobody answered."""
    ranks: Any
    if classes is None:
        assert not isinstance(opinions, SparseOpinions)
        candidates, can_win, ranks = opinions, ~jnp.isnan(opinions), np.arange(len(opinions))
    else:
        candidates, can_win = classes, eligible(opinions, classes, any_class)
        ranks = first_backer(opinions, classes)
    support = jnp.where(can_win, support, -jnp.inf)
    enough = winning_support(support)

    def least(values: Any, among: Callable[[Array], Any]) -> Array:
        def if_winner(value: Array, amount: Array, rank: Array) -> Array:
            return jnp.where((amount >= enough) & among(rank), value, jnp.inf)

        return fold_map(jnp.minimum, if_winner, values, support, ranks)

    if ties == "first-member":
        first = least(ranks, lambda rank: True)
        decision = least(candidates, lambda rank: rank == first)
    else:
        decision = least(candidates, lambda rank: True)
    return jnp.where(enough > -jnp.inf, decision, jnp.nan)


def eligible(opinions: Any, classes: Array, any_class: bool) -> Bool[Array, "classes ..."]:
    """The classes that can win: those with a backer or, if anyone answered, ``any_class``."""
    n_voters = opinions.shape[1] if isinstance(opinions, SparseOpinions) else len(opinions)
    backed = first_backer(opinions, classes) < n_voters
    return jnp.broadcast_to(backed.any(axis=0), backed.shape) if any_class else backed


def winning_support(support: Float[Array, "candidates ..."]) -> Array:
    """The least support that ties with the most, allowing for rounding."""
    most = fold(jnp.maximum, support)
    return most - _TIE_IN_ULPS * jnp.finfo(most.dtype).eps * jnp.abs(most)


def first_backer(opinions: Any, classes: Array) -> Int[Array, "classes ..."]:
    """The first voter that backs each class, or the number of voters if none does."""
    if isinstance(opinions, SparseOpinions):
        return opinions.first_backer(classes)

    def if_backer(said: Array, voter: Array) -> Array:
        return jnp.where(said == classes[:, None], voter, len(opinions))

    return fold_map(jnp.minimum, if_backer, opinions, jnp.arange(len(opinions), dtype=jnp.int32))


def count_conflicts(
    opinions: Float[Array, "voters examples batch"],
    targets: Float[Array, "examples batch"],
    classes: Float[Array, "classes batch"] | None,
) -> Tally:
    """Tally opinions against targets, by class too if ``classes`` are given. NaN counts nowhere."""

    def count(flags: Callable[[Array, Array], Array]) -> Array:
        def ones(said: Array, target: Array) -> Array:
            return (flags(said, target) & ~jnp.isnan(target)).astype(said.dtype)

        return fold_map(jnp.add, ones, opinions.swapaxes(0, 1), targets)

    def anyone(said: Array) -> Array:
        return fold(jnp.logical_or, ~jnp.isnan(said))

    size = count(lambda said, target: anyone(said))
    answered = count(lambda said, target: ~jnp.isnan(said))
    conflicts = count(lambda said, target: ~jnp.isnan(said) & (said != target))
    if classes is None:
        return Tally(size, answered, conflicts)
    by_target = count(lambda said, target: anyone(said) & (target == classes))
    is_target = (targets == classes[:, None]).astype(opinions.dtype)
    backs = (opinions[:, None] == classes[:, None]).astype(opinions.dtype)
    confusion = jnp.einsum("teb,vaeb->vtab", is_target, backs, precision="highest")
    return Tally(size, answered, conflicts, by_target, confusion)
