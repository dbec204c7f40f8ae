"""The joint posterior of a fixed list of patches, as a NumPyro model."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array

from pbayes.errors import check_integer
from pbayes.exact.sites import observe, sample_thetas


def joint_model(
    covers: Any,
    condition: Any,
    target: Any,
    labels: Any = None,
    n_classes: int | None = None,
    weight: Any = None,
    prior: Any = (1, 1),
    start: Any = None,
) -> None:
    """Equation 4 with every patch unknown at once, and sites ``alpha``, ``theta`` and ``y``.

    Unlike the sequential fit, it does not depend on the order of the patches, and each patch's
    posterior allows for the uncertainty of the others.

    Parameters
    ----------
    covers
        Rows by conditions: whether the row meets the condition.
    condition, target
        For each patch, its column of ``covers`` and its class, as in ``PatchModel.patches``.
    labels, n_classes, weight
        Each row's class as a number from 0, how many classes there are, and how often rows count.
        With ``labels=None`` the model simulates ``y``.
    prior
        As for `pbayes.patches.posterior`; its parameters may have one value for each patch. A
        hierarchical prior is a function of the number of patches, which samples sites of its own
        and returns either such a prior or θ itself.
    start
        Rows-by-classes scores to start from, such as another classifier's log probabilities.
    """
    n_classes = check_integer("n_classes", n_classes, 2)
    theta = sample_thetas(prior, len(condition))
    scores = patch_scores(theta, covers, condition, target, n_classes)
    observe(dist.Categorical(logits=scores if start is None else start + scores), labels, weight)


def patch_scores(theta: Array, covers: Any, condition: Any, target: Any, n_classes: int) -> Array:
    """Return the sum of θ over the patches that fire, as rows by classes."""
    effects = jnp.zeros((jnp.shape(covers)[1], n_classes), theta.dtype)
    effects = effects.at[jnp.asarray(condition), jnp.asarray(target)].add(theta)
    # By default a GPU multiplies float32 as TF32, which keeps three digits of each θ.
    return jnp.matmul(jnp.asarray(covers, theta.dtype), effects, precision="highest")
