"""Solve one group of patches, by the shortcut where it can be trusted and otherwise on panels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pbayes._jax import any_in_batch
from pbayes.patches._fast.cells import CellRows
from pbayes.patches._fast.narrow import Narrow, is_strong, solve_narrow
from pbayes.patches._fast.panels import solve
from pbayes.patches.estimates import ESTIMATES, PointEstimate
from pbayes.patches.priors import Prior, ready_for_loops
from pbayes.patches.quadrature import ThetaPosterior


class Summary(NamedTuple):
    """What is kept of each patch's posterior."""

    theta: Any
    lower: Any
    upper: Any
    mean_alpha: Any
    support: Any
    log_bayes_factor: Any


Solver = Callable[[CellRows], Summary]


def solver_for(prior: Prior, estimate: PointEstimate, interval_mass: float) -> Solver:
    """A function from a group's rows to its patches."""
    prior = ready_for_loops(prior)

    def summary(
        rows: CellRows, found: ThetaPosterior | Narrow, theta: Array, *ends: Array
    ) -> Summary:
        support, (lower, upper) = rows.hits + rows.misses, ends
        theta = jnp.where(support > 0, theta, 0).astype(support.dtype)
        return Summary(theta, lower, upper, found.mean_alpha, support, found.log_bayes_factor)

    def by_panels(rows: CellRows) -> Summary:
        found = solve(rows, prior, interval_mass)
        return summary(rows, found, jax.vmap(estimate)(found), *found.theta_interval.T)

    if estimate is not ESTIMATES["projection"]:
        return by_panels
    is_worth_trying = is_strong(prior)

    def by_shortcut(rows: CellRows) -> tuple[Array, Summary]:
        found = solve_narrow(rows, prior, interval_mass)
        is_done = is_worth_trying & (found.trusted | (rows.hits + rows.misses == 0))
        return is_done, summary(rows, found, found.projected_theta, found.lower, found.upper)

    def untried(rows: CellRows) -> tuple[Array, Summary]:
        nothing = jnp.zeros_like(rows.hits)
        return nothing > 0, Summary(*[nothing] * len(Summary._fields))

    def by_either(rows: CellRows) -> Summary:
        is_done, quick = jax.lax.cond(any_in_batch(is_worth_trying), by_shortcut, untried, rows)

        def completed() -> Summary:
            return jax.tree.map(partial(jnp.where, is_done), quick, by_panels(rows))

        return jax.lax.cond(any_in_batch(~is_done), completed, lambda: quick)

    return by_either
