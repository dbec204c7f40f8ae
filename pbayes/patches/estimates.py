"""The posterior of θ, and point estimates: one θ in place of the average over all of them."""

from typing import Protocol

from jaxtyping import Array, Float

from pbayes._jax import pytree
from pbayes.errors import check_choice
from pbayes.patches.likelihood import PerPatch


@pytree
class ThetaPosterior:
    """The posterior of one patch's parameter (equation 2), and the point estimates of it.

    Attributes
    ----------
    theta, mass
        The posterior as a discrete distribution: E[f(θ)] is ``sum(mass * f(theta))`` for a smooth
        f. The nodes ascend; spare places repeat an end, with no mass.
    density
        The posterior density of θ at the nodes.
    mean_alpha
        E[α].
    log_bayes_factor
        The log of the marginal likelihood over the likelihood without the patch.
    theta_interval
        The two ends of the central credible interval of θ.
    projected_theta
        The paper's estimate: the θ whose probabilities are nearest, in KL divergence over the
        covered rows, to the exact average.
    mode_theta
        The mode of the density of θ.
    mode_alpha_theta
        The logit of the mode of the density of α, held within ±20.
    mean_alpha_theta
        The logit of E[α].
    """

    theta: Float[Array, "*patches nodes"]
    mass: Float[Array, "*patches nodes"]
    density: Float[Array, "*patches nodes"]
    mean_alpha: PerPatch
    log_bayes_factor: PerPatch
    theta_interval: Float[Array, "*patches 2"]
    projected_theta: PerPatch
    mode_theta: PerPatch
    mode_alpha_theta: PerPatch
    mean_alpha_theta: PerPatch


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
    return ESTIMATES[check_choice("estimate", estimate, ESTIMATES)]
