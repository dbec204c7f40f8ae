"""A quick approximation to the posterior of `pbayes.exact.voting.crowd_model`.

Each answer is judged by what the voter's *other* answers say of it. That is zero-order collapsed
variational inference (Asuncion, Welling, Smyth and Teh, 2009, "On Smoothing and Inference for Topic
Models"). Left in, an answer would vouch for itself, which is how Dawid and Skene's method fails
where voters give few. With n the other answers' counts, and s the pooling strength::

    P(answer l | class k) = (n[k, l] + s · expected[k, l]) / (Σ n[k, ·] + s)

What all voters share, both strengths included, climbs the likelihood of these predictions.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from pbayes._jax import IN_BOUNDS
from pbayes.crowds import priors
from pbayes.crowds.priors import ERRS, HABITS, KNOWS

_MOST_ROUNDS = 200
#: The rounds end once the items' probabilities change by less than this in the mean.
_TOLERANCE = 1e-3
#: With labels, the other items gain their weight over this many rounds, so that labels lead.
_FEWEST_ROUNDS = 10
#: Rprop uses only the gradient's sign, so one size of step serves crowds of any size.
_OPTIMIZER = optax.rprop(0.2, eta_plus=1.3, max_step_size=0.5, min_step_size=1e-3)


class Batches(NamedTuple):
    """Answers as codes, in batches of whole items, which a round visits in turn to bound memory.

    Items are numbered within their batch. An item that is padding has no possible class.
    """

    item: Int[Array, "*batches answers"]
    voter: Int[Array, "*batches answers"]
    answer: Int[Array, "*batches answers"]
    is_possible: Bool[Array, "*batches items classes"]


class Shared(NamedTuple):
    """What the model's voters share, as logarithms. A strength is given above its floor."""

    frequencies: Float[Array, " classes"]
    errors: Float[Array, "classes classes"]
    usual_style: Float[Array, " ways"]
    style_strength: Float[Array, ""]
    strength: Float[Array, ""]

    @jax.jit
    def values(self) -> "Shared":
        """The same, without the logarithms."""
        return Shared(
            frequencies=jax.nn.softmax(self.frequencies),
            errors=jax.nn.softmax(self.errors),
            usual_style=jax.nn.softmax(self.usual_style),
            style_strength=priors.STYLE_STRENGTH.least + jnp.exp(self.style_strength),
            strength=priors.STRENGTH.least + jnp.exp(self.strength),
        )


class Counts(NamedTuple):
    """Each voter's answers, by the class named and then by the true class or the way of answering.

    The three ways are to know, to err like the crowd, and to follow a habit.
    """

    by_truth: Float[Array, "voters classes classes"]
    by_way: Float[Array, "voters classes 3"]


class Beliefs(NamedTuple):
    """Each item's probabilities, and how much each answer says of its voter's style."""

    proba: Float[Array, "*batches items classes"]
    ways: Float[Array, "*batches answers 3"]


def log_prior(shared: Shared) -> Float[Array, ""]:
    """The model's prior, as a density of these logarithms and up to a constant."""

    def log_normal(value: Array, prior: priors.Strength) -> Array:
        return -(((value - prior.centre) / prior.spread) ** 2) / 2

    usual_counts = priors.usual_style_counts(len(shared.frequencies))
    return (
        priors.ITEMS_OF_EACH_CLASS * jax.nn.log_softmax(shared.frequencies).sum()
        + priors.EACH_ERROR * jax.nn.log_softmax(shared.errors).sum()
        + jnp.sum(usual_counts * jax.nn.log_softmax(shared.usual_style))
        + log_normal(shared.style_strength, priors.STYLE_STRENGTH)
        + log_normal(shared.strength, priors.STRENGTH)
    )


def _at(values: Array, index: Any) -> Array:
    return values.at[index].get(**IN_BOUNDS)


def _contributions(batch: Batches, beliefs: Beliefs, unlabelled_weight: Any) -> Array:
    """What each answer adds to its voter's counts: by true class, and then by way."""
    is_labelled = batch.is_possible.sum(axis=1, keepdims=True) == 1
    weight = _at(jnp.where(is_labelled, 1, unlabelled_weight), batch.item)
    return weight * jnp.hstack([_at(beliefs.proba, batch.item), beliefs.ways])


@partial(jax.jit, static_argnames="n_voters")
def _count(batches: Batches, beliefs: Beliefs, unlabelled_weight: Any, n_voters: int) -> Counts:
    def add(sums: Array, part: tuple[Batches, Beliefs]) -> tuple[Array, None]:
        cell = part[0].voter * n_classes + part[0].answer
        return sums.at[cell].add(_contributions(*part, unlabelled_weight), **IN_BOUNDS), None

    n_classes = beliefs.proba.shape[-1]
    sums, _ = jax.lax.scan(
        add, jnp.zeros((n_voters * n_classes, n_classes + 3)), (batches, beliefs)
    )
    return Counts(*jnp.split(sums.reshape(n_voters, n_classes, -1), [n_classes], axis=2))


def _log_likelihood(
    shared: Shared, batch: Batches, counts: Counts, totals: Counts, own: Array
) -> tuple[Array, Beliefs]:
    """The log likelihood of a batch's answers, each given its voter's others, and new beliefs.

    ``totals`` sums the counts over the class named, and ``own`` is each answer's part in them.
    """
    frequencies, errors, usual_style, style_strength, strength = shared.values()
    n_classes, usual = len(frequencies), style_strength * usual_style
    own_truth, own_ways = jnp.split(own, [n_classes], axis=1)

    # The counts of each voter's other answers: of those that name the same class, and of all.
    in_cell, in_all = (batch.voter, batch.answer), batch.voter
    alike = jnp.maximum(_at(counts.by_truth, in_cell) - own_truth, 0)
    given = jnp.maximum(_at(totals.by_truth, in_all) - own_truth, 0)
    all_ways = _at(totals.by_way, in_all)
    by_way = jnp.where(jnp.arange(3) < 2, all_ways, _at(counts.by_way, in_cell))
    by_way = jnp.maximum(by_way - own_ways, 0)
    total = jnp.maximum((all_ways - own_ways).sum(axis=1, keepdims=True), 0) + usual.sum()

    knows = (by_way[:, :1] + usual[KNOWS]) * jax.nn.one_hot(batch.answer, n_classes)
    errs = (by_way[:, 1:2] + usual[ERRS]) * _at(errors.T, batch.answer)
    habit = by_way[:, 2:] + _at(usual[HABITS, None], batch.answer)

    likely = alike + strength * (knows + errs + habit) / total
    log_joint = jnp.where(batch.is_possible, jnp.log(frequencies), -1e9)
    log_joint = log_joint.at[batch.item].add(jnp.log(likely / (given + strength)), **IN_BOUNDS)
    is_real = batch.is_possible.any(axis=1)
    proba = jax.nn.softmax(log_joint) * is_real[:, None]

    # An answer says something of the style in so far as its own cell's count does not explain it.
    fresh = _at(proba, batch.item) * strength / (total * likely)
    ways = jnp.stack([(fresh * way).sum(axis=1) for way in (knows, errs, habit)], axis=1)
    return jnp.sum(jax.nn.logsumexp(log_joint, axis=1), where=is_real), Beliefs(proba, ways)


@jax.jit
def _start(batches: Batches) -> tuple[Beliefs, Shared, Any]:
    """The first state has the majority's beliefs, which keeps the classes from swapping names."""

    def majority(batch: Batches) -> Beliefs:
        votes = jnp.zeros(batch.is_possible.shape).at[batch.item, batch.answer].add(1)
        votes = (votes + 1e-3) * batch.is_possible
        proba = votes / jnp.maximum(votes.sum(axis=1, keepdims=True), 1e-9)
        return Beliefs(proba, jnp.zeros((len(batch.item), 3)))

    n_classes = batches.is_possible.shape[-1]
    shared = Shared(
        frequencies=jnp.zeros(n_classes),
        errors=jnp.zeros((n_classes, n_classes)),
        usual_style=jnp.log(priors.usual_style_counts(n_classes)),
        style_strength=jnp.zeros(()) + priors.STYLE_STRENGTH.centre,
        strength=jnp.zeros(()) + priors.STRENGTH.centre,
    )
    return jax.lax.map(majority, batches), shared, _OPTIMIZER.init(shared)


@partial(jax.jit, static_argnames="n_voters")
def _round(
    state: Any, batches: Batches, unlabelled_weight: Any, n_voters: int
) -> tuple[Any, Array]:
    """The state after one round, and the total change in the items' probabilities."""
    beliefs, shared, optimizer_state = state
    counts = _count(batches, beliefs, unlabelled_weight, n_voters)
    totals = Counts(*(each.sum(axis=1) for each in counts))

    def visit(gradient: Shared, part: tuple[Batches, Beliefs]) -> tuple[Shared, Beliefs]:
        own = _contributions(*part, unlabelled_weight)
        more, new = jax.grad(_log_likelihood, has_aux=True)(shared, part[0], counts, totals, own)
        return jax.tree.map(jnp.add, gradient, more), new

    gradient, new = jax.lax.scan(visit, jax.grad(log_prior)(shared), (batches, beliefs))
    step, optimizer_state = _OPTIMIZER.update(jax.tree.map(jnp.negative, gradient), optimizer_state)
    change = jnp.abs(new.proba - beliefs.proba).sum()
    return (new, optax.apply_updates(shared, step), optimizer_state), change


def run_rounds(batches: Batches, n_voters: int) -> tuple[Array, Shared, Counts, bool]:
    """Return the items' probabilities, the shared values, the counts, and whether they converged.

    The loop is Python's, so that an interrupt is heeded after the round that is under way.
    """
    n_possible = batches.is_possible.sum(axis=-1)
    n_items, n_labelled = int((n_possible > 0).sum()), int((n_possible == 1).sum())
    first_weight = 0.3 * n_labelled / n_items if n_labelled else 1.0
    batches = jax.device_put(batches)
    state, converged = _start(batches), False
    for number in range(_MOST_ROUNDS):
        weight = first_weight ** max(1 - number / _FEWEST_ROUNDS, 0.0)
        state, change = _round(state, batches, weight, n_voters)
        if converged := float(change) <= _TOLERANCE * n_items and number >= _FEWEST_ROUNDS:
            break
    beliefs, shared, _ = state
    return beliefs.proba, shared.values(), _count(batches, beliefs, 1.0, n_voters), converged
