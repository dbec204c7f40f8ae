"""The estimates that are roots: the modes of θ's and of α's density, and the projection."""

import jax.numpy as jnp

from pbayes.patches.likelihood import AtTheta, CoveredRows, PerPatch, safe_log
from pbayes.patches.priors import Prior
from pbayes.patches.roots import find_root, value_and_slope

#: The mode in α can be 0 or 1. It is reported as θ = ±20, odds of 500 million to one.
THETA_LIMIT = 20.0


def prior_slope(prior: Prior, theta: AtTheta) -> AtTheta:
    """The derivative of the prior's log density."""
    return value_and_slope(prior.log_density, theta)[1]


def slope_terms(rows: CoveredRows, theta: AtTheta) -> tuple[AtTheta, AtTheta]:
    """Two positive terms whose difference is the slope of the log likelihood."""
    log_hits, log_misses = rows.log_expected(theta)
    log_total = safe_log(rows.hits + rows.misses)
    return rows.hits * jnp.exp(log_misses - log_total), rows.misses * jnp.exp(log_hits - log_total)


def imbalance(rows: CoveredRows, prior_slope: AtTheta, theta: AtTheta) -> AtTheta:
    """Has the opposite sign to the posterior's slope, but is nearly linear, which suits Newton."""
    up, down = slope_terms(rows, theta)
    shared = jnp.sqrt(1 + prior_slope**2)  # splits the prior's slope into two positive terms too
    return jnp.log((2 * down + shared - prior_slope) / (2 * up + shared + prior_slope))


def mode_in_theta(rows: CoveredRows, prior: Prior, start: PerPatch, tolerance: float) -> PerPatch:
    """The mode of the density of θ."""
    return find_root(lambda t: imbalance(rows, prior_slope(prior, t), t), start, tolerance)


def mode_in_alpha(rows: CoveredRows, prior: Prior, start: PerPatch, tolerance: float) -> PerPatch:
    """The logit of the mode of the density of α, within ±`THETA_LIMIT`."""

    def gap(theta: AtTheta) -> AtTheta:
        # The density of α is that of θ over α (1 − α).
        return imbalance(rows, prior_slope(prior, theta) + jnp.tanh(theta / 2), theta)

    limit = jnp.full_like(start, THETA_LIMIT)
    rounding = 16 * jnp.finfo(start.dtype).eps
    at_zero, at_one = gap(-limit) >= -rounding, gap(limit) <= rounding
    end = jnp.where(at_one & (~at_zero | (start > 0)), limit, -limit)
    at_end = at_zero | at_one
    start = jnp.clip(start, -limit, limit)
    inside = find_root(lambda t: jnp.where(at_end, t, gap(t)), start, tolerance, THETA_LIMIT)
    return jnp.where(at_end, end, inside)


def projection(
    rows: CoveredRows, log_odds: PerPatch, start: PerPatch, tolerance: float
) -> PerPatch:
    """The θ at which the patch expects these log odds of a hit, over all its rows together."""
    return find_root(lambda t: jnp.subtract(*rows.log_expected(t)) - log_odds, start, tolerance)
