"""Solve one group of patches, by the shortcut where it can be trusted and otherwise on panels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pbayes._jax import any_in_batch
from pbayes.patches.cells import CellRows
from pbayes.patches.estimates import ESTIMATES, PointEstimate
from pbayes.patches.narrow import Narrow, is_strong, solve_narrow
from pbayes.patches.panels import solve
from pbayes.patches.priors import Prior
from pbayes.patches.quadrature import ThetaPosterior

Solver = Callable[[CellRows], Float[Array, "summary cells"]]


class Summary(NamedTuple):
    """What is kept of each patch's posterior."""

    theta: Any
    lower: Any
    upper: Any
    mean_alpha: Any
    support: Any
    log_bayes_factor: Any


def solver_for(prior: Prior, estimate: PointEstimate, interval_mass: float) -> Solver:
    """A function from a group's rows to its `Summary`, as an array."""

    def summary(rows: CellRows, found: ThetaPosterior | Narrow, theta: Array) -> Array:
        support, (lower, upper) = rows.hits + rows.misses, found.theta_interval.T
        theta = jnp.where(support > 0, theta, 0)
        return jnp.stack(
            Summary(theta, lower, upper, found.mean_alpha, support, found.log_bayes_factor)
        )

    def by_panels(rows: CellRows) -> Array:
        found = solve(rows, prior, interval_mass)
        return summary(rows, found, jax.vmap(estimate)(found))

    if estimate is not ESTIMATES["projection"]:
        return by_panels
    is_worth_trying = is_strong(prior)

    def by_shortcut(rows: CellRows) -> tuple[Array, Array]:
        found = solve_narrow(rows, prior, interval_mass)
        is_done = is_worth_trying & (found.trusted | (rows.hits + rows.misses == 0))
        return is_done, summary(rows, found, found.projected_theta)

    def by_either(rows: CellRows) -> Array:
        nothing = jnp.zeros_like(rows.hits, shape=(len(Summary._fields), len(rows.hits)))
        untried = (nothing[0] > 0, nothing)
        is_done, quick = jax.lax.cond(
            any_in_batch(is_worth_trying), by_shortcut, lambda _: untried, rows
        )
        return jax.lax.cond(
            any_in_batch(~is_done),
            lambda: jnp.where(is_done, quick, by_panels(rows)),
            lambda: quick,
        )

    return by_either
