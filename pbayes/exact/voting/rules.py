"""The two Bayesian weight rules as NumPyro models.

Both are conjugate, so `pbayes.voting` uses their closed forms. The models state what those forms
assume, and are the place to start a rule that has none. Classes are coded from 0, and NaN marks an
abstention or a missing label.
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float


def accuracy_model(
    opinions: Float[Array, "examples voters"],
    labels: Float[Array, " examples"],
    n_classes: int,
    right: float = 2.0,
    wrong: float = 1.0,
) -> None:
    """The model of `pbayes.voting.BetaAccuracy`.

    accuracyⱼ ~ Beta(right, wrong). Voter j names the label with that probability, and otherwise
    any other class alike.
    """
    said, truth, is_observed = _codes(opinions, labels)
    with numpyro.plate("members", said.shape[1]):
        accuracy = numpyro.sample("accuracy", dist.Beta(right, wrong))[:, None]
        is_truth = truth[:, None, None] == jnp.arange(n_classes)
        chances = jnp.where(is_truth, accuracy, (1 - accuracy) / (n_classes - 1))
        with numpyro.plate("examples", len(said)):
            numpyro.sample("opinions", dist.Categorical(chances).mask(is_observed), obs=said)


def confusion_model(
    opinions: Float[Array, "examples voters"],
    labels: Float[Array, " examples"],
    n_classes: int,
    right: float = 2.0,
    wrong: float = 1.0,
) -> None:
    """The model of `pbayes.voting.DirichletConfusion`.

    frequencies ~ Dirichlet(1), and label ~ Categorical(frequencies). Each row of a voter's
    confusion matrix is Dirichlet, with ``right`` on the diagonal and ``wrong`` elsewhere, and the
    voter draws its opinion from the label's row.
    """
    said, truth, is_observed = _codes(opinions, labels)
    n_examples, n_voters = said.shape
    prior = jnp.where(jnp.eye(n_classes, dtype=bool), right, wrong)
    frequencies = numpyro.sample("frequencies", dist.Dirichlet(jnp.ones(n_classes)))
    with numpyro.plate("members", n_voters):
        confusion = numpyro.sample("confusion", dist.Dirichlet(prior).to_event(1))
    with numpyro.plate("examples", n_examples, dim=-2):
        classes = dist.Categorical(frequencies).mask(is_observed.any(axis=1, keepdims=True))
        numpyro.sample("labels", classes, obs=truth[:, None])
        with numpyro.plate("answers", n_voters, dim=-1):
            chances = confusion[jnp.arange(n_voters), truth[:, None]]
            numpyro.sample("opinions", dist.Categorical(chances).mask(is_observed), obs=said)


def _codes(opinions: Array, labels: Array) -> tuple[Array, Array, Array]:
    is_observed = ~jnp.isnan(opinions) & ~jnp.isnan(labels)[:, None]
    return jnp.nan_to_num(opinions).astype(int), jnp.nan_to_num(labels).astype(int), is_observed
