"""NUTS as a pure function, which can be jitted and vmapped over data, and its way into ArviZ."""

import warnings
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpyro.infer import NUTS


def sample_chain(
    model: Callable[[], None], key: Array, n_warmup: int, n_draws: int
) -> tuple[dict[str, Array], Array]:
    """One chain's draws of every site of a model, and whether each draw diverged.

    Map it over chains and data in a single ``vmap``: each further level multiplies the time that
    JAX needs to trace NUTS's nested loops.
    """
    kernel = NUTS(model, target_accept_prob=0.9)

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, (state.z, state.diverging)

    start = kernel.init(key, n_warmup, None, (), {})
    _, trace = jax.lax.scan(step, start, length=n_warmup + n_draws)
    free, diverging = jax.tree.map(lambda values: values[n_warmup:], trace)
    return jax.vmap(kernel.postprocess_fn((), {}))(free), diverging


def arviz() -> ModuleType:
    """ArviZ, which is slow to import and greets its importer with a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz


def to_arviz(
    posterior: Mapping[str, Any],
    sample_stats: Mapping[str, Any] | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, list[str]] | None = None,
) -> Any:
    """Chains-by-draws arrays as ``InferenceData`` (ArviZ 0.x) or a ``DataTree`` (1.x)."""
    groups = {"posterior": posterior} | ({"sample_stats": sample_stats} if sample_stats else {})
    arrays = jax.tree.map(np.asarray, {name: dict(group) for name, group in groups.items()})
    if arviz().__version__.startswith("0."):
        return arviz().from_dict(**arrays, coords=coords, dims=dims)
    return arviz().from_dict(arrays, coords=coords, dims=dims)
