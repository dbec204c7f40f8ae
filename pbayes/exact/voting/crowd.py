"""The model of a crowd: a confusion matrix for each voter, pooled as strongly as the data asks."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Int

from pbayes.crowds import priors
from pbayes.crowds.priors import ERRS, HABITS, KNOWS


def crowd_model(
    item: Int[Any, " answers"],
    voter: Int[Any, " answers"],
    shape: tuple[int, int, int],
    answer: Int[Any, " answers"] | None = None,
    labels: Int[Any, " items"] | None = None,
) -> None:
    """Dawid and Skene's model, with each voter's confusion matrix drawn about an expected one.

    See Dawid and Skene, 1979, "Maximum Likelihood Estimation of Observer Error-Rates Using the EM
    Algorithm".

    A voter's *style* holds the chances of its ways to answer: it knows the class, or errs as the
    crowd does on that class, or names some class from habit, whatever the item. For voter j, true
    class k and answer l::

        frequencies      ~ Dirichlet(5, …, 5)
        errors[k]        ~ Dirichlet(1, …, 1)
        usual_style      ~ Dirichlet(4, 1, …, 1)
        style[j]         ~ Dirichlet(style_strength · usual_style)
        expected[j, k, l] = knows[j] · (k = l) + errs[j] · errors[k, l] + habit[j, l]
        confusion[j, k]  ~ Dirichlet(strength · expected[j, k])
        class[i]         ~ Categorical(frequencies)
        answer           ~ Categorical(confusion[voter, class[item]])

    Both strengths are log-normal above a floor. Where they are large, voters answer nearly as one;
    where they are small, each row of each voter stands on its own answers.

    Parameters
    ----------
    item, voter, shape, answer
        As in `pbayes.voting.Answers`. With ``answer``, the classes are summed out, and the site
        ``probability`` holds each item's. Without it, the sites ``classes`` and ``answers`` are
        drawn.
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
    ones = jnp.ones(n_classes)
    frequencies = numpyro.sample("frequencies", dist.Dirichlet(priors.ITEMS_OF_EACH_CLASS * ones))
    with numpyro.plate("true classes", n_classes):
        errors = numpyro.sample("errors", dist.Dirichlet(priors.EACH_ERROR * ones))
    usual_counts = jnp.asarray(priors.usual_style_counts(n_classes))
    usual_style = numpyro.sample("usual_style", dist.Dirichlet(usual_counts))
    style_strength = numpyro.sample("style_strength", _strength(priors.STYLE_STRENGTH))
    strength = numpyro.sample("strength", _strength(priors.STRENGTH))

    with numpyro.plate("voters", n_voters):
        style = numpyro.sample("style", dist.Dirichlet(style_strength * usual_style))
        expected = (
            style[:, KNOWS, None, None] * jnp.eye(n_classes)
            + style[:, ERRS, None, None] * errors
            + style[:, None, HABITS]
        )
        confusion = numpyro.sample("confusion", dist.Dirichlet(strength * expected).to_event(1))

    log_prior = jnp.broadcast_to(jnp.log(frequencies), (n_items, n_classes))
    if labels is not None:
        is_possible = (labels[:, None] < 0) | (labels[:, None] == jnp.arange(n_classes))
        log_prior = jnp.where(is_possible, log_prior, -jnp.inf)

    if answer is None:
        with numpyro.plate("items", n_items):
            classes = numpyro.sample("classes", dist.Categorical(logits=log_prior))
        with numpyro.plate("rows", len(item)):
            numpyro.sample("answers", dist.Categorical(confusion[voter, classes[item]]))
    else:
        log_joint = log_prior.at[item].add(jnp.log(confusion)[voter, :, answer])
        numpyro.factor("answers", jax.nn.logsumexp(log_joint, axis=1).sum())
        numpyro.deterministic("probability", jax.nn.softmax(log_joint, axis=1))


def _strength(prior: priors.Strength) -> dist.Distribution:
    shift = dist.transforms.AffineTransform(prior.least, 1.0, domain=dist.constraints.positive)
    return dist.TransformedDistribution(dist.LogNormal(prior.centre, prior.spread), shift)
