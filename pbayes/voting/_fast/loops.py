"""Loops in the shapes that XLA fuses, and that ``shard_map`` accepts."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from pbayes._jax import UNROLLED_UP_TO

T = TypeVar("T")


def fold_map(operation: Any, function: Callable[..., Array], *arrays: Array) -> Array:
    """`fold` a function of the arrays' rows. Unrolled, the stack of its results is never built."""
    if len(arrays[0]) <= UNROLLED_UP_TO:
        return functools.reduce(operation, map(function, *arrays))
    return operation.reduce(jax.vmap(function)(*arrays), axis=0)


def varying_with(carry: T, *inputs: Any) -> T:
    """A scan's first carry, unchanged, but typed to vary across devices wherever ``inputs`` do.

    ``shard_map`` requires this. Unlike ``lax.pcast``, it needs no names of mesh axes.
    """
    anchor = jnp.stack([jnp.ravel(leaf)[0] == 0 for leaf in jax.tree.leaves(inputs)]).any()
    return jax.tree.map(lambda leaf: jnp.where(anchor, leaf, leaf), carry)
