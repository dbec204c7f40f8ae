"""The paper's whole fit, written plainly: for each group and class, integrate and add a patch.

`_fast.groups.add_groups` is tested against this, and takes its derivatives from it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.model.patches import INTERVAL_MASS
from pbayes.patches.design import Stage
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.likelihood import Rows
from pbayes.patches.priors import Prior, of_patches
from pbayes.patches.quadrature import Resolution, integrate

Scores = Float[Array, "classes rows"]

_RESOLUTION = Resolution(depth=12.0, nodes=64, spacing=None)


def add_stage(
    scores: Scores,
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    stage: Stage,
    prior: Prior,
    estimate: PointEstimate,
) -> tuple[Scores, Float[Array, "groups targets cells"]]:
    """The scores after a stage's patches, and their θ."""
    n_groups, n_targets, n_cells = stage.patch.shape

    @jax.checkpoint  # A gradient integrates again, in place of keeping every row at every node.
    def add_patches(scores: Scores, place: Array) -> tuple[Scores, Array]:
        group, target = place
        cell = jnp.asarray(stage.cell)[group].astype(jnp.int32)
        is_covered, cell = cell >= 0, jnp.maximum(cell, 0)
        is_other = (jnp.arange(len(scores)) != target)[:, None]
        logit = scores[target] - jax.nn.logsumexp(scores, axis=0, where=is_other)
        is_class = (labels == target).astype(scores.dtype)
        rows = Rows(logit, is_class, weight * is_covered, cell, n_cells)

        its_prior = of_patches(of_patches(prior, group), target)
        posterior, _ = integrate(rows, its_prior, _RESOLUTION, INTERVAL_MASS)
        theta = jnp.where(rows.hits + rows.misses > 0, jax.vmap(estimate)(posterior), 0)
        return scores.at[target].add(is_covered * theta[cell]), theta

    places = jnp.indices((n_groups, n_targets)).reshape(2, -1).T
    scores, theta = jax.lax.scan(add_patches, scores, places)
    return scores, theta.reshape(stage.patch.shape)
