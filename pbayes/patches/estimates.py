"""Point estimates: one θ in place of the average over all of them."""

from typing import Protocol

from jaxtyping import Array, Float

from pbayes.errors import InputError, listed
from pbayes.patches.quadrature import ThetaPosterior


class PointEstimate(Protocol):
    """Chooses the θ that a patch is given."""

    def __call__(self, posterior: ThetaPosterior, /) -> Float[Array, ""]:
        """θ for one patch, in JAX operations."""


def _projection(posterior: ThetaPosterior, /) -> Array:
    return posterior.projected_theta


def _mode_theta(posterior: ThetaPosterior, /) -> Array:
    return posterior.mode_theta


def _mean(posterior: ThetaPosterior, /) -> Array:
    return posterior.mean_alpha_theta


def _mode_alpha(posterior: ThetaPosterior, /) -> Array:
    return posterior.mode_alpha_theta


ESTIMATES: dict[str, PointEstimate] = {
    "projection": _projection,
    "mode_theta": _mode_theta,
    "mean": _mean,
    "mode_alpha": _mode_alpha,
}


def as_estimate(estimate: str | PointEstimate) -> PointEstimate:
    """Look up a built-in estimate by name, or accept a function."""
    if callable(estimate):
        return estimate
    if isinstance(estimate, str) and estimate in ESTIMATES:
        return ESTIMATES[estimate]
    raise InputError(f"There is no estimate {estimate!r}. Choose from {listed(ESTIMATES)}.")
