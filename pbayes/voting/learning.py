"""Learn the initial weights, the step and the ordering by gradient, through the relaxation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Float

from pbayes._jax import eager_float64, pytree
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_choice, check_integer
from pbayes.voting._fast.variance import built_in_variance
from pbayes.voting.ballots import read_array, read_ballots
from pbayes.voting.relaxation import rank_scores, relax
from pbayes.voting.settings import FEEDBACK, check_clusters, refuse_answers
from pbayes.voting.steps import Bounded, hardest_first

_KNOTS = 9
_ENSEMBLES_PER_STEP = 16


@pytree
class LearnedOrdering:
    """An `Ordering` by a piecewise linear function of an example's rank in disagreement.

    Being a function of the rank, and not a score for each example, it carries over to examples
    and ensembles that it was not learned on.

    Attributes
    ----------
    knots
        The score at evenly spaced ranks, from the least disputed example to the most.
    """

    knots: Float[Array, " knots"]

    def scores(self, variance: Float[Array, " examples"]) -> Float[Array, " examples"]:
        """The examples' ordering scores; the highest goes first."""
        ranks = rank_scores(hardest_first(variance))
        return jnp.interp(ranks, jnp.linspace(0, 1, len(self.knots)), self.knots)

    def __call__(self, variance: Float[Array, " examples"], key: Array) -> Array:
        """The examples' indices, first to last."""
        return hardest_first(self.scores(variance))


@pytree
class Learned:
    """What `learn` found. Pass ``rule`` and ``ordering`` to `run`.

    Attributes
    ----------
    rule
        The bounded rule with the learned step and initial weights.
    ordering
        The learned ordering.
    loss
        The relaxed error rate on each step's ensembles. It is a training loss: judge the result
        with `run`, on other ensembles and examples.
    """

    rule: Bounded
    ordering: LearnedOrdering
    loss: Float[Array, " steps"]


@eager_float64
def learn(
    opinions: Any,
    n_clusters: int,
    labels: Any,
    *,
    ordinal: bool = False,
    feedback: str = "labels",
    temperature: float = 0.05,
    n_steps: int = 200,
    optimizer: optax.GradientTransformation | None = None,
    classes: Any = None,
    random_state: int = 0,
) -> Learned:
    """Minimise the relaxed error rate, starting from the paper's settings.

    Each step draws up to 16 ensembles. The step and the weights are learned as logits, so they
    never leave the range in which the weights stay bounded.

    Parameters
    ----------
    opinions : array-like of shape (ensembles, examples, voters)
        Initial weights carry over only if a column means the same kind of voter everywhere.
    labels : array-like of shape (ensembles, examples) or (examples,)
        The truth, against which the error is measured.
    feedback
        Whether the weights will follow the ``"labels"``, or the ensemble's own ``"decisions"``.
    n_clusters, ordinal, temperature, classes
        As for `relax`.
    n_steps, optimizer
        How long to descend, and how. The default is Adam with a rate of 0.03.
    random_state
        The seed for drawing ensembles.
    """
    refuse_answers(opinions, "learn")
    check_choice("feedback", feedback, FEEDBACK)
    check_integer("n_steps", n_steps, 1)
    shape = np.shape(opinions)
    if len(shape) != 3 or np.shape(labels) not in (shape[:2], shape[1:2]):
        raise InputError(
            f"The opinions have shape {shape} and the labels {np.shape(labels)}. Give opinions as "
            "(ensembles, examples, voters), and labels as (ensembles, examples) or (examples,)."
        )
    rows = read_array(opinions, "opinions").reshape(shape[0] * shape[1], shape[2])
    truth = np.broadcast_to(read_array(labels, "labels"), shape[:2]).ravel()
    ballots = read_ballots(rows, truth, classes, ordinal)
    if np.isnan(ballots.labels).all():
        raise InputError("Every label is missing, so there is no error to reduce. Give labels.")

    generator = np.random.default_rng(as_seed(random_state))
    size = min(shape[0], _ENSEMBLES_PER_STEP)
    opinions, labels = ballots.opinions.reshape(shape), ballots.labels.reshape(shape[:2])
    n_clusters, classes = check_clusters(n_clusters), ballots.classes
    optimizer = optimizer or optax.adam(0.03)

    def hits(parameters: Any, opinions: Array, labels: Array) -> Array:
        rule, ordering = _settings(parameters)
        scores = ordering.scores(built_in_variance(opinions, ordinal))
        shown = labels if feedback == "labels" else None
        relaxed = relax(
            opinions,
            n_clusters,
            shown,
            scores,
            ordinal,
            rule,
            temperature=temperature,
            classes=classes,
        )
        return (relaxed.probabilities * (labels[:, None] == classes)).sum()

    def error(parameters: Any, opinions: Array, labels: Array) -> Array:
        n_hits = jax.vmap(hits, (None, 0, 0))(parameters, opinions, labels).sum()
        return 1 - n_hits / jnp.maximum(jnp.sum(~jnp.isnan(labels)), 1)

    @jax.jit
    def step(parameters: Any, state: Any, opinions: Array, labels: Array) -> tuple[Any, Any, Array]:
        loss, gradient = jax.value_and_grad(error)(parameters, opinions, labels)
        updates, state = optimizer.update(gradient, state, parameters)
        return optax.apply_updates(parameters, updates), state, loss

    # The loop is Python's, so that it can be interrupted.
    parameters, losses = _start(shape[2]), []
    state = optimizer.init(parameters)
    for _ in range(n_steps):
        batch = generator.choice(shape[0], size, replace=False)
        parameters, state, loss = step(parameters, state, opinions[batch], labels[batch])
        losses.append(jax.block_until_ready(loss))
    return Learned(*_settings(parameters), jnp.array(losses))


def _start(n_voters: int) -> dict[str, Array]:
    """The free parameters that stand for the paper's settings."""
    paper, logit = Bounded(), jax.scipy.special.logit
    return {
        "step": logit(jnp.ones(()) * paper.step * (n_voters - 1) / n_voters),
        "initial": logit(jnp.ones(n_voters) * paper.initial / n_voters),
        "knots": jnp.linspace(0, 1, _KNOTS),
    }


def _settings(parameters: dict[str, Array]) -> tuple[Bounded, LearnedOrdering]:
    """The rule and the ordering that the free parameters stand for."""
    n = len(parameters["initial"])
    step = jax.nn.sigmoid(parameters["step"]) * n / (n - 1)
    # Only the order of the scores matters. Left free, their scale would act as a temperature.
    knots = parameters["knots"] - parameters["knots"].min()
    ordering = LearnedOrdering(knots / knots.max())
    return Bounded(step, jax.nn.sigmoid(parameters["initial"]) * n), ordering
