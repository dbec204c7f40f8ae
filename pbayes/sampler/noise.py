"""The random numbers of a sweep, drawn in one call.

Every call of `jax.random` compiles its own copy of the generator, which on a CPU takes longer than
a whole fit of a small table. So the moves take uniform numbers, and transform them as they need.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Shape = tuple[int, ...]


def uniforms(key: Array, *shapes: Shape) -> list[Array]:
    """Independent numbers strictly between 0 and 1, in arrays of the given shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    # The generator gives multiples of 2⁻²³ from zero up; half a step more keeps logarithms finite.
    flat = jax.random.uniform(key, (int(ends[-1]),), jnp.float32) + 2.0**-24
    return list(map(jnp.reshape, jnp.split(flat, ends[:-1]), shapes))


def exponential(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard exponential numbers."""
    return -jnp.log(uniform)


def normal(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard normal numbers."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)
