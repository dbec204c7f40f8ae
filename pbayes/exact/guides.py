"""A user's NumPyro guide: check it against the model, fit it and draw from it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro import handlers
from numpyro.infer import Predictive

from pbayes.errors import InputError, listed
from pbayes.exact.gaussians import N_PARTICLES, decaying_adam, maximise_elbo
from pbayes.exact.posterior import Joint, latent_sites


def check_guide(guide: Callable[[], Any], joint: Joint) -> None:
    """Refuse a guide unless it samples exactly the model's latent sites, in their shapes."""

    def values(function: Callable[[], Any]) -> dict[str, Array]:
        sites = latent_sites(handlers.trace(handlers.seed(function, 0)).get_trace())
        return {
            name: site["value"]
            for name, site in sites.items()
            if not site["infer"].get("is_auxiliary")
        }

    wanted = {
        name: site.shape for name, site in jax.eval_shape(lambda: values(joint.model)).items()
    }
    needs = " and ".join(f"{name!r} of shape {shape}" for name, shape in wanted.items())
    advice = f"A guide for average.model takes no arguments, and samples {needs}."
    try:
        found = {name: np.shape(value) for name, value in values(guide).items()}
    except Exception as error:  # the guide is the user's code, and may raise anything
        raise InputError(f"The guide failed with {error!r}. {advice}") from error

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
    joint: Joint, guide: Callable[[], Any], key: Array, n_steps: int, optimizer: Any, n_draws: int
) -> tuple[dict[str, Array], Array, Array]:
    """The fitted parameters, minus the ELBO at each step, and draws of θ."""
    optimizer = optimizer or decaying_adam(n_steps)

    @jax.jit
    def fit(joint: Joint, key: Array) -> tuple[dict[str, Array], Array, Array]:
        fit_key, draw_key = jax.random.split(key)
        params, losses = maximise_elbo(joint.model, guide, optimizer, n_steps, N_PARTICLES, fit_key)
        draw = Predictive(
            joint.model, guide=guide, params=params, num_samples=n_draws, return_sites=["theta"]
        )
        return params, losses, draw(draw_key)["theta"].astype(jnp.float32)

    return fit(joint, key)
