"""The random numbers of a sweep, drawn in one call.

Every call of `jax.random` compiles its own copy of the generator, which on a CPU takes longer than
a whole fit of a small table. So the moves take uniform numbers, and transform them as they need.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Shapes = dict[str, tuple[int, ...]]
Uniforms = dict[str, Array]


def uniforms(key: Array, groups: list[Shapes]) -> list[Uniforms]:
    """Independent numbers strictly between 0 and 1, in arrays of the given shapes."""
    shapes, structure = jax.tree.flatten(groups, is_leaf=lambda node: isinstance(node, tuple))
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    # The generator gives multiples of 2⁻²³ from zero up; half a step more keeps logarithms finite.
    flat = jax.random.uniform(key, (int(ends[-1]),), jnp.float32) + 2.0**-24
    parts = jnp.split(jax.lax.optimization_barrier(flat), ends[:-1])
    return jax.tree.unflatten(structure, map(jnp.reshape, parts, shapes))


def exponential(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard exponential numbers."""
    return -jnp.log(uniform)


def normal(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard normal numbers."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)


def symmetric(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Steps for a random walk: logistic numbers of unit variance, cheaper than normal ones."""
    return math.sqrt(3) / math.pi * jnp.log(uniform / (1 - uniform))
