"""Refuse a likelihood of the user's own under which the sampler would be wrong in silence."""

from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pbayes.errors import InputError
from pbayes.outcomes.likelihood import Likelihood, conditional, log_probabilities

_ROWS = (2, 3, 4)
_STEP = 0.01


def as_likelihood(likelihood: Any, n_classes: int) -> Likelihood:
    """Return a likelihood of so many classes, once it has passed every check."""
    methods = (getattr(likelihood, name, None) for name in ("sizes", "log_density"))
    if isinstance(likelihood, type) or not all(map(callable, methods)):
        raise InputError(
            "likelihood must be an object with the methods sizes and log_density, as "
            f"pbayes.sampler.Likelihood describes, not {likelihood!r}."
        )
    if type(likelihood).__hash__ is None:
        raise InputError("The likelihood has no hash. Make it a frozen dataclass.")
    n_scores, n_parameters = likelihood.sizes(n_classes)
    if not (1 <= n_scores <= n_classes and n_parameters >= 0):
        raise InputError(
            f"The likelihood asks for {n_scores} scores and {n_parameters} parameters. With "
            f"{n_classes} classes, it may have from 1 to {n_classes} scores."
        )
    _check_values(likelihood, n_classes)
    return likelihood


@lru_cache(maxsize=32)
@jax.ensure_compile_time_eval()  # NumPyro traces `list_model`, which comes here
def _check_values(likelihood: Likelihood, n_classes: int) -> None:
    n_scores, n_parameters = likelihood.sizes(n_classes)
    generator = np.random.default_rng(0)
    scores = generator.normal(0, 2, (n_scores, *_ROWS)).astype(np.float32)
    parameters = generator.normal(size=n_parameters).astype(np.float32)
    y = generator.integers(n_classes, size=_ROWS, dtype=np.int32)
    check_density(likelihood, scores, y, parameters)

    total, far = _over_classes(likelihood, n_classes, scores, y, parameters)
    if not np.abs(total - 1).max() <= 1e-4:
        raise InputError(
            f"Under the likelihood, the probabilities of the {n_classes} classes must add up to 1, "
            f"but give {total.ravel()[np.abs(total - 1).argmax()]:.3g}. It gets each class as a "
            "position from 0 up. For counts and amounts, use BayesianPatchRegressor."
        )
    if not np.isfinite(far).all():
        raise InputError(
            "The likelihood's log_density and two derivatives must be finite at scores near 200, "
            "which separable tables reach. Work in log space."
        )


def check_density(likelihood: Any, scores: Any, y: Any, parameters: Any) -> None:
    """Refuse a log density that mixes rows, or whose derivatives are not those of its values.

    The rows must have three axes, as the sampler's may have several.
    """
    shape = jax.eval_shape(likelihood.log_density, scores, y, parameters).shape
    if shape != scores.shape[1:]:
        raise InputError(
            "The likelihood's log_density must give a number for each row, in their shape."
        )
    together, alone, slopes, differences = _at_scores(likelihood, scores, y, parameters)
    if not np.allclose(alone, together, 1e-4, 1e-4, equal_nan=True):
        raise InputError("Under the likelihood, a row's density must not depend on other rows.")
    # A kink, as in a Laplace distribution, may lie within the step on a few rows.
    if np.isclose(slopes, differences, 0.01, 0.01 + 1e-4 * np.abs(together)).mean() < 0.9:
        raise InputError(
            "JAX's derivative of the likelihood's log_density, or of its conditional, is not that "
            "of its values."
        )


@partial(jax.jit, static_argnums=0)
def _at_scores(likelihood: Any, scores: Array, y: Array, parameters: Array) -> tuple[Array, ...]:
    """The first row's density among the others and alone, and the slopes found in two ways."""

    def slopes(index: Array) -> tuple[Array, Array]:
        step = _STEP * (jnp.arange(len(scores)) == index).reshape(-1, 1, 1, 1)
        above, below = (likelihood.log_density(scores + s, y, parameters) for s in (step, -step))
        of_one = conditional(likelihood, scores, y, parameters, index)
        return _slope(of_one, scores[index]), (above - below) / (2 * _STEP)

    together = likelihood.log_density(scores, y, parameters)[0, 0, 0]
    alone = likelihood.log_density(scores[:, 0, 0, :1], y[0, 0, :1], parameters)
    return together, alone, *jax.lax.map(slopes, jnp.arange(len(scores)))


@partial(jax.jit, static_argnums=(0, 1))
def _over_classes(
    likelihood: Likelihood, n_classes: int, scores: Array, y: Array, parameters: Array
) -> tuple[Array, Array]:
    """Each row's total probability, and the density with two derivatives at huge scores."""

    def at_scale(factor: Array) -> Array:
        return likelihood.log_density(factor * scores, y, parameters)

    far = jnp.float32(50)
    derivatives = _slope(at_scale, far), _slope(partial(_slope, at_scale), far)
    total = jnp.exp(log_probabilities(likelihood, scores, parameters, n_classes)).sum(axis=-1)
    return total, jnp.stack([at_scale(far), *derivatives])


def _slope(function: Any, at: Array) -> Array:
    return jax.jvp(function, (at,), (jnp.ones_like(at),))[1]
