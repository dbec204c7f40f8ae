"""Solve one group of patches, by the shortcut where it can be trusted and otherwise on panels."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pbayes._jax import any_in_batch
from pbayes.patches._fast import panels
from pbayes.patches._fast.cells import CellRows, Summary
from pbayes.patches._fast.condensed import condensed
from pbayes.patches._fast.narrow import is_strong, solve_narrow
from pbayes.patches.estimates import ESTIMATES, PointEstimate
from pbayes.patches.mixtures import is_mixture
from pbayes.patches.priors import Prior


def solve(rows: CellRows, prior: Prior, estimate: PointEstimate, shortcut: bool = True) -> Summary:
    """The patch of each cell. One that covers no row gets θ = 0, and so changes nothing."""
    if shortcut and estimate is ESTIMATES["projection"] and not is_mixture(prior):
        found = _by_shortcut_or_panels(rows, prior)
    else:
        found = _by_panels(rows, prior, estimate)
    return found._replace(theta=jnp.where(found.support > 0, found.theta, 0))


def _by_panels(rows: CellRows, prior: Prior, estimate: PointEstimate) -> Summary:
    posterior = panels.solve(condensed(rows), prior)
    return Summary(
        theta=jax.vmap(estimate)(posterior).astype(rows.hits.dtype),
        lower=posterior.theta_interval[:, 0],
        upper=posterior.theta_interval[:, 1],
        mean_alpha=posterior.mean_alpha,
        support=rows.hits + rows.misses,
        log_bayes_factor=posterior.log_bayes_factor,
    )


def _by_shortcut_or_panels(rows: CellRows, prior: Prior) -> Summary:
    is_worth_trying = is_strong(prior)

    def tried() -> tuple[Summary, Array]:
        found, is_trusted = solve_narrow(rows, prior)
        return found, is_worth_trying & (is_trusted | (found.support == 0))

    def untried() -> tuple[Summary, Array]:
        nothing = jnp.zeros_like(rows.hits)
        return Summary(*[nothing] * len(Summary._fields)), nothing > 0

    quick, is_done = jax.lax.cond(any_in_batch(is_worth_trying), tried, untried)

    def completed() -> Summary:
        thorough = _by_panels(rows, prior, ESTIMATES["projection"])
        return jax.tree.map(partial(jnp.where, is_done), quick, thorough)

    return jax.lax.cond(any_in_batch(~is_done), completed, lambda: quick)
