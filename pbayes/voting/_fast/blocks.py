"""`steps.scan_clusters` for whole memberships, in a form that looks at each answer about once."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from pbayes._jax import IN_BOUNDS
from pbayes.crowds.sparse import SparseOpinions
from pbayes.voting._fast.loops import varying_with, with_batch_last
from pbayes.voting._fast.plurality import count_conflicts, decide
from pbayes.voting.ordering import in_input_order
from pbayes.voting.protocol import WeightRule
from pbayes.voting.steps import update

# Blocks are this many times smaller than the mean cluster, which bounds their padding. A sparse
# table gets fewer, since each costs a pass over all the voters.
_BLOCKS_PER_CLUSTER, _SPARSE_BLOCKS_PER_CLUSTER = 8, 2

_UNSET = -jnp.inf  # marks the rows of empty clusters in the history of the weights


class _Block(NamedTuple):
    """Consecutive examples of one cluster, padded with abstentions."""

    opinions: Float[Array, "voters width batch"] | SparseOpinions
    labels: Float[Array, "width batch"] | None
    cluster: Int[Array, " batch"]


def scan_blocks(
    rule: WeightRule,
    state: Any,
    opinions: Float[Array, "examples voters"] | SparseOpinions,
    labels: Float[Array, " examples"] | None,
    order: Int[Array, " examples"],
    cluster: Int[Array, " examples"],
    classes: Float[Array, " classes"] | None,
    max_clusters: int,
    ties: str,
) -> tuple[Float[Array, " examples"], Float[Array, "rounds voters"], Any]:
    """Scan over equal blocks that never straddle two clusters.

    ``cluster[i]`` is the cluster of example ``order[i]``. The examples are laid along a line of
    slots, and each cluster begins a new block of them. A dense row takes one slot, and a sparse one
    a slot for each answer, so that the blocks are about equal work.

    Returns
    -------
    decisions
        In voting order.
    weights
        Before each of ``max_clusters`` clusters, and after the last.
    state
        After the last cluster.
    """
    n_examples, slot = len(opinions), jnp.arange(len(opinions))
    is_sparse = isinstance(opinions, SparseOpinions)
    n_slots = len(opinions.said) if is_sparse else n_examples
    per_cluster = _SPARSE_BLOCKS_PER_CLUSTER if is_sparse else _BLOCKS_PER_CLUSTER
    width = max(1, n_slots // (per_cluster * max_clusters))
    rows, sparse = order, None
    if is_sparse or width > 1:
        n_slots = (n_slots + max_clusters * (width - 1)) // width * width
        sizes = opinions.n_answers().astype(int)[order] if is_sparse else None
        slot, cluster = _lay_out(sizes, cluster, max_clusters, n_slots, width)
        rows = jnp.full(n_slots, n_examples, order.dtype).at[slot].set(order, mode="drop")
    if is_sparse:
        sparse = opinions.in_order(in_input_order(slot, order), n_slots)

    # Padding points at one more row, on which nobody answers.
    dense = None if is_sparse else opinions, None if labels is None else labels[:, None]
    dense = jax.tree.map(lambda x: jnp.pad(x, ((0, 1), (0, 0)), constant_values=jnp.nan), dense)
    scan = functools.partial(_scan_batch, max_clusters=max_clusters, ties=ties)
    problem = (rule, state, classes, sparse, rows.reshape(-1, width), cluster)
    decisions, weights, state = with_batch_last(scan)(problem, dense)
    if is_sparse or width > 1:
        decisions = decisions.ravel().at[slot].get(mode="fill", fill_value=jnp.nan)
    return decisions.ravel(), weights, state


def _lay_out(
    sizes: Array | None, cluster: Array, max_clusters: int, n_slots: int, width: int
) -> tuple[Int[Array, " examples"], Int[Array, " blocks"]]:
    """Each example's first slot, or ``n_slots`` if its size is 0, and each block's cluster."""
    before = jnp.arange(len(cluster) + 1)
    if sizes is not None:
        before = jnp.cumulative_sum(sizes, include_initial=True)
    first = before[jnp.searchsorted(cluster, jnp.arange(max_clusters + 1))]
    first_block = jnp.cumulative_sum(-(-jnp.diff(first) // width), include_initial=True)
    slot = before[:-1] + (first_block * width - first)[cluster]
    of_block = jnp.searchsorted(first_block, jnp.arange(n_slots // width), side="right") - 1
    return slot if sizes is None else jnp.where(sizes > 0, slot, n_slots), of_block


def _scan_batch(
    problems: tuple[Any, ...], dense: tuple[Any, Any], max_clusters: int, ties: str
) -> tuple[Array, Array, Any]:
    """Scan a batch of problems, which lie along the last axis of every array.

    The loop is pipelined: a step learns from one block and votes on the next, so the decisions
    pass through the carry. Otherwise XLA repeats the vote inside each count that uses it.
    """
    each = functools.partial(jax.vmap, in_axes=-1, out_axes=-1)
    size = max(leaf.shape[-1] for leaf in jax.tree.leaves((problems, dense)))
    problems = jax.tree.map(lambda leaf: leaf.repeat(size // leaf.shape[-1], axis=-1), problems)
    rule, state, classes, sparse, rows, clusters = problems
    batch, width = jnp.arange(size, dtype=rows.dtype), rows.shape[1]
    flat = jax.tree.map(lambda table: jnp.moveaxis(table, -1, 0).ravel(), dense)

    def fetch(index: Array | int) -> _Block:
        def take(table: Array, cells: Array) -> Float[Array, "columns width batch"]:
            n_rows, n_columns, n_tables = table.shape
            first_cell = (batch // (size // n_tables) * n_rows + rows[inside]) * n_columns
            columns = jnp.arange(n_columns, dtype=rows.dtype)[:, None, None]
            return cells.at[first_cell + columns].get(**IN_BOUNDS)

        inside = jnp.minimum(index, len(rows) - 1)
        opinions, labels = jax.tree.map(take, dense, flat)
        if sparse is not None:
            opinions = each(lambda table: table.window(inside * width, width))(sparse)
        cluster = jnp.where(index == inside, clusters[inside], max_clusters)
        return _Block(opinions, None if labels is None else labels[0], cluster)

    def count(block: _Block, decisions: Array) -> Any:
        targets = decisions if block.labels is None else block.labels
        return each(count_conflicts)(
            block.opinions, targets, classes if rule.needs_classes else None
        )

    def step(carry: tuple[Any, ...], index: Array) -> tuple[tuple[Any, ...], Array]:
        state, tally, history, block, decisions = carry
        coming = fetch(index)
        is_last = coming.cluster > block.cluster
        tally = jax.tree.map(jnp.add, tally, count(block, decisions))
        state = each(update)(rule, state, tally, is_last)
        tally = jax.tree.map(lambda total: jnp.where(is_last, 0, total), tally)
        row = jnp.minimum(block.cluster + 1, max_clusters) * size + batch
        history = history.at[row].set(weights(rule, state).T, unique_indices=True, **IN_BOUNDS)
        decided = each(functools.partial(decide, ties=ties))(rule, state, coming.opinions, classes)
        return (state, tally, history, coming, decided), decisions

    # The pipeline is primed with a cluster -1, which has no targets and so teaches nothing.
    undecided = jnp.full((width, size), jnp.nan, float)
    first = fetch(0)
    labels = None if first.labels is None else undecided
    blank = _Block(first.opinions, labels, jnp.full_like(first.cluster, -1))
    tally = jax.tree.map(jnp.zeros_like, jax.eval_shape(count, blank, undecided))
    weights, n_voters = each(lambda rule, state: rule.weights(state)), len(tally.answered)
    history = jnp.full(((max_clusters + 1) * size, n_voters), _UNSET, float)
    start = varying_with((state, tally, history, blank, undecided), problems, dense)
    (state, _, history, *_), decisions = lax.scan(step, start, jnp.arange(len(rows) + 1))
    return decisions[1:], _fill_forward(history.reshape(-1, size, n_voters)).swapaxes(1, 2), state


def _fill_forward(history: Float[Array, "rounds batch voters"]) -> Array:
    """Give each empty cluster the weights that came before it."""

    def keep(last: Array, row: Array) -> tuple[Array, Array]:
        row = jnp.where(row == _UNSET, last, row)
        return row, row

    return lax.scan(keep, history[0], history)[1]
