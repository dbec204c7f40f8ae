"""The likelihood of the labels: for the whole classifier, and as one list sees it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.sampler.problem import Problem


class OneAgainstRest(NamedTuple):
    """With the other lists fixed, a list is a logistic regression of its class against the rest.

    Attributes
    ----------
    sign
        1 on rows of the class, and −1 on the others.
    offset
        The log odds of the class where the list scores zero.
    """

    sign: Float[Array, "rows"]
    offset: Float[Array, "rows"]
    weight: Float[Array, "rows"]

    def log_likelihood(self, score: Float[Array, "rows"]) -> Float[Array, "rows"]:
        """Each row's part. Subtract before summing: float32 cannot spare the digits of a total."""
        margin = self.sign * (score + self.offset)
        return self.weight * (jnp.minimum(margin, 0) - jnp.log1p(jnp.exp(-jnp.abs(margin))))

    def gain(self, score: Float[Array, "rows"], theta: Float[Array, ""]) -> Float[Array, "rows"]:
        """What `log_likelihood` gains where θ is added, at the cost of one logarithm."""
        before = self.sign * (score + self.offset)
        after = before + self.sign * theta
        ratio = (1 + jnp.exp(-jnp.abs(before))) / (1 + jnp.exp(-jnp.abs(after)))
        return self.weight * (jnp.minimum(after, 0) - jnp.minimum(before, 0) + jnp.log(ratio))

    def gradient(self, score: Float[Array, "rows"]) -> Float[Array, "rows"]:
        """The derivative of `log_likelihood`."""
        return self.weight * self.sign * jax.nn.sigmoid(-self.sign * (score + self.offset))

    def variance(self, score: Float[Array, "rows"]) -> Float[Array, "rows"]:
        """The variance p (1 − p) of the label."""
        odds = jnp.exp(-jnp.abs(score + self.offset))
        return odds / (1 + odds) ** 2


def one_against_rest(
    problem: Problem, scores: Float[Array, "lists rows"], index: Int[Array, ""]
) -> OneAgainstRest:
    """The regression that list ``index`` faces, given the scores of the others."""
    offset = problem.start[index]
    if len(scores) > 1:
        is_other = jnp.arange(len(scores))[:, None] != index
        offset -= _log_sum_exp(jnp.where(is_other, problem.start + scores, -jnp.inf))
    return OneAgainstRest(jnp.where(problem.is_class[index], 1.0, -1.0), offset, problem.weight)


def log_likelihood(problem: Problem, scores: Float[Array, "lists rows"]) -> Float[Array, "rows"]:
    """Each row's part of the log likelihood of a whole classifier."""
    if len(scores) == 1:
        return one_against_rest(problem, scores, jnp.array(0)).log_likelihood(scores[0])
    total = problem.start + scores
    own = jnp.sum(jnp.where(problem.is_class, total, 0), axis=0)
    return problem.weight * (own - _log_sum_exp(total))


def probabilities(
    problem: Problem, scores: Float[Array, "lists rows"]
) -> Float[Array, "classes rows"]:
    """The probability of every class on each row."""
    total = problem.start + scores
    if len(scores) == 1:
        return jax.nn.sigmoid(jnp.concatenate([-total, total]))
    return jax.nn.softmax(total, axis=0)


def _log_sum_exp(scores: Float[Array, "lists rows"]) -> Float[Array, "rows"]:
    # Some score is always finite, so the library's guards would only cost time.
    top = scores.max(axis=0)
    return top + jnp.log(jnp.exp(scores - top).sum(axis=0))
