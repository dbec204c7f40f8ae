"""The steps that `pbayes.exact.voting.crowd_model` shares with its approximation, `infer`.

They take whole items, so a large crowd can be given in batches.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pbayes.crowds import priors


def vote_shares(
    item: Int[Any, " answers"],
    answer: Int[Any, " answers"],
    is_possible: Bool[Any, "items classes"],
) -> Float[Array, "items classes"]:
    """Return each class's share of an item's answers. A labelled item has one possible class."""
    votes = jnp.zeros(is_possible.shape).at[item, answer].add(1)
    votes = (votes + 1e-3) * is_possible
    return votes / jnp.maximum(votes.sum(axis=1, keepdims=True), 1e-9)


def rule_classes(named: Float[Any, "voters classes"]) -> Bool[Any, "voters classes"]:
    """Return the class of each rule, given how often each voter named each class.

    A rule names one class or abstains, so all its evidence lies in which items it answers. A voter
    who has only named one class is a rule if an ordinary voter would seldom do so, or if few
    voters are ordinary. Their share follows from how many have named several classes.
    """
    n_answers, n_named = named.sum(axis=1), (named > 0).sum(axis=1)
    shares = (named.sum(axis=0) + 1) / (named.sum() + named.shape[1])
    by_chance = shares[named.argmax(axis=1)] ** (n_answers - 1).clip(0)
    ordinary = (((n_named > 1).sum() + 1) / ((1 - by_chance).sum() + 1)).clip(max=1)
    is_rule = (n_named == 1) & (ordinary * by_chance < priors.RULE_BY_CHANCE)
    return is_rule[:, None] & (named > 0)


def with_rules(confusion: Any, rules: Bool[Any, "voters classes"]) -> Any:
    """Return confusion matrices in which each rule names its class under any look."""
    return confusion * ~rules.any(axis=1)[:, None, None] + rules[:, None]


def routing_scores(
    item: Int[Any, " answers"],
    voter: Int[Any, " answers"],
    shares: Float[Array, "items classes"],
    received: Float[Array, "voters classes"],
    rules: Bool[Array, "voters classes"],
) -> Float[Array, "items classes"]:
    """Return what it says of an item's class that these voters answered it, as log probabilities.

    This is naive Bayes on who answered, from the vote's shares on all *other* items. ``received``
    sums those shares over each voter's items. Taking the plain vote, and not the model's own
    beliefs, keeps batches of voters who work together from being mistaken for classes.
    """

    def mix(counts: Array, prior: Any) -> Array:
        counts = jnp.maximum(counts, 0) + prior
        return counts / counts.sum(axis=1, keepdims=True)

    n_answers = jnp.zeros((len(shares), 1)).at[item].add(1)
    overall = mix(received.sum(axis=0) - n_answers * shares, priors.ITEMS_OF_EACH_CLASS)
    prior = priors.ITEMS_OF_EACH_VOTER * overall[item] + priors.ITEMS_OF_EACH_RULE * rules[voter]
    own = mix(received[voter] - shares[item], prior)
    return jnp.log(overall).at[item].add(jnp.log(own / overall[item]))


def look_prior(
    log_frequencies: Float[Array, " classes"],
    routing: Float[Array, ""],
    scores: Float[Array, "items classes"],
) -> Float[Array, "items classes"]:
    """Return the log probability of each look, given who answered."""
    return jax.nn.log_softmax(log_frequencies + routing * scores)


def frequencies(proba: Any) -> Any:
    """Return how common each class is, given the items' probabilities."""
    counts = proba.sum(axis=0) + priors.ITEMS_OF_EACH_CLASS
    return counts / counts.sum()


def design_effect(n_answers: Any, correlation: Any) -> Any:
    """Return how many of an item's answers it takes to say as much as an independent one.

    See Kish, 1965, "Survey Sampling".

    >>> float(design_effect(jnp.array(5), 0.25))
    2.0
    """
    return 1 + (n_answers - 1).clip(0) * correlation


def discount(n_answers: Any, correlation: Any, scale: Any) -> Any:
    """Return the design effect by which the log odds of an item's look are divided."""
    unseen = priors.UNSEEN_CORRELATION / n_answers.clip(1)
    return design_effect(n_answers, scale * (correlation + unseen))


def misleading_counts(correlation: Any) -> tuple[Any, Any]:
    """Return the two counts of the Beta prior on the share of items that mislead everyone."""
    share = priors.FEWEST_MISLEADING + priors.MISLEADING_BY_CORRELATION * correlation
    return priors.MISLEADING_STRENGTH * share, priors.MISLEADING_STRENGTH * (1 - share)


def held_out_fit(
    item: Int[Any, " answers"],
    likelihood: Float[Array, "answers classes"],
    log_prior: Float[Array, "items classes"],
    is_counted: Any = True,
) -> Float[Array, " correlations"]:
    """Return how well each answer follows from its item's others, for each of the correlations.

    This is the logarithm of a pseudolikelihood (Besag, 1975, "Statistical Analysis of Non-Lattice
    Data"). If items differ, a split among the others foretells another split, and evidence that is
    divided by a design effect predicts better.
    """
    evidence = jnp.zeros_like(log_prior).at[item].add(jnp.log(likelihood))
    n_others = jnp.zeros(len(log_prior)).at[item].add(1)[item] - 1
    prior, of_others = log_prior[item].T, (evidence[item] - jnp.log(likelihood)).T

    def fit(correlation: Array) -> Array:
        proba = jax.nn.softmax(prior + of_others / design_effect(n_others, correlation), axis=0)
        return jnp.sum(jnp.log((proba * likelihood.T).sum(axis=0)) * is_counted)

    return jax.lax.map(fit, jnp.array(priors.CORRELATIONS, likelihood.dtype))


def visible_correlation(fit: Float[Array, " correlations"]) -> Float[Array, ""]:
    """Return the posterior mean of the correlation, given the sum of `held_out_fit`."""
    tried = jnp.array(priors.CORRELATIONS, fit.dtype)
    return jax.nn.softmax(fit - tried / priors.USUAL_CORRELATION) @ tried
