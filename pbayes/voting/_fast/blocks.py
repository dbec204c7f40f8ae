"""`steps.scan_clusters` for whole memberships, in a form that looks at each example once."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from pbayes._jax import IN_BOUNDS
from pbayes.voting._fast.loops import update_when, varying_with, with_batch_last
from pbayes.voting._fast.plurality import count_conflicts, decide, support_for
from pbayes.voting.protocol import Tally, WeightRule

# Blocks are this many times smaller than the mean cluster, which bounds their padding.
_BLOCKS_PER_CLUSTER = 8

_UNSET = -jnp.inf  # marks the rows of empty clusters in the history of the weights


class _Block(NamedTuple):
    """Consecutive examples of one cluster, padded with abstentions."""

    opinions: Float[Array, "voters width batch"]
    labels: Float[Array, "width batch"] | None
    cluster: Int[Array, " batch"]


def scan_blocks(
    rule: WeightRule,
    state: Any,
    opinions: Float[Array, "examples voters"],
    labels: Float[Array, " examples"] | None,
    order: Int[Array, " examples"],
    cluster: Int[Array, " examples"],
    classes: Float[Array, " classes"] | None,
    max_clusters: int,
    ties: str,
) -> tuple[Float[Array, " examples"], Float[Array, "rounds voters"], Any]:
    """Scan over equal blocks that never straddle two clusters.

    ``cluster[i]`` is the cluster of example ``order[i]``. Padding the blocks adds at most an
    eighth to the examples, whatever K is.

    Returns
    -------
    decisions
        In voting order.
    weights
        Before each of ``max_clusters`` clusters, and after the last.
    state
        After the last cluster.
    """
    n_examples = len(opinions)
    width = max(1, n_examples // (_BLOCKS_PER_CLUSTER * max_clusters))
    slot = jnp.arange(n_examples)
    if width > 1:
        n_slots = (n_examples + max_clusters * (width - 1)) // width * width
        first = jnp.searchsorted(cluster, jnp.arange(max_clusters + 1))
        first_slot = jnp.cumulative_sum(-(-jnp.diff(first) // width), include_initial=True) * width
        slot += (first_slot - first)[cluster]
        order = jnp.full(n_slots, n_examples, order.dtype).at[slot].set(order)
        cluster = jnp.full(n_slots, max_clusters, cluster.dtype).at[slot].set(cluster)

    # Padding points at one more row, on which nobody answers.
    table = opinions if labels is None else jnp.column_stack([opinions, labels])
    table = jnp.pad(table, ((0, 1), (0, 0)), constant_values=jnp.nan)
    scan = functools.partial(
        _scan_batch, n_voters=opinions.shape[1], max_clusters=max_clusters, ties=ties
    )
    problem = (rule, state, classes, order.reshape(-1, width), cluster[::width])
    decisions, weights, state = with_batch_last(scan)(problem, table)
    return decisions.ravel()[slot] if width > 1 else decisions.ravel(), weights, state


def _scan_batch(
    problems: tuple[Any, ...],
    table: Float[Array, "rows columns tables"],
    n_voters: int,
    max_clusters: int,
    ties: str,
) -> tuple[Array, Array, Any]:
    """Scan a batch of problems, which lie along the last axis of every array.

    The loop is pipelined: a step learns from one block and votes on the next, so the decisions
    pass through the carry. Otherwise XLA repeats the vote inside each count that uses it.
    """
    each = functools.partial(jax.vmap, in_axes=-1, out_axes=-1)
    size = max(leaf.shape[-1] for leaf in jax.tree.leaves((problems, table)))
    problems = jax.tree.map(lambda leaf: leaf.repeat(size // leaf.shape[-1], axis=-1), problems)
    rule, state, classes, rows, clusters = problems
    batch = jnp.arange(size, dtype=rows.dtype)
    n_rows, n_columns, n_tables = table.shape
    first_cell = batch // (size // n_tables) * n_rows * n_columns
    first_cell = first_cell + jnp.arange(n_columns, dtype=rows.dtype)[:, None, None]
    flat = jnp.moveaxis(table, -1, 0).ravel()

    def fetch(index: Array | int) -> _Block:
        inside = jnp.minimum(index, len(rows) - 1)
        cells = flat.at[first_cell + rows[inside] * n_columns].get(**IN_BOUNDS)
        labels = cells[n_voters] if len(cells) > n_voters else None
        cluster = jnp.where(index == inside, clusters[inside], max_clusters)
        return _Block(cells[:n_voters], labels, cluster)

    def vote(state: Any, block: _Block) -> Array:
        support = each(support_for)(rule, state, block.opinions, classes)
        return decide(support, block.opinions, classes, rule.needs_classes, ties)

    def count(block: _Block, decisions: Array) -> Tally:
        targets = decisions if block.labels is None else block.labels
        by_class = classes if rule.needs_classes else None
        return count_conflicts(block.opinions, targets, by_class)

    def weights(state: Any) -> Float[Array, "batch voters"]:
        return each(lambda rule, state: rule.weights(state))(rule, state).T

    def step(carry: tuple[Any, ...], index: Array) -> tuple[tuple[Any, ...], Array]:
        state, tally, history, block, decisions = carry
        coming = fetch(index)
        is_last = coming.cluster > block.cluster
        tally = jax.tree.map(jnp.add, tally, count(block, decisions))
        state = each(update_when)(is_last, rule, state, tally)
        tally = jax.tree.map(lambda total: jnp.where(is_last, 0, total), tally)
        row = jnp.minimum(block.cluster + 1, max_clusters) * size + batch
        history = history.at[row].set(weights(state), unique_indices=True, **IN_BOUNDS)
        return (state, tally, history, coming, vote(state, coming)), decisions

    # The pipeline is primed with a block of abstentions, as cluster -1.
    first = fetch(0)
    blank = _Block(first.opinions * jnp.nan, first.labels, jnp.full_like(first.cluster, -1))
    undecided = blank.opinions[0]
    tally = jax.tree.map(jnp.zeros_like, jax.eval_shape(count, blank, undecided))
    history = jnp.full(((max_clusters + 1) * size, n_voters), _UNSET, table.dtype)
    start = varying_with((state, tally, history, blank, undecided), problems, table)
    (state, _, history, *_), decisions = lax.scan(step, start, jnp.arange(len(rows) + 1))
    return decisions[1:], _fill_forward(history.reshape(-1, size, n_voters)).swapaxes(1, 2), state


def _fill_forward(history: Float[Array, "rounds batch voters"]) -> Array:
    """Give each empty cluster the weights that came before it."""

    def keep(last: Array, row: Array) -> tuple[Array, Array]:
        row = jnp.where(row == _UNSET, last, row)
        return row, row

    return lax.scan(keep, history[0], history)[1]
