"""Solve many one-dimensional equations at once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Vector = Float[Array, "*shape"]

_MOST_STEPS = 100


def value_and_slope(function: Callable[[Vector], Vector], x: Vector) -> tuple[Vector, Vector]:
    """An element-wise function and its derivative."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),))


def newton(
    evaluate: Callable[[Vector], tuple[Vector, Vector, Vector | float, tuple[Vector, ...]]],
    start: Vector,
    n_notes: int = 0,
    limit: float = 1e6,
) -> tuple[Vector, tuple[Vector, ...]]:
    """Newton's method, held by a bracket and by a step length that doubles whenever it binds.

    ``evaluate`` gives the value, the slope, the step after which to stop, and ``n_notes`` arrays.
    Those of each element's last evaluation are returned beside the root.
    """

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, x, old_notes, low, high, reach, done = state
        value, slope, tolerance, notes = evaluate(x)
        low, high = jnp.where(value <= 0, x, low), jnp.where(value >= 0, x, high)
        wanted = jnp.where(slope > 0, -value / slope, -jnp.sign(value) * reach)
        new = x + jnp.clip(wanted, -reach, reach)
        is_small = jnp.abs(wanted) <= tolerance
        new = jnp.where(is_small | ((low < new) & (new < high)), new, (low + high) / 2)
        reach = jnp.where(jnp.abs(wanted) >= reach, 2 * reach, reach)
        # A finished element stands still, so that it does not depend on its neighbours.
        stop = done | jnp.isnan(value)
        x, notes = jax.tree.map(lambda a, b: jnp.where(stop, a, b), (x, old_notes), (new, notes))
        return count + 1, x, notes, low, high, reach, stop | is_small | (high - low <= tolerance**2)

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[0] < _MOST_STEPS) & ~state[-1].all()

    ones = jnp.ones_like(start)
    state = (
        jnp.int32(0),
        start,
        (ones,) * n_notes,
        -limit * ones,
        limit * ones,
        3 * ones,
        ones < 0,
    )
    return jax.lax.while_loop(unfinished, step, state)[1:3]


def find_root(
    function: Callable[[Vector], Vector], start: Vector, tolerance: float, limit: float = 1e6
) -> Vector:
    """Where an element-wise function passes from negative to positive, within ±limit.

    It stops after a step below ``tolerance``, so that the error is near its square. Derivatives
    come from the implicit function theorem.
    """

    def solve(function: Callable[[Vector], Vector], start: Vector) -> Vector:
        return newton(lambda x: (*value_and_slope(function, x), tolerance, ()), start, 0, limit)[0]

    def divide(linear: Callable[[Vector], Vector], y: Vector) -> Vector:
        slope = linear(jnp.ones_like(y))
        return y * jnp.where(slope != 0, 1 / slope, 0)

    return jax.lax.custom_root(function, start, solve, divide)
