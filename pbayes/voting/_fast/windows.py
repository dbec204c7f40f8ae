"""`steps.scan_clusters` for a sparse table, in a form that looks at each answer about once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from pbayes.voting._fast.loops import update_when, varying_with
from pbayes.voting._fast.plurality import decide, support_for
from pbayes.voting.ordering import in_input_order
from pbayes.voting.protocol import Tally, WeightRule
from pbayes.voting.sparse import SparseOpinions

# A step takes this many times fewer answers than the mean cluster has, which bounds the padding.
_WINDOWS_PER_CLUSTER = 2


def scan_windows(
    rule: WeightRule,
    state: Any,
    opinions: SparseOpinions,
    labels: Float[Array, " examples"] | None,
    order: Int[Array, " examples"],
    cluster: Int[Array, " examples"],
    classes: Float[Any, " classes"],
    max_clusters: int,
    ties: str,
) -> tuple[Float[Array, " examples"], Float[Array, "rounds voters"], Any]:
    """Slide a window of fixed width along the answers, which are put in voting order.

    A step votes on the examples that lie wholly in the window and in its first cluster. So it ends
    a cluster or advances by a stride at least, and 3K steps are enough. The arguments and the
    results are those of `blocks.scan_blocks`.
    """
    n_examples, n_voters = opinions.shape
    stride = -(-len(opinions.said) // (_WINDOWS_PER_CLUSTER * max_clusters))
    width = stride + opinions.longest
    table = opinions.in_order(in_input_order(jnp.arange(n_examples, dtype=order.dtype), order))
    places = jnp.pad(table.example, (0, width + 1), constant_values=n_examples)
    voters, said = jnp.pad(table.voter, (0, width)), jnp.pad(table.said, (0, width))
    clusters = jnp.append(cluster, max_clusters)[places]

    def step(carry: tuple[Any, Tally, Array], _: None) -> tuple[Any, Any]:
        state, tally, start = carry

        def look(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, start, width)

        place = look(places)
        is_taken = (place < places[start + width]) & (look(clusters) == clusters[start])
        row = jnp.where(is_taken, jnp.cumsum(jnp.diff(place, prepend=-1) > 0) - 1, width)
        window = SparseOpinions(row, look(voters), look(said), (width, n_voters), opinions.longest)
        place_of_row = jnp.full(width, n_examples).at[row].set(place, mode="drop")

        support = support_for(rule, state, window, classes)
        decisions = decide(support, window, classes, rule.needs_classes, ties)
        targets = decisions if labels is None else labels[order[place_of_row]]
        counts = _count_conflicts(window, targets, classes if rule.needs_classes else None)
        tally = jax.tree.map(jnp.add, tally, counts)

        coming = start + is_taken.sum(dtype=start.dtype)
        is_last = clusters[coming] > clusters[start]
        record = clusters[start], rule.weights(state), place_of_row, decisions
        state = update_when(is_last, rule, state, tally)
        tally = jax.tree.map(lambda total: jnp.where(is_last, 0, total), tally)
        return (state, tally, coming), record

    by_class = classes if rule.needs_classes else None
    shapes = jax.eval_shape(_count_conflicts, table, jnp.zeros(n_examples), by_class)
    first = state, jax.tree.map(jnp.zeros_like, shapes), jnp.int32(0)
    first = varying_with(first, rule, state, table, labels, cluster, classes)
    n_steps = (_WINDOWS_PER_CLUSTER + 1) * max_clusters + 1  # the last shows the final weights
    (state, _, _), records = lax.scan(step, first, length=n_steps)
    cluster_of_step, weights, place_of_row, decided = records
    decisions = jnp.full(n_examples, jnp.nan).at[place_of_row].set(decided, mode="drop")
    first_step = jnp.searchsorted(cluster_of_step, jnp.arange(max_clusters + 1))
    return decisions, weights[first_step], state


def _count_conflicts(
    table: SparseOpinions, targets: Float[Array, " examples"], classes: Array | None
) -> Tally:
    """`steps.count_conflicts` over the examples that have a target, by class too if given any."""
    is_counted = (table.n_answers() > 0) & ~jnp.isnan(targets)
    target = targets.at[table.example].get(mode="fill", fill_value=jnp.nan)
    counts = (~jnp.isnan(target)).astype(table.said.dtype)
    size = is_counted.sum(dtype=counts.dtype)
    answered = jax.ops.segment_sum(counts, table.voter, table.shape[1])
    conflicts = jax.ops.segment_sum(counts * (table.said != target), table.voter, table.shape[1])
    if classes is None:
        return Tally(size, answered, conflicts)
    by_target = (is_counted & (targets == classes[:, None])).sum(axis=1, dtype=counts.dtype)
    is_target, is_said = target[:, None] == classes, table.said[:, None] == classes
    cells = table.voter, is_target.argmax(axis=1), is_said.argmax(axis=1)
    confusion = jnp.zeros((table.shape[1], len(classes), len(classes)), counts.dtype)
    confusion = confusion.at[cells].add(counts * is_target.any(axis=1))
    return Tally(size, answered, conflicts, by_target, confusion)
