"""A user's NumPyro guide: check it against the model, fit it and draw from it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.infer import Predictive

from pbayes.errors import InputError, listed
from pbayes.exact.gaussians import N_PARTICLES, decaying_adam, maximise_elbo
from pbayes.exact.joint_arrays import JointModel, latent_sites


def check_guide(guide: Callable[[], Any], joint: JointModel) -> None:
    """Refuse a guide unless it samples exactly the model's latent sites, and is reparameterised."""
    shapes = jax.eval_shape(lambda: {n: s["value"] for n, s in latent_sites(joint.model).items()})
    wanted = {name: value.shape for name, value in shapes.items()}
    needs = " and ".join(f"{name!r} of shape {shape}" for name, shape in wanted.items())
    advice = (
        f"A guide for average.model takes no arguments, and samples {needs}. Any other method is "
        "a function of two arguments, the posterior and a seed."
    )
    try:
        sites = latent_sites(guide)
    except Exception as error:  # the guide is the user's code, and may raise anything
        raise InputError(f"The guide failed with {error!r}. {advice}") from error

    # The ELBO's gradient is taken through the draws, so it would be wrong without an error.
    if opaque := [name for name, site in sites.items() if not site["fn"].has_rsample]:
        raise InputError(
            f"The guide is not reparameterised: no gradient passes through its draws of "
            f"{listed(opaque)}, as with a mixture or a discrete site. Use distributions with "
            "has_rsample, or fit it with NumPyro's TraceGraph_ELBO and pass its probabilities to "
            "compare."
        )
    found = {
        n: np.shape(s["value"]) for n, s in sites.items() if not s["infer"].get("is_auxiliary")
    }
    faults = []
    if lacking := [name for name in wanted if name not in found]:
        faults.append(f"it lacks {listed(lacking)}")
    if extra := [name for name in found if name not in wanted]:
        faults.append(f"it samples {listed(extra)}, which the model does not")
    faults += [
        f"its {name!r} has shape {shape}"
        for name, shape in found.items()
        if wanted.get(name, shape) != shape
    ]
    if faults:
        raise InputError(f"The guide does not fit the model: {'; '.join(faults)}. {advice}")


def fit_guide(
    joint: JointModel,
    guide: Callable[[], Any],
    key: Array,
    n_steps: int,
    optimizer: Any,
    n_draws: int,
) -> tuple[dict[str, Array], Array, Array]:
    """Return the fitted parameters, minus the ELBO at each step, and draws of θ."""
    optimizer = optimizer or decaying_adam(n_steps)

    @jax.jit
    def fit(joint: JointModel, key: Array) -> tuple[dict[str, Array], Array, Array]:
        fit_key, draw_key = jax.random.split(key)
        params, losses = maximise_elbo(joint.model, guide, optimizer, n_steps, N_PARTICLES, fit_key)
        draw = Predictive(
            joint.model, guide=guide, params=params, num_samples=n_draws, return_sites=["theta"]
        )
        return params, losses, draw(draw_key)["theta"].astype(jnp.float32)

    return fit(joint, key)
