"""Random draws, made from uniform numbers.

Every call of `jax.random` compiles its own copy of the generator, which on a CPU takes longer than
a whole fit of a small table. So a move draws all its uniform numbers at once, and transforms them.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

#: The uniform numbers that one draw of `gamma` takes, and one of `redraw`.
FOR_GAMMA, FOR_REDRAW = 13, 3
_GRID = 16


def uniforms(key: Array, *shapes: tuple[int, ...]) -> list[Array]:
    """Return independent numbers strictly between 0 and 1, in arrays of the given shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    # The generator gives multiples of 2⁻²³ from zero up; half a step more keeps logarithms finite.
    flat = jax.random.uniform(key, (int(ends[-1]),), jnp.float32) + 2.0**-24
    return list(map(jnp.reshape, jnp.split(flat, ends[:-1]), shapes))


def normal(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return standard normal numbers."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)


def gumbel(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return Gumbel numbers. Added to log weights, the largest sum is a draw by those weights."""
    return -jnp.log(-jnp.log(uniform))


def choice(
    weight: Float[Array, "choices"], uniform: Float[Array, "*shape"]
) -> Int[Array, "*shape"]:
    """Return positions, drawn in proportion to their weights."""
    total = jnp.cumsum(weight)
    return jnp.searchsorted(total, uniform * total[-1]).astype(jnp.int32)


def log_gamma(shape: Float[Array, "n"], uniform: Float[Array, "13 n"]) -> Float[Array, "n"]:
    """Return the logarithms of Gamma(shape) numbers.

    The method is that of Marsaglia and Tsang (2000), "A simple method for generating gamma
    variables". Six tries are made at once, and all fail less than once in 10⁷ draws.
    """
    d, x = shape + 2 / 3, normal(uniform[:6])
    cube = (1 + x / jnp.sqrt(9 * d)) ** 3
    is_good = jnp.log(uniform[6:12]) < x**2 / 2 + d * (1 - cube + jnp.log(cube))
    first = jnp.take_along_axis(jnp.where(is_good, cube, 1), is_good.argmax(axis=0)[None], axis=0)
    return jnp.log(d * first[0]) + jnp.log(uniform[12]) / shape


def redraw(
    log_density: Callable[[Array], Array],
    value: Float[Array, "*shape"],
    width: Float[Array, "*shape"] | float,
    uniform: Float[Array, "3 *shape"],
) -> Float[Array, "*shape"]:
    """Return new values of independent real numbers with any density, by a Gibbs draw on a grid.

    The grid has a random spacing near ``width``, and the present value at a random one of its
    points. Any other point would have given the same grid as often, so the draw is exact,
    unlike the griddy Gibbs sampler of Ritter and Tanner (1992), whose grid is fixed.
    """
    points = jnp.arange(_GRID, dtype=value.dtype).reshape(-1, *[1] * value.ndim)
    spacing, own = width * (0.5 + uniform[0]), jnp.floor(uniform[1] * _GRID)
    log_weight = log_density(value + (points - own) * spacing)
    log_weight = jnp.where(jnp.isfinite(log_weight), log_weight, -jnp.inf)
    total = jnp.cumsum(jnp.exp(log_weight - log_weight.max(axis=0)), axis=0)
    chosen = (total < uniform[2] * total[-1]).sum(axis=0)
    return (value + (chosen - own) * spacing).astype(value.dtype)
