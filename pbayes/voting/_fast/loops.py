"""Array and loop shapes that let XLA use vector instructions across a batch of small problems."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from pbayes._jax import UNROLLED_UP_TO

T = TypeVar("T")


def fold_map(operation: Any, function: Callable[..., Array], *arrays: Array) -> Array:
    """`fold` a function of the arrays' rows. Unrolled, the stack of its results is never built."""
    if len(arrays[0]) <= UNROLLED_UP_TO:
        return functools.reduce(operation, map(function, *arrays))
    return operation.reduce(jax.vmap(function)(*arrays), axis=0)


def with_batch_last(function: Callable[..., T]) -> Callable[..., T]:
    """Call a function of arrays that all end in a batch axis as if it solved one problem.

    ``vmap`` would put its axis first in a scan's carry, which leaves a handful of voters as the
    innermost loop. Here each enclosing ``vmap`` widens the last axis instead. An argument that
    problems share may have a shorter axis: each entry then serves a run of consecutive problems.
    """
    batched = custom_vmap(function)

    @batched.def_vmap
    def widen(size: int, is_mapped: Any, *args: Any) -> tuple[Any, Any]:
        def merge(mapped: bool, leaf: Array) -> Array:
            if not mapped and leaf.shape[-1] == 1:
                return leaf
            leaf = leaf if mapped else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)

        def split(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], size, -1), -2, 0)

        result = batched(*jax.tree.map(merge, tuple(is_mapped), args))
        return jax.tree.map(split, result), jax.tree.map(lambda _: True, result)

    def on_one(solve: Callable[..., T], *args: Any) -> T:
        result = solve(*jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], args))
        return jax.tree.map(lambda leaf: leaf[..., 0], result)

    # JAX can neither transpose a custom_vmap nor batch its tangents, so derivatives go around it.
    single = jax.custom_jvp(lambda *args: on_one(batched, *args))
    single.defjvp(functools.partial(jax.jvp, functools.partial(on_one, function)))
    return single


def varying_with(carry: T, *inputs: Any) -> T:
    """A scan's first carry, unchanged, but typed to vary across devices wherever ``inputs`` do.

    ``shard_map`` requires this. Unlike ``lax.pcast``, it needs no names of mesh axes.
    """
    anchor = jnp.stack([jnp.ravel(leaf)[0] == 0 for leaf in jax.tree.leaves(inputs)]).any()
    return jax.tree.map(lambda leaf: jnp.where(anchor, leaf, leaf), carry)
