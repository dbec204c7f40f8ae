"""A batch of voting cells on the devices. Each stage is written for one cell."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes import voting
from pbayes.crowds.sparse import SparseOpinions
from pbayes.experiments.sweeps.devices import over_cells, to_devices
from pbayes.voting._fast.plurality import count_conflicts, decide
from pbayes.voting._fast.variance import built_in_variance


class CellExamples(NamedTuple):
    """One cell's examples, with classes as numbers and NaN for none."""

    opinions: Any  # dense, as examples by voters, or sparse
    labels: Float[Any, " examples"]
    classes: Float[Any, " classes"]


def memory(n_examples: int, n_voters: int, n_classes: int) -> int:
    """A bound on the bytes that one cell takes. ``n_classes`` is 0 unless the rule needs them."""
    per_opinion = 12 + min(n_voters, 64) + n_classes
    return 8 * n_voters * (n_examples * per_opinion + 8 * n_classes**2)


def sparse_memory(n_answers: int, n_voters: int, n_classes: int, n_clusters: int) -> int:
    """The same bound, for a crowd's answers."""
    return 8 * (n_answers * (24 + 8 * n_classes) + n_voters * (8 * n_classes**2 + 8 * n_clusters))


def vote_and_score(
    ballots: CellExamples,
    rule: voting.WeightRule,
    n_clusters: Any,
    seed: Any,
    *,
    ordering: Any,
    ordinal: bool,
    ties: str,
    **settings: Any,
) -> dict[str, Array]:
    """The metrics of a stack of cells. Stages are compiled apart, so that settings share them."""
    ballots, rule, n_clusters, seed = to_devices((ballots, rule, n_clusters, seed))
    order = over_cells(_order, ordering=ordering, ordinal=ordinal)(ballots, seed)
    vote = over_cells(_vote, ordinal=ordinal, ties=ties, **settings)
    return vote(ballots, rule, n_clusters, order) | over_cells(baselines, ties=ties)(ballots)


def _order(
    ballots: CellExamples, seed: Array, ordering: voting.Ordering, ordinal: bool
) -> Int[Array, " examples"]:
    variance = built_in_variance(ballots.opinions, ordinal)
    return ordering(variance, jax.random.key(seed)).astype(jnp.int32)


def _vote(
    ballots: CellExamples,
    rule: voting.WeightRule,
    n_clusters: Array,
    order: Array,
    feedback: str,
    **settings: Any,
) -> dict[str, Array]:
    opinions, labels, classes = ballots
    shown = labels if feedback == "labels" else None
    run = voting.run(opinions, n_clusters, shown, order, rule=rule, classes=classes, **settings)
    sizes = jnp.bincount(run.cluster, length=len(run.weights) - 1)
    error = _error(run.decisions, labels)
    return {"error": error, "in_range": run.in_range, "weights": run.weights, "sizes": sizes}


def baselines(ballots: CellExamples, ties: str) -> dict[str, Array]:
    """Return the errors that a vote has to beat, and the number of labelled examples."""
    (opinions, labels, classes), equal = ballots, voting.Bounded()
    state, n_test = equal.init(opinions.shape[1], None), (~jnp.isnan(labels)).sum()
    is_sparse = isinstance(opinions, SparseOpinions)
    opinions, candidates = (opinions, classes) if is_sparse else (opinions.T, None)
    tally = count_conflicts(opinions, labels, None)
    most_hits = (tally.answered - tally.conflicts).max()
    return {
        "n_test": n_test,
        "equal_vote_error": _error(decide(equal, state, opinions, candidates, ties), labels),
        "best_member_error": jnp.maximum(n_test - most_hits, 0) / n_test,
        "majority_error": _error(classes[:, None], labels).min(),
    }


def _error(answers: Array, labels: Array) -> Array:
    """The share of the labelled examples that were not answered rightly."""
    is_labelled = ~jnp.isnan(labels)
    return ((answers != labels) & is_labelled).sum(axis=-1) / is_labelled.sum()
