"""Approximations to the joint posterior of a list of patches, to set beside its exact average."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer import psis_diagnostic
from numpyro.infer.autoguide import AutoGuide, AutoLaplaceApproximation

from pbayes._arrays import Floats
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_choice, check_integer, listed
from pbayes.exact import gaussians
from pbayes.exact.filtering import filter_patches
from pbayes.exact.gaussians import Gaussian
from pbayes.exact.guides import check_guide, fit_guide
from pbayes.exact.posterior import Joint, JointPosterior
from pbayes.exact.priors import PatchPriors, tabulate
from pbayes.exact.stopwatch import Stopwatch
from pbayes.tables import limits

METHODS = ("adf", "laplace", "mean-field", "full-rank")

_N_DRAWS = 4_000
_N_STEPS, _N_STEPS_FULL_RANK = 2_000, 300
_N_IMPORTANCE_DRAWS, _IMPORTANCE_CHUNK = 2_000, 100


@dataclass(frozen=True, eq=False, repr=False)
class Approximation:
    """An approximate posterior, from `Average.approximate`.

    Attributes
    ----------
    method
        Its name, or the name of the guide.
    classes
        The class labels, in the order of the columns of `predict_proba`.
    theta
        4,000 draws by patches, over which it averages its predictions.
    pareto_k
        The tail of the importance weights from it to the exact posterior. Below 0.7, they could
        correct it. This judges all of θ, and predictions can be good where it is not. It is NaN
        for a guide that is a single point.
    losses
        Minus the ELBO at each step, up to a constant. It is empty for "adf" and "laplace".
    seconds
        The wall time of the fit and the draws, without compilation.
    """

    method: str
    classes: NDArray[Any]
    theta: NDArray[np.float32]
    pareto_k: float
    losses: Floats
    seconds: float
    _posterior: JointPosterior

    def __repr__(self) -> str:
        return f"<Approximation: {self.method}, Pareto k {self.pareto_k:.2f}, {self.seconds:.2g} s>"

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """The mean over the draws of the probability of each class, for each row."""
        blocks = self._posterior.proba_by_draw(self.theta, X, base_proba)
        no_rows = np.empty((0, len(self.classes)))
        return np.concatenate([no_rows, *(block.mean(axis=0) for block in blocks)])


class _Fit(NamedTuple):
    """Draws of θ and the losses; and a model, a guide and its parameters, for Pareto's k."""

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
    """Fit an approximation, with the arguments of `Average.approximate` and without sampling."""
    _check_settings(method, n_steps, optimizer)
    if isinstance(method, type) and issubclass(method, AutoGuide):
        method = method(posterior.joint.model)
    name = method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)

    with jax.enable_x64(True):
        joint = jax.device_put(posterior.joint)
        fit_key, importance_key = jax.random.split(jax.random.key(as_seed(random_state)))
        if not isinstance(method, str):
            check_guide(method, joint)
        if isinstance(method, AutoLaplaceApproximation):  # which as a guide is only the mode
            method = "laplace"
        with Stopwatch() as watch:
            fit_method = _fit_gaussian if isinstance(method, str) else _fit_guide
            fit = fit_method(joint, method, fit_key, n_steps, optimizer)
            theta, losses = np.asarray(fit.theta), np.asarray(fit.losses)

        if not np.isfinite(theta).all() or (len(losses) and not np.isfinite(losses[-10:]).any()):
            raise InputError(
                f"The fit of {name} is not finite. A guide must draw only what the prior allows, "
                "and an optimizer may need a smaller rate."
            )
        pareto_k = _pareto_k(fit, importance_key) if np.ptp(theta, axis=0).any() else np.nan
    classes = posterior.sequential.classes
    return Approximation(name, classes, theta, pareto_k, losses, watch.seconds, posterior)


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


def _fit_guide(joint: Joint, guide: Any, key: Array, n_steps: int | None, optimizer: Any) -> _Fit:
    params, losses, theta = fit_guide(joint, guide, key, n_steps or _N_STEPS, optimizer, _N_DRAWS)
    return _Fit(theta, losses, joint.model, guide, params)


def _fit_gaussian(
    joint: Joint, method: str, key: Array, n_steps: int | None, optimizer: Any
) -> _Fit:
    fit_key, draw_key = jax.random.split(key)
    losses: Any = ()
    if method == "adf":
        gaussian = _filtered(joint)
    elif method == "mean-field":
        mode, is_found = gaussians.find_mode(joint)
        start = mode if is_found else jnp.zeros_like(mode)
        gaussian, losses = gaussians.mean_field(
            joint, start, fit_key, n_steps or _N_STEPS, optimizer
        )
    elif method == "full-rank":
        size = _dense_size(joint, method)
        first = _at_mode(joint) or Gaussian(jnp.zeros(size), 0.3 * jnp.eye(size))
        gaussian, losses = gaussians.full_rank(
            joint, first, fit_key, n_steps or _N_STEPS_FULL_RANK, optimizer
        )
    else:
        _dense_size(joint, method)
        if (found := _at_mode(joint)) is None:
            raise InputError(
                "There is no Laplace approximation: no smooth peak of the posterior was found, as "
                "happens under a prior with a corner or a funnel. Try 'mean-field'."
            )
        gaussian = found
    jax.block_until_ready(gaussian)  # for the stopwatch
    theta = gaussians.draw_theta(joint, gaussian, draw_key, _N_DRAWS)
    return _Fit(theta, losses, partial(gaussian.model, joint), gaussian.guide, {})


def _filtered(joint: Joint) -> Gaussian:
    if isinstance(joint.prior, PatchPriors):
        tables = [tabulate(prior) for prior in joint.prior.priors]
        if all(table.is_log_concave for table in tables):
            spread = joint.prior.choose([table.spread for table in tables])
            mean, variance = filter_patches(joint, spread)
            return Gaussian(mean, jnp.sqrt(variance))
    raise InputError(
        "'adf' needs a log-concave prior for each patch, such as a Beta or a normal one, and not "
        "a mixture, a heavy tail or a hierarchy. Try 'mean-field'."
    )


def _at_mode(joint: Joint) -> Gaussian | None:
    mode, is_found = gaussians.find_mode(joint)
    if not is_found:
        return None
    gaussian = gaussians.laplace(joint, mode)
    return gaussian if np.isfinite(gaussian.scale).all() else None


def _dense_size(joint: Joint, method: str) -> int:
    size = joint.count_unknowns()
    if size > limits.MAX_DENSE_UNKNOWNS:
        raise InputError(
            f"{method!r} would need the covariance of {size:,} unknowns, and the limit is "
            f"{limits.MAX_DENSE_UNKNOWNS:,}. Use 'mean-field' or 'adf', or fewer patches."
        )
    return size


def _pareto_k(fit: _Fit, key: Array) -> float:
    return psis_diagnostic(
        key,
        fit.params,
        fit.model,
        fit.guide,
        num_particles=_N_IMPORTANCE_DRAWS,
        chunk_size=_IMPORTANCE_CHUNK,
    )
