"""The paper's projection, found by minimising the written-out KL divergence with optax."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import sigmoid
from jaxtyping import Array, Float

from pbayes._arrays import bucket, padded
from pbayes._jax import eager_float64, is_traced, pytree
from pbayes.errors import InputError
from pbayes.patches import equations
from pbayes.patches.single import as_logit

_MOST_STEPS = 200


@pytree
class Projection:
    """The result of `project`.

    Attributes
    ----------
    theta
        The minimiser.
    kl
        The weighted mean KL divergence there, in nats.
    converged, n_steps
        Whether the gradient fell below the tolerance, and after how many steps.
    """

    theta: Float[Array, ""]
    kl: Float[Array, ""]
    converged: Array
    n_steps: Array


@eager_float64
def project(
    q: Any,
    bma: Any,
    weight: Any | None = None,
    *,
    logits: bool = False,
) -> Projection:
    """Find the θ that minimises Σ wᵢ KL(BMAᵢ ‖ σ(logit qᵢ + θ)), with L-BFGS.

    It works under ``jit`` and ``vmap``. For a gradient, use ``posterior(...).projected_theta``.

    Parameters
    ----------
    q, bma
        The base probability and the exact average, on each covered row.
    weight
        How often each row counts.
    logits
        Whether both ``q`` and ``bma`` hold logits.

    Examples
    --------
    >>> round(float(project([0.5], [0.75]).theta), 6)  # log 3
    1.098612
    """
    if is_traced(q, bma, weight):
        weight = jnp.ones_like(jnp.asarray(q)) if weight is None else jnp.asarray(weight)
        return _project(as_logit(q, logits), as_logit(bma, logits), weight)
    weight = np.ones(np.shape(q)) if weight is None else weight
    if np.ndim(q) != 1 or not np.shape(q) == np.shape(bma) == np.shape(weight):
        raise InputError("q, bma and weight need one number each for every row.")
    size = bucket(np.size(q))
    q, bma, weight = (padded(values, size, dtype=np.float64) for values in (q, bma, weight))
    if not (np.all(weight >= 0) and weight.sum() > 0):
        raise InputError("Weights must not be negative, nor all zero.")
    if not logits and not np.all((q >= 0) & (q <= 1) & (bma >= 0) & (bma <= 1)):
        raise InputError("q and bma must hold probabilities. For logits, pass logits=True.")
    return _project(as_logit(q, logits), as_logit(bma, logits), weight)


@jax.jit
def _project(base: Array, exact: Array, weight: Array) -> Projection:
    def kl(theta: Array) -> Array:
        return jnp.sum(weight * equations.divergence(exact, base, theta))

    # Near its minimum the objective bends by about this much, which is tiny where the base is
    # sure. Dividing by it makes the gradient a distance in θ.
    curvature = jnp.sum(weight * sigmoid(exact) * sigmoid(-exact))
    start = jnp.zeros((), base.dtype)
    tolerance = 10 * float(jnp.finfo(base.dtype).eps) ** 0.5
    theta, converged, n_steps = minimise(lambda t: kl(t) / curvature, start, tolerance, _MOST_STEPS)
    return Projection(theta, kl(theta) / weight.sum(), converged, n_steps)


def minimise(
    objective: Callable[[Array], Array], start: Array, tolerance: float, most_steps: int
) -> tuple[Array, Array, Array]:
    """L-BFGS until the gradient's norm is small. Returns the point, success, and the steps."""
    solver = optax.lbfgs()
    value_and_grad = optax.value_and_grad_from_state(objective)

    def step(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        x, state = carry
        value, grad = value_and_grad(x, state=state)
        update, state = solver.update(grad, state, x, value=value, grad=grad, value_fn=objective)
        return optax.apply_updates(x, update), state

    def progress(state: Any) -> tuple[Array, Array]:
        count = optax.tree.get(state, "count")
        # Before the first step the state holds no gradient.
        return (count > 0) & (optax.tree.norm(optax.tree.get(state, "grad")) <= tolerance), count

    def unfinished(carry: tuple[Array, Any]) -> Array:
        converged, count = progress(carry[1])
        return ~converged & (count < most_steps)

    x, state = jax.lax.while_loop(unfinished, step, (start, solver.init(start)))
    return x, *progress(state)
