"""A quick approximation to the posterior of `pbayes.exact.voting.crowd_model`.

Each answer is judged by what the voter's *other* answers say of it, as in collapsed variational
inference. Left in, an answer would vouch for itself, which is how Dawid and Skene's method fails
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

MOST_ROUNDS = 200
#: The rounds end once the items' probabilities change by less than this in the mean.
_TOLERANCE = 1e-3
#: With labels, the other items gain their weight over this many rounds, so that labels lead.
_FEWEST_ROUNDS = 10


class Crowd(NamedTuple):
    """Answers as codes, and the classes that each item can have. Padding can have none."""

    item: Int[Array, " answers"]
    voter: Int[Array, " answers"]
    answer: Int[Array, " answers"]
    is_possible: Bool[Array, "items classes"]


class Shared(NamedTuple):
    """What the model's voters share, as logarithms. A strength is given above its floor."""

    frequencies: Float[Array, " classes"]
    errors: Float[Array, "classes classes"]
    usual_style: Float[Array, " ways"]
    style_strength: Float[Array, ""]
    strength: Float[Array, ""]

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

    proba: Float[Array, "items classes"]
    ways: Float[Array, "answers 3"]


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


def _at(values: Array, index: Array) -> Array:
    return values.at[index].get(**IN_BOUNDS)


def _count(crowd: Crowd, truth: Array, ways: Array, n_voters: int) -> Counts:
    n_classes = truth.shape[1]
    sums = jnp.zeros((n_voters * n_classes, n_classes + 3))
    cell = crowd.voter * n_classes + crowd.answer
    sums = sums.at[cell].add(jnp.hstack([truth, ways]), **IN_BOUNDS)
    return Counts(*jnp.split(sums.reshape(n_voters, n_classes, -1), [n_classes], axis=2))


def _judge(
    shared: Shared, crowd: Crowd, counts: Counts, truth: Array, ways: Array
) -> tuple[Array, Beliefs]:
    """The log posterior of what is shared, and new beliefs. The old ones come for each answer."""
    frequencies, errors, usual_style, style_strength, strength = shared.values()
    n_classes, usual = len(frequencies), style_strength * usual_style
    cell = crowd.voter * n_classes + crowd.answer

    def others(by_cell: Array, own: Array) -> Array:
        whole = jnp.broadcast_to(by_cell, (len(by_cell), n_classes, own.shape[1]))
        return jnp.maximum(_at(whole.reshape(-1, own.shape[1]), cell) - own, 0)

    alike = others(counts.by_truth, truth)
    given = others(counts.by_truth.sum(axis=1, keepdims=True), truth)
    all_ways = counts.by_way.sum(axis=1, keepdims=True)
    known = others(jnp.where(jnp.arange(3) < 2, all_ways, counts.by_way), ways)
    total = others(all_ways.sum(2, keepdims=True), ways.sum(1, keepdims=True)) + usual.sum()

    is_named = jax.nn.one_hot(crowd.answer, n_classes)
    knows = (known[:, :1] + usual[KNOWS]) * is_named
    errs = (known[:, 1:2] + usual[ERRS]) * (is_named @ errors.T)
    habit = known[:, 2:] + is_named @ usual[HABITS, None]

    likely = alike + strength * (knows + errs + habit) / total
    log_joint = jnp.where(crowd.is_possible, jnp.log(frequencies), -1e9)
    log_joint = log_joint.at[crowd.item].add(jnp.log(likely / (given + strength)), **IN_BOUNDS)
    is_real = crowd.is_possible.any(axis=1)
    proba = jax.nn.softmax(log_joint) * is_real[:, None]

    # An answer says something of the style in so far as its own cell's count does not explain it.
    fresh = _at(proba, crowd.item) * strength / (total * likely)
    ways = jnp.stack([(fresh * way).sum(axis=1) for way in (knows, errs, habit)], axis=1)
    evidence = jnp.sum(jax.nn.logsumexp(log_joint, axis=1), where=is_real)
    return evidence + log_prior(shared), Beliefs(proba, ways)


@partial(jax.jit, static_argnames="n_voters")
def settle(crowd: Crowd, n_voters: int) -> tuple[Array, Shared, Counts, Array]:
    """The items' probabilities, the shared values, the voters' counts, and the number of rounds.

    It starts from the majority, which keeps the classes from swapping their names.
    """
    n_classes = crowd.is_possible.shape[1]
    votes = jnp.zeros(crowd.is_possible.shape).at[crowd.item, crowd.answer].add(1)
    votes = (votes + 1e-3) * crowd.is_possible
    proba = votes / jnp.maximum(votes.sum(axis=1, keepdims=True), 1e-9)
    is_labelled = crowd.is_possible.sum(axis=1, keepdims=True) == 1
    first_weight = jnp.where(is_labelled.any(), 0.3 * is_labelled.sum() / proba.sum(), 1)

    shared = Shared(
        frequencies=jnp.zeros(n_classes),
        errors=jnp.zeros((n_classes, n_classes)),
        usual_style=jnp.log(priors.usual_style_counts(n_classes)),
        style_strength=jnp.zeros(()) + priors.STYLE_STRENGTH.centre,
        strength=jnp.zeros(()) + priors.STRENGTH.centre,
    )
    # Only the gradient's sign is used, so one size of step serves crowds of any size.
    optimizer = optax.rprop(0.2, eta_plus=1.3, max_step_size=0.5, min_step_size=1e-3)

    def one_round(carry: tuple) -> tuple:
        number, _, beliefs, shared, tuning = carry
        remaining = jnp.maximum(1 - number / _FEWEST_ROUNDS, 0)
        weight = jnp.where(is_labelled, 1, jnp.minimum(first_weight, 1) ** remaining)
        truth = _at(weight * beliefs.proba, crowd.item)
        ways = _at(weight, crowd.item) * beliefs.ways
        counts = _count(crowd, truth, ways, n_voters)
        slope, new = jax.grad(_judge, has_aux=True)(shared, crowd, counts, truth, ways)
        step, tuning = optimizer.update(jax.tree.map(jnp.negative, slope), tuning)
        change = jnp.abs(new.proba - beliefs.proba).sum() / proba.sum()
        return number + 1, change, new, optax.apply_updates(shared, step), tuning

    def goes_on(carry: Any) -> Array:
        number, change = carry[:2]
        return (number <= _FEWEST_ROUNDS) | ((change > _TOLERANCE) & (number < MOST_ROUNDS))

    first = Beliefs(proba, jnp.zeros((len(crowd.item), 3)))
    start: Any = (0, jnp.inf, first, shared, optimizer.init(shared))
    n_rounds, _, beliefs, shared, _ = jax.lax.while_loop(goes_on, one_round, start)
    counts = _count(crowd, _at(beliefs.proba, crowd.item), beliefs.ways, n_voters)
    return beliefs.proba, shared.values(), counts, n_rounds
