"""NUTS as a pure function, which can be jitted and vmapped over data."""

from collections.abc import Callable
from typing import Any

import jax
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
