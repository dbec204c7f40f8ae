"""A user's own approximation: a function of a `JointPosterior` and a seed, and what it returns."""

import inspect
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from numpyro.distributions import Distribution

from pbayes.errors import InputError, counted
from pbayes.exact.posterior import JointPosterior

CONTRACT = (
    "An approximation of your own is a function of two arguments, an exact.JointPosterior and a "
    "seed. It returns draws of θ, a NumPyro distribution of θ, or a guide."
)


def is_own_method(method: Any) -> bool:
    """Whether this is a function of a posterior and a seed. A guide needs no arguments.

    >>> is_own_method(lambda posterior, seed=0: None), is_own_method(lambda: None)
    (True, False)
    """

    def takes(*arguments: None) -> bool:
        try:
            inspect.signature(method).bind(*arguments)
        except (TypeError, ValueError):
            return False
        return True

    return not isinstance(method, type) and takes(None, None) and not takes()


def call_method(method: Any, name: str, posterior: JointPosterior, seed: int) -> Any:
    """Return what the function returns, once JAX has finished computing it."""
    try:
        return jax.block_until_ready(method(posterior, seed))
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"The approximation {name} failed with {error!r}. {CONTRACT}") from error


def draws_from(result: Any, name: str, n_patches: int, seed: int, n_draws: int) -> NDArray[Any]:
    """Return given draws, a single θ or a distribution's draws, as chains by draws by patches."""
    if isinstance(result, Distribution):
        if result.shape() != (n_patches,):
            raise InputError(
                f"{name}: a distribution of shape {result.shape()} was given, where one of θ for "
                f"{counted(n_patches, 'patch')} is needed."
            )
        result = result.sample(jax.random.key(seed), (n_draws,))
    try:
        theta = np.array(result, float)
    except (TypeError, ValueError):
        theta = np.empty(())
    if theta.shape[-1:] != (n_patches,) or theta.ndim > 3 or not theta.size:
        given = f"an array of shape {theta.shape}" if theta.ndim else type(result).__name__
        raise InputError(
            f"{name}: {given} was given, where draws by {counted(n_patches, 'patch')} are needed. "
            f"{CONTRACT}"
        )
    if not np.isfinite(theta).all():
        raise InputError(f"{name}: some θ are not finite.")
    return theta[(None,) * (3 - theta.ndim)]
