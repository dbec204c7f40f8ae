"""The conventions that all JAX kernels share: precision, result types and padded shapes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def is_traced(*values: Any) -> bool:
    """Whether the caller is inside ``jit``, or passes a value that JAX is transforming."""
    # Under jit even an operation on a constant gives a tracer.
    probe = jax.device_put(np.int8(0))
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((values, probe)))


def eager_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Run in float64 and return NumPy arrays, unless the caller is tracing.

    Under a caller's ``jit``, ``vmap`` or ``grad`` the function follows the caller's precision.
    Results leave as NumPy because a float64 JAX array drops to float32 outside the scope.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_traced(args, kwargs):
            return function(*args, **kwargs)
        with jax.enable_x64(True):
            return jax.device_get(function(*args, **kwargs))

    return wrapper


@dataclass_transform()
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can trace. Mark static fields with `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field of a `pytree` that is part of its structure, so that a new value recompiles."""
    return dataclasses.field(default=default, metadata={"static": True})


def bucket(size: int, smallest: int = 8) -> int:
    """The padded size for ``size`` items, so that similar problems share one compilation.

    Buckets are the powers of two and the sizes halfway between them.

    >>> [bucket(n) for n in (1, 9, 13, 100, 129)]
    [8, 12, 16, 128, 192]
    """
    size = max(int(size), smallest)
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power
