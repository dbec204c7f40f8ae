"""The model of a crowd: voters answer to what an item looks like, which need not be what it is."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int

from pbayes.crowds import equations, priors
from pbayes.crowds.priors import ERRS, HABITS, KNOWS


def crowd_model(
    item: Int[Any, " answers"],
    voter: Int[Any, " answers"],
    shape: tuple[int, int, int],
    answer: Int[Any, " answers"] | None = None,
    labels: Int[Any, " items"] | None = None,
) -> None:
    """A model of the answers, and then of the true classes given the answers.

    The first stage is that of Dawid and Skene (1979, "Maximum Likelihood Estimation of Observer
    Error-Rates Using the EM Algorithm"), for each item's *look*: the class that it seems to have.
    A voter's *style* holds the chances of its ways to answer: it names the look, or errs as the
    crowd does on that look, or names some class from habit. Which looks are likely depends on who
    answers, by `pbayes.crowds.equations.routing_scores`. For item i, voter j, look k and answer l::

        frequencies       ~ Dirichlet(5, …, 5)
        routing           ~ Uniform(0, 1.5)
        errors[k]         ~ Dirichlet(1, …, 1)
        usual_style       ~ Dirichlet(4, 1, and 2 spread over the habits)
        style[j]          ~ Dirichlet(style_strength · usual_style)
        expected[j, k, l] = knows[j] · (k = l) + errs[j] · errors[k, l] + habit[j, l]
        confusion[j, k]   ~ Dirichlet(strength · expected[j, k])
        look[i]           ~ Categorical(∝ frequencies · exp(routing · routing_scores[i]))
        answer            ~ Categorical(confusion[voter, look[item]])

    Both strengths are log-normal above a floor. Where they are large, voters answer nearly as one;
    where they are small, each row of each voter stands on its own answers. A voter who only ever
    names one class is a rule, and is sure to name it under any look. As rules cannot show which
    looks are likely, each item's vote counts for a twentieth of a known look in the looks' prior.

    In the second stage items differ. The n answers to one of them share a ``correlation``, and so
    count as fewer, and some items mislead everyone::

        scale             ~ LogNormal(log 1.5, 0.5)
        discount[i]       = 1 + (n − 1) · scale · (correlation + 0.1 / n)
        seems[i]          ∝ P(look[i] | answers) ^ (1 / discount[i])
        misleading        ~ Beta(with mean 0.01 + 0.2 · correlation, and a count of 10)
        disguises[k]      ~ Dirichlet(2 · how common each look is)
        class[i]          ~ Categorical(seems[i] @ ((1 − misleading) · I + misleading · disguises))

    So answers are not independent given the class. The correlation is a function of the first
    stage: its posterior mean when each answer is predicted from the item's others. Only labels say
    anything of ``scale``, ``misleading`` and ``disguises``.

    Parameters
    ----------
    item, voter, shape, answer
        As in `pbayes.voting.Answers`, without repeats. With ``answer``, looks and classes are
        summed out, and the site ``probability`` holds those of each item's class. Without it, the
        sites ``looks``, ``answers`` and ``classes`` are drawn, and voters get items at random.
    labels
        Each item's known class as a code, or -1.

    Examples
    --------
    >>> from numpyro.infer import Predictive
    >>> item, voter = jnp.array([0, 0, 1]), jnp.array([0, 1, 0])
    >>> simulate = Predictive(crowd_model, num_samples=5)
    >>> simulate(jax.random.key(0), item, voter, (2, 2, 3))["answers"].shape
    (5, 3)
    """
    n_items, n_voters, n_classes = shape
    if labels is None:
        labels = np.full(n_items, -1)
    is_possible = (labels[:, None] < 0) | (labels[:, None] == np.arange(n_classes))
    each_class = jnp.full(n_classes, priors.ITEMS_OF_EACH_CLASS)
    frequencies = numpyro.sample("frequencies", dist.Dirichlet(each_class))
    confusion = _confusion(n_voters, n_classes)

    if is_simulated := answer is None:
        log_prior = jnp.broadcast_to(jnp.log(frequencies), is_possible.shape)
        looks = _draw("looks", jnp.where(is_possible, log_prior, -jnp.inf))
        answer = _draw("answers", jnp.log(confusion[voter, looks[item]]))
    else:
        with jax.ensure_compile_time_eval():
            rules = equations.rule_classes(jnp.zeros(shape[1:]).at[voter, answer].add(1))
            shares = equations.vote_shares(item, answer, is_possible)
            received = jax.ops.segment_sum(shares[item], voter, n_voters)
            scores = equations.routing_scores(item, voter, shares, received, rules)
        routing = numpyro.sample("routing", dist.Uniform(0, priors.MOST_ROUTING))
        log_prior = equations.look_prior(jnp.log(frequencies), routing, scores)
        numpyro.factor("vote", priors.VOTE_WEIGHT * jnp.sum(shares * log_prior))
        confusion = equations.with_rules(confusion, rules)
    likelihood = confusion[voter, :, answer]
    log_looks = log_prior.at[item].add(jnp.log(likelihood))
    common = equations.frequencies(jax.nn.softmax(log_looks))
    numpyro.deterministic("accuracy", jnp.diagonal(confusion, axis1=1, axis2=2) @ common)

    fit = equations.held_out_fit(item, likelihood, log_prior)
    correlation = numpyro.deterministic("correlation", equations.visible_correlation(fit))
    n_answers = jnp.zeros((n_items, 1)).at[item].add(1)
    discount = equations.discount(n_answers, correlation, _log_normal("scale", priors.SCALE))
    has_labels = not isinstance(labels, np.ndarray) or bool((labels >= 0).any())
    proba = _classes(jax.nn.softmax(log_looks / discount), correlation, common, has_labels)

    allowed = jnp.where(is_possible, proba, 0)
    if is_simulated:
        _draw("classes", jnp.log(allowed))
        return
    numpyro.factor("answers", jax.nn.logsumexp(log_looks, axis=1).sum())
    if has_labels:
        numpyro.factor("labels", jnp.log(allowed.sum(axis=1)).sum())
    numpyro.deterministic("probability", allowed / allowed.sum(axis=1, keepdims=True))


def _confusion(n_voters: int, n_classes: int) -> Float[Array, "voters looks answers"]:
    """Draw each voter's confusion matrix."""
    with numpyro.plate("true classes", n_classes):
        errors = numpyro.sample("errors", dist.Dirichlet(jnp.full(n_classes, priors.EACH_ERROR)))
    usual_counts = jnp.asarray(priors.usual_style_counts(n_classes))
    usual_style = numpyro.sample("usual_style", dist.Dirichlet(usual_counts))
    style_strength = _log_normal("style_strength", priors.STYLE_STRENGTH)
    strength = _log_normal("strength", priors.STRENGTH)
    with numpyro.plate("voters", n_voters):
        style = numpyro.sample("style", dist.Dirichlet(style_strength * usual_style))
        expected = (
            style[:, KNOWS, None, None] * jnp.eye(n_classes)
            + style[:, ERRS, None, None] * errors
            + style[:, None, HABITS]
        )
        return numpyro.sample("confusion", dist.Dirichlet(strength * expected).to_event(1))


def _classes(
    seems: Float[Array, "items looks"], correlation: Array, common: Array, has_labels: bool
) -> Float[Array, "items classes"]:
    """The probability of each class, if some items mislead everyone."""
    share = dist.Beta(*equations.misleading_counts(correlation))
    if not has_labels:  # The result is linear in both sites, so their priors' means are exact.
        return (1 - share.mean) * seems + share.mean * common
    misleading = numpyro.sample("misleading", share)
    with numpyro.plate("each look", len(common)):
        disguises = numpyro.sample("disguises", dist.Dirichlet(priors.DISGUISE_STRENGTH * common))
    return (1 - misleading) * seems + misleading * seems @ disguises


def _log_normal(name: str, prior: priors.LogNormal) -> Any:
    shift = dist.transforms.AffineTransform(prior.least, 1.0, domain=dist.constraints.positive)
    above = dist.LogNormal(prior.centre, prior.spread)
    return numpyro.sample(name, dist.TransformedDistribution(above, shift))


def _draw(name: str, logits: Array) -> Any:
    with numpyro.plate(f"all {name}", len(logits)):
        return numpyro.sample(name, dist.Categorical(logits=logits))
