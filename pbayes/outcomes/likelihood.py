"""How scores give labels: the protocol that the sampler sees, and the softmax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._jax import computing
from pbayes.errors import InputError, check_integer

#: The log density of each row's label, as a function of one of its scores.
Conditional = Callable[[Float[Array, "*rows"]], Float[Array, "*rows"]]


class Likelihood(Protocol):
    """What ``likelihood=`` needs. Write it as a frozen dataclass, so that fits share a compilation.

    The sampler takes two derivatives of `log_density` by autodiff. To supply your own, use
    ``jax.custom_jvp``. A likelihood may also have a method ``conditional``, as `Softmax` has,
    where changing one score is cheaper than reading them all; and ``score_names``, by which
    explanations call scores that are not those of classes.
    """

    def sizes(self, n_classes: int) -> tuple[int, int]:
        """How many scores a row has, and how many parameters the likelihood learns."""

    def log_density(
        self,
        scores: Float[Array, "scores *rows"],
        y: Int[Array, "*rows"],
        parameters: Float[Array, "parameters"],
    ) -> Float[Array, "*rows"]:
        """The log probability of each row's label, which must be finite.

        The rows may have any shape. Labels count from zero, in the order of ``classes_`` or, if the
        scores are not those of classes, in any order that ``y`` or ``classes=`` declares. The
        parameters have a standard normal prior: transform them to what you need.
        """


@dataclass(frozen=True)
class Softmax:
    """The default likelihood: P(y = c) ∝ exp(score c). Of two classes, the first scores zero.

    >>> jnp.exp(Softmax().log_density(jnp.zeros((1, 2)), jnp.array([0, 1]), jnp.zeros(0))).tolist()
    [0.5, 0.5]
    """

    def sizes(self, n_classes: int) -> tuple[int, int]:
        """A score for each class, but one for two classes; and no parameters."""
        return 1 if n_classes == 2 else n_classes, 0

    def log_density(self, scores: Array, y: Array, parameters: Array) -> Array:
        """The log probability of each row's label."""
        if len(scores) == 1:
            return _log_sigmoid(jnp.where(y == 1, scores[0], -scores[0]))
        return jnp.where(_positions(scores) == y, scores, 0).sum(axis=0) - _log_sum_exp(scores)

    def conditional(self, scores: Array, y: Array, parameters: Array, index: Array) -> Conditional:
        """`log_density` as a function of score ``index``, up to a constant for each row.

        With the other scores fixed, this is a logistic regression of one class against the rest.
        """
        if len(scores) == 1:
            return lambda score: self.log_density(score[None], y, parameters)
        rest = _log_sum_exp(jnp.where(_positions(scores) == index, -jnp.inf, scores))
        sign = jnp.where(y == index, 1.0, -1.0)
        return lambda score: _log_sigmoid(sign * (score - rest))


def conditional(
    likelihood: Any, scores: Array, y: Array, parameters: Array, index: Array
) -> Conditional:
    """The log density as a function of one score, by the likelihood's own shortcut if any."""
    if hasattr(likelihood, "conditional"):
        return likelihood.conditional(scores, y, parameters, index)
    return of_one_score(likelihood, scores, y, parameters, index)


def of_one_score(
    likelihood: Any, scores: Array, y: Array, parameters: Array, index: Array
) -> Conditional:
    """The log density as a function of one score, with the others as they are."""
    is_changed = _positions(scores) == index
    return lambda score: likelihood.log_density(jnp.where(is_changed, score, scores), y, parameters)


def log_probabilities(
    likelihood: Likelihood, scores: Float[Array, "scores *rows"], parameters: Array, n_classes: int
) -> Float[Array, "*rows classes"]:
    """The log probability of every class, on each row."""

    def of_class(label: Array) -> Array:
        return likelihood.log_density(scores, jnp.full(scores.shape[1:], label), parameters)

    return jax.vmap(of_class, out_axes=-1)(jnp.arange(n_classes))


@dataclass(frozen=True)
class FromDistribution:
    """A NumPyro distribution as a `Likelihood`. `from_distribution` makes one."""

    distribution: Callable[[Array, Array], Any]
    n_scores: int
    n_parameters: int
    score_names: tuple[str, ...] | None

    def sizes(self, n_classes: int) -> tuple[int, int]:
        """The numbers of scores and of parameters, whatever the outcome."""
        return self.n_scores, self.n_parameters

    def log_density(self, scores: Array, y: Array, parameters: Array) -> Array:
        """The distribution's log density at each row's outcome."""
        return self.distribution(scores, parameters).log_prob(y)


def from_distribution(
    distribution: Callable[[Array, Array], Any],
    n_scores: int = 1,
    n_parameters: int = 0,
    *,
    score_names: Sequence[str] | None = None,
) -> FromDistribution:
    """Return a likelihood for either Bayesian estimator, from any NumPyro distribution.

    A regressor gives the distribution ``y`` as it is, with any further columns on its last axis. A
    classifier gives it each class's position. The prior expects scores of about 1, so multiply them
    by the size of the outcome where that is far larger or smaller.

    Parameters
    ----------
    distribution
        A function of ``scores`` and ``parameters`` that returns the distribution of each row's
        outcome. ``scores[i]`` is score i of all the rows, which may have any shape.
    n_scores
        How many scores a row has. Each gets a list of patches, and an offset joins the first.
    n_parameters
        How many numbers all rows share. Each has a standard normal prior.
    score_names
        What explanations call the scores.

    Examples
    --------
    >>> import numpyro.distributions as dist
    >>> waiting = from_distribution(lambda scores, _: dist.Exponential(jnp.exp(-scores[0])))
    >>> waiting.log_density(jnp.zeros((1, 2)), jnp.array([1.0, 3.0]), jnp.zeros(0)).tolist()
    [-1.0, -3.0]
    """
    if not callable(distribution) or hasattr(distribution, "log_prob"):
        raise InputError(
            "from_distribution takes a function of scores and parameters that returns a "
            f"distribution, not {distribution!r}."
        )
    return FromDistribution(
        distribution,
        check_integer("n_scores", n_scores, 1, 100),
        check_integer("n_parameters", n_parameters, 0, 1000),
        None if score_names is None else tuple(score_names),
    )


def by_draw(function: Callable[..., Array], scores: Floats, *others: Any) -> NDArray[Any]:
    """A JAX function of one draw's rows-by-scores and its other arrays, on every draw, in float64.

    The draws may have any number of axes.
    """
    for _ in scores.shape[:-2]:
        function = jax.vmap(function)
    with computing(float64=True):
        return np.asarray(function(jnp.asarray(scores), *map(jnp.asarray, others)))


def score_names(likelihood: Any, n_scores: int) -> NDArray[Any]:
    """What explanations call a likelihood's scores: its ``score_names``, or else plain numbers."""
    numbered = ["score"] if n_scores == 1 else [f"score {i}" for i in range(n_scores)]
    names = list(getattr(likelihood, "score_names", None) or numbered)
    if len(set(names)) != n_scores:
        raise InputError(f"The likelihood has {n_scores} scores, but its score_names are {names}.")
    return np.array(names, object)


def _positions(scores: Array) -> Array:
    return jax.lax.broadcasted_iota(jnp.int32, scores.shape, 0)


def _log_sum_exp(scores: Array) -> Array:
    # Some score is always finite, so the library's guards would only cost time.
    top = jax.lax.stop_gradient(scores.max(axis=0))
    return top + jnp.log(jnp.exp(scores - top).sum(axis=0))


@jax.custom_jvp
def _log_sigmoid(margin: Array) -> Array:
    """As in ``jax.nn``, at half the cost, and with a derivative that needs no logarithm."""
    return jnp.minimum(margin, 0) - jnp.log(1 + jnp.exp(-jnp.abs(margin)))


_log_sigmoid.defjvps(lambda tangent, value, margin: tangent * jax.nn.sigmoid(-margin))
