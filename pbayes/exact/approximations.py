"""Approximations to the joint posterior of a list of patches, to set beside its exact average."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from arviz_stats.base import array_stats
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer import Trace_ELBO
from numpyro.infer.autoguide import AutoGuide, AutoLaplaceApproximation
from scipy.special import softmax

from pbayes._arrays import Floats
from pbayes._jax import computing
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_choice, check_integer, listed
from pbayes.exact import gaussians
from pbayes.exact.draws import PosteriorDraws
from pbayes.exact.filtering import filter_patches
from pbayes.exact.gaussians import Gaussian
from pbayes.exact.guides import check_guide, fit_guide
from pbayes.exact.posterior import JointModel, JointPosterior
from pbayes.exact.priors import log_concave_scale
from pbayes.exact.stopwatch import Stopwatch
from pbayes.tables import limits

METHODS = ("adf", "laplace", "mean-field", "full-rank")

_N_DRAWS = 4_000
_N_STEPS, _N_STEPS_FULL_RANK = 2_000, 300
N_IMPORTANCE_DRAWS, _IMPORTANCE_CHUNK = 2_000, 100


@dataclass(frozen=True, eq=False, repr=False)
class Approximation(PosteriorDraws):
    """An approximate posterior, from `Average.approximate`.

    Two numbers judge it as a proposal for importance sampling of all of θ. Predictions can be good
    where they are bad. Both are NaN for a guide that is a single point.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    method
        Its name, or the name of the guide.
    theta
        4,000 draws by patches, over which it averages its predictions.
    pareto_k
        The shape of the importance weights' tail, after Yao et al. (2018), "Yes, but did it work?",
        https://arxiv.org/abs/1802.02538. Below 0.7, the weights could correct the approximation.
        It ignores how small that tail is, so a nearly exact fit can have a larger one.
    importance_ess
        The effective sample size of those 2,000 weights, (Σ w)² / Σ w². It is 2,000 for an exact
        fit, and near 1 where a single draw outweighs the rest.
    losses
        Minus the ELBO at each step, up to a constant. It is empty for "adf" and "laplace".
    seconds
        The wall time of the fit and the draws, without compilation.
    """

    method: str
    theta: NDArray[np.float32]
    pareto_k: float
    losses: Floats
    seconds: float
    importance_ess: float

    def __repr__(self) -> str:
        return (
            f"<Approximation: {self.method}, Pareto k {self.pareto_k:.2f}, importance ESS "
            f"{self.importance_ess:,.0f} of {N_IMPORTANCE_DRAWS:,}, {self.seconds:.2g} s>"
        )


class _FittedGuide(NamedTuple):
    """Draws of θ and the losses, with the model, guide and parameters that they came from."""

    theta: Array
    losses: Any
    model: Callable[[], Any]
    guide: Callable[[], Any]
    params: dict[str, Array]


def approximate(
    posterior: JointPosterior,
    method: Any,
    *,
    n_steps: int | None = None,
    optimizer: Any = None,
    random_state: Any = 0,
) -> Approximation:
    """Return an approximation, given the arguments of `Average.approximate`, without sampling."""
    _check_settings(method, n_steps, optimizer)
    if isinstance(method, type) and issubclass(method, AutoGuide):
        method = method(posterior.joint.model)
    name = method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)

    with computing(float64=True):
        joint = jax.device_put(posterior.joint)
        fit_key, importance_key = jax.random.split(jax.random.key(as_seed(random_state)))
        if not isinstance(method, str):
            check_guide(method, joint)
        if isinstance(method, AutoLaplaceApproximation):  # which as a guide is only the mode
            method = "laplace"
        with Stopwatch() as watch:
            fit = _fit(joint, method, fit_key, n_steps, optimizer)
            theta, losses = np.asarray(fit.theta), np.asarray(fit.losses)

        if not np.isfinite(theta).all() or (len(losses) and not np.isfinite(losses[-10:]).any()):
            raise InputError(
                f"The fit of {name} is not finite. A guide must draw only what the prior allows, "
                "and an optimizer may need a smaller rate."
            )
        is_point = not np.ptp(theta, axis=0).any()
        pareto_k, ess = (np.nan, np.nan) if is_point else _judge_weights(fit, importance_key)
    return Approximation(
        method=name,
        theta=theta,
        pareto_k=pareto_k,
        importance_ess=ess,
        losses=losses,
        seconds=watch.seconds,
        **vars(posterior.given_by({"theta": theta[None]})),
    )


def _check_settings(method: Any, n_steps: int | None, optimizer: Any) -> None:
    if isinstance(method, str):
        check_choice("approximation", method, METHODS)
        if method in ("adf", "laplace") and (n_steps is not None or optimizer is not None):
            raise InputError(f"{method!r} does not climb the ELBO: give no n_steps or optimizer.")
    elif not callable(method):
        raise InputError(f"method must be {listed(METHODS)} or a NumPyro guide, not {method!r}.")
    if n_steps is not None:
        check_integer("n_steps", n_steps, 1)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer must be one like optax.adam(0.01), not {optimizer!r}.")


def _fit(
    joint: JointModel, method: Any, key: Array, n_steps: int | None, optimizer: Any
) -> _FittedGuide:
    n_steps = n_steps or (_N_STEPS_FULL_RANK if method == "full-rank" else _N_STEPS)
    losses: Any = ()
    if not isinstance(method, str):
        params, losses, theta = fit_guide(joint, method, key, n_steps, optimizer, _N_DRAWS)
        return _FittedGuide(theta, losses, joint.model, method, params)

    fit_key, draw_key = jax.random.split(key)
    if method == "adf":
        gaussian = _filtered(joint)
    elif method == "mean-field":
        mode, is_found = gaussians.find_mode(joint)
        start = mode if is_found else jnp.zeros_like(mode)
        gaussian, losses = gaussians.mean_field(joint, start, fit_key, n_steps, optimizer)
    elif method == "full-rank":
        size = joint.count_unknowns()
        first = _laplace(joint, method) or Gaussian(jnp.zeros(size), 0.3 * jnp.eye(size))
        gaussian, losses = gaussians.full_rank(joint, first, fit_key, n_steps, optimizer)
    elif found := _laplace(joint, method):
        gaussian = found
    else:
        raise InputError(
            "There is no Laplace approximation: no smooth peak of the posterior was found, as "
            "happens under a prior with a corner or a funnel. Try 'mean-field'."
        )
    jax.block_until_ready(gaussian)  # for the stopwatch
    theta = gaussians.draw_theta(joint, gaussian, draw_key, _N_DRAWS)
    return _FittedGuide(theta, losses, partial(gaussian.model, joint), gaussian.guide, {})


def _filtered(joint: JointModel) -> Gaussian:
    if (prior_scale := log_concave_scale(joint.prior)) is None:
        raise InputError(
            "'adf' needs a log-concave prior for each patch, such as a Beta or a normal one, and "
            "not a mixture, a heavy tail or a hierarchy. Try 'mean-field'."
        )
    mean, variance = filter_patches(joint, prior_scale)
    return Gaussian(mean, jnp.sqrt(variance))


def _laplace(joint: JointModel, method: str) -> Gaussian | None:
    """Return the Laplace approximation, or None if the posterior has no smooth peak."""
    if (size := joint.count_unknowns()) > limits.MAX_DENSE_UNKNOWNS:
        raise InputError(
            f"{method!r} would need the covariance of {size:,} unknowns, and the limit is "
            f"{limits.MAX_DENSE_UNKNOWNS:,}. Use 'mean-field' or 'adf', or fewer patches."
        )
    mode, is_found = gaussians.find_mode(joint)
    gaussian = gaussians.laplace(joint, mode) if is_found else None
    return gaussian if gaussian and np.isfinite(gaussian.scale).all() else None


def _judge_weights(fit: _FittedGuide, key: Array) -> tuple[float, float]:
    """Return Pareto's k and the effective sample size of the guide's importance weights."""
    # The ELBO of a single draw is the logarithm of its importance weight.
    losses = jax.vmap(lambda key: Trace_ELBO().loss(key, fit.params, fit.model, fit.guide))
    keys = jax.random.split(key, N_IMPORTANCE_DRAWS).reshape(-1, _IMPORTANCE_CHUNK)
    weights = softmax(-np.concatenate([losses(chunk) for chunk in keys]))
    ess = float(1 / np.sum(weights**2))
    if np.quantile(weights, 0.9) == 0:  # Even the tail underflows, so no shape can be fitted to it.
        return np.inf, ess
    with np.errstate(all="ignore"):
        return float(array_stats.pareto_khat(weights[None], r_eff=1, tail="right")), ess
