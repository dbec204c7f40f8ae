"""The conventions that all JAX kernels share: precision and result types."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import jax
import numpy as np
from jax.custom_batching import custom_vmap

P = ParamSpec("P")
T = TypeVar("T")

#: Options for ``.at[]`` with indices that need no checking.
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
UNROLLED_UP_TO = 12
#: With these options XLA compiles for a CPU in less than half the time, and long loops run slower.
_QUICK_COMPILATION: tuple[tuple[str, Any], ...] = (
    ("xla_cpu_use_fusion_emitters", False),
    ("xla_backend_optimization_level", 1),
)


@functools.cache
def compiled(
    function: Callable[..., T], *options: tuple[str, Any], quickly: bool, **settings: Any
) -> Any:
    """``jax.jit`` with those of these compiler options that the installed XLA knows.

    ``quickly`` suits work that is shorter than its compilation. The result cannot be called inside
    another ``jit``.
    """
    options += _QUICK_COMPILATION if quickly else ()
    return jax.jit(function, compiler_options=dict(filter(_is_known, options)), **settings)


@functools.cache
def _is_known(option: tuple[str, Any]) -> bool:
    try:
        jax.jit(lambda: None).lower().compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True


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


def in_float64(function: Callable[..., jax.Array], dtype: Any) -> Callable[..., jax.Array]:
    """Run a function of pytrees in float64, whatever the caller's precision, and return ``dtype``.

    ``vmap`` would trace the function again outside the float64 scope, so it is applied inside.
    """

    def widened(leaf: jax.Array) -> jax.Array:
        return leaf.astype(np.float64) if jax.numpy.issubdtype(leaf.dtype, np.floating) else leaf

    @jax.jit
    def wide(*args: Any) -> jax.Array:
        with jax.enable_x64(True):
            return function(*jax.tree.map(widened, args)).astype(dtype)

    def batched(size: int, is_mapped: Any, *args: Any) -> tuple[jax.Array, bool]:
        axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(is_mapped))
        return in_float64(jax.vmap(function, axes), dtype)(*args), True

    wrapper = custom_vmap(wide)
    wrapper.def_vmap(batched)
    return wrapper


@dataclass_transform()
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can trace. Mark static fields with `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field of a `pytree` that is part of its structure, so that a new value recompiles."""
    return dataclasses.field(default=default, metadata={"static": True})


@custom_vmap
def any_in_batch(flags: jax.Array) -> jax.Array:
    """Whether any flag is set, in any member of an enclosing ``vmap``.

    On this, ``lax.cond`` still takes one branch. On a flag for each member it would take both.
    """
    return flags.any()


any_in_batch.def_vmap(lambda size, is_mapped, flags: (any_in_batch(flags), False))


def fold(operation: Any, rows: jax.Array) -> jax.Array:
    """Reduce the first axis with a ufunc, unrolled when it is short.

    XLA fuses an unrolled reduction with its neighbours, where a real one is a pass of its own.
    """
    if len(rows) <= UNROLLED_UP_TO:
        return functools.reduce(operation, rows)
    return operation.reduce(rows, axis=0)
