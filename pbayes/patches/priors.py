"""Priors on a patch's parameter, as densities of θ = logit α."""

import math
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from pbayes._jax import is_traced, pytree, static
from pbayes.errors import InputError
from pbayes.patches._fast.logarithms import log_sigmoids


@runtime_checkable
class Prior(Protocol):
    """P(α) of equation 2. Wherever one is taken, so are ``(a, b)`` and a NumPyro distribution.

    The quadrature is exact for a smooth, log-concave density, and copes with heavy tails. It
    assumes that the posterior has one mode.
    """

    def log_density(self, theta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The normalised log density of θ, element by element, in JAX operations."""


@pytree
class BetaPrior:
    """α ~ Beta(a, b): as if a rows of the class and b others had been seen at even odds."""

    a: Any = 1.0
    b: Any = 1.0

    def log_density(self, theta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The log of α^a (1 − α)^b / B(a, b), which includes the Jacobian α (1 − α)."""
        return _normalised(self).log_density(theta)


@pytree
class _NormalisedBeta:
    """A `BetaPrior` with its constant worked out."""

    a: Any
    b: Any
    log_beta: Any

    def log_density(self, theta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        log_alpha, log_rest = log_sigmoids(theta)
        return self.a * log_alpha + self.b * log_rest - self.log_beta


def ready_for_loops(prior: Prior) -> Prior:
    """The same prior, with what does not depend on θ computed now, and so only once."""
    return _normalised(prior) if type(prior) is BetaPrior else prior


def _normalised(prior: BetaPrior) -> _NormalisedBeta:
    log_beta = gammaln(prior.a) + gammaln(prior.b) - gammaln(prior.a + prior.b)
    return _NormalisedBeta(prior.a, prior.b, log_beta)


@pytree
class NormalPrior:
    """θ ~ Normal(0, scale²)."""

    scale: Any = 1.0

    def log_density(self, theta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The normal log density."""
        return jax.scipy.stats.norm.logpdf(theta, 0.0, self.scale)


@pytree
class DistributionPrior:
    """A NumPyro distribution of α, on the unit interval, or of θ, on the real line."""

    distribution: Any
    on_alpha: bool = static()

    def log_density(self, theta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The distribution's log density, carried over to θ."""
        if not self.on_alpha:
            return self.distribution.log_prob(theta)
        # α rounds to 0 or 1 far out. There its density is held, and the Jacobian gives the tail.
        reach = -math.log(jnp.finfo(theta.dtype).eps) - 2
        alpha = sigmoid(jnp.clip(theta, -reach, reach))
        return self.distribution.log_prob(alpha) + log_sigmoid(theta) + log_sigmoid(-theta)


@pytree
class _PlainPrior:
    """Carries a prior that is not a pytree through ``jit``."""

    log_density: Any = static()


def as_prior(prior: Any) -> Prior:
    """Check a prior in any of its forms, and return one that can be passed to a jitted function."""
    if type(prior).__name__ == "Beta" and hasattr(prior, "concentration1"):
        prior = (prior.concentration1, prior.concentration0)
    if isinstance(prior, tuple | list) and not isinstance(prior, Prior) and len(prior) == 2:
        prior = BetaPrior(*prior)
    if isinstance(prior, BetaPrior | NormalPrior):
        return prior if is_traced(prior) else type(prior)(*map(_positive, vars(prior).values()))
    if isinstance(prior, Prior):
        return _PlainPrior(prior.log_density) if jax.tree_util.all_leaves([prior]) else prior
    if hasattr(prior, "log_prob") and hasattr(prior, "support") and not prior.shape():
        bounds = [getattr(prior.support, end, None) for end in ("lower_bound", "upper_bound")]
        if bounds in ([0, 1], [None, None]) and not prior.support.is_discrete:
            return DistributionPrior(prior, on_alpha=bounds == [0, 1])
    raise InputError(
        f"{prior!r} is not a prior. Give (a, b) for Beta(a, b), a NumPyro distribution on the unit "
        "interval (of α) or on the real line (of θ), or an object with a method log_density(theta)."
    )


def as_pair_prior(prior: Any, n_columns: int) -> Prior:
    """Like `as_prior`, but "auto" is the default for the pairs of a table this wide."""
    if isinstance(prior, str) and prior == "auto":
        # A row meets one patch for each pair of columns, and Beta(k, k) gives θ a variance near
        # 2 / k. So all the pairs together get the same say, however wide the table is.
        prior = (max(8, math.comb(n_columns, 2) / 8),) * 2
    return as_prior(prior)


def _positive(value: Any) -> float:
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"A prior's parameters must be positive, finite numbers, not {value!r}.")
