"""Priors that are mixtures, such as a spike and a slab.

Under the prior Σₖ wₖ Pₖ(θ), the posterior is the mixture of the parts' own posteriors, each
weighted by wₖ times its evidence. A part has one mode and its own scale, so it is integrated apart.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, logsumexp, sigmoid, softmax
from jaxtyping import Array, Float

from pbayes._jax import pytree
from pbayes.patches.estimates import ThetaPosterior
from pbayes.patches.likelihood import CoveredRows, PerPatch
from pbayes.patches.modes import mode_in_alpha, mode_in_theta, projection
from pbayes.patches.priors import DistributionPrior, Prior

_TOLERANCE = 1e-5

_interpolate = jnp.vectorize(
    lambda x, knots, values: jnp.interp(x, knots, values), signature="(n),(k),(k)->(n)"
)


@pytree
class _Part:
    """One part of a NumPyro mixture. Its density includes its weight."""

    mixture: Any
    index: Array

    def log_prob(self, value: Array) -> Array:
        return self.mixture.component_log_probs(value)[..., self.index]


def is_mixture(prior: Prior) -> bool:
    """Whether a prior is one of NumPyro's mixtures."""
    return isinstance(prior, DistributionPrior) and hasattr(prior.distribution, "mixture_size")


def over_parts(integrate: Any, prior: Any) -> Any:
    """Call ``integrate`` with each part as its prior, and stack the results on a first axis."""

    def one(index: Array) -> Any:
        return integrate(replace(prior, distribution=_Part(prior.distribution, index)))

    return jax.lax.map(one, jnp.arange(prior.distribution.mixture_size))


def mixed_logit(logit: Array, log_share: Array) -> Array:
    """The logit of a weighted mean of probabilities, along the first axis."""
    of_class, of_rest = (logsumexp(log_share + log_sigmoid(x), axis=0) for x in (logit, -logit))
    return of_class - of_rest


def mix(
    parts: ThetaPosterior, rows: CoveredRows, prior: Prior, interval_mass: float | Array
) -> ThetaPosterior:
    """The posterior under the whole mixture, from the parts' posteriors that `over_parts` gave."""
    log_share = jax.nn.log_softmax(parts.log_bayes_factor, axis=0)
    share = softmax(parts.log_bayes_factor, axis=0)

    # A part's projection expects as many hits as its average does, so those mix as the averages do.
    expected = jax.vmap(rows.log_expected)(parts.projected_theta)
    log_hits, log_misses = (logsumexp(log_share + each, axis=0) for each in expected)
    start = jax.lax.stop_gradient((share * parts.projected_theta).sum(axis=0))
    mean_logit = mixed_logit(parts.mean_alpha_theta, log_share)

    def side_by_side(values: Array) -> Float[Array, "*patches all_nodes"]:
        return jnp.concatenate(list(values), axis=-1)

    def mixed_at(theta: Array, values: Array) -> Array:
        """The mixture of a function that each part gives at its own nodes."""
        return (share[..., None] * _interpolate(theta, parts.theta, values)).sum(axis=0)

    def highest(candidates: Array, in_alpha: bool) -> PerPatch:
        """Of the parts' modes, the one at which the whole density is highest."""
        theta = jnp.moveaxis(candidates, 0, -1)
        height = mixed_at(theta, parts.density) * (jnp.cosh(theta / 2) ** 2 if in_alpha else 1)
        best = jnp.take_along_axis(theta, height.argmax(axis=-1, keepdims=True), axis=-1)
        return jax.lax.stop_gradient(best[..., 0])

    order = jnp.argsort(side_by_side(parts.theta), axis=-1)
    theta, mass = (
        jnp.take_along_axis(side_by_side(values), order, axis=-1)
        for values in (parts.theta, share[..., None] * parts.mass)
    )
    return ThetaPosterior(
        theta=theta,
        mass=mass,
        density=mixed_at(theta, parts.density),
        mean_alpha=sigmoid(mean_logit),
        log_bayes_factor=logsumexp(parts.log_bayes_factor, axis=0),
        theta_interval=_mixed_interval(parts, share, interval_mass),
        projected_theta=projection(rows, log_hits - log_misses, start, _TOLERANCE),
        mode_theta=mode_in_theta(rows, prior, highest(parts.mode_theta, False), _TOLERANCE),
        mode_alpha_theta=mode_in_alpha(
            rows, prior, highest(parts.mode_alpha_theta, True), _TOLERANCE
        ),
        mean_alpha_theta=mean_logit,
    )


def _mixed_interval(parts: ThetaPosterior, share: Array, interval_mass: float | Array) -> Array:
    """The central interval, from the mixture of the parts' distribution functions."""
    levels = 0.5 + interval_mass * jnp.array([-0.5, 0.5], share.dtype)
    below = jnp.cumsum(parts.mass, axis=-1) - parts.mass / 2
    # Straight lines between few nodes are rough, so they are stretched to each part's own interval.
    rough, own = _interpolate(levels, below, parts.theta), parts.theta_interval
    knots = own[..., :1] + (parts.theta - rough[..., :1]) * jnp.diff(own) / jnp.diff(rough)
    theta = jnp.sort(jnp.concatenate(list(knots), axis=-1))
    mixed = (share[..., None] * _interpolate(theta, knots, below)).sum(axis=0)
    return _interpolate(levels, mixed, theta)
