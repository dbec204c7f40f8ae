"""The fit on the reference quadrature, which can be differentiated in reverse.

`_fast.groups.add_groups` takes its derivatives from this.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.model.patches import INTERVAL_MASS
from pbayes.patches._fast.groups import Groups, Scores
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.likelihood import Rows
from pbayes.patches.priors import Prior, of_patches
from pbayes.patches.quadrature import Resolution, integrate

_RESOLUTION = Resolution(depth=12.0, nodes=64, spacing=None)


def thetas(
    scores: Scores,
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    groups: Groups,
    priors: tuple[Prior, Prior],
    estimate: PointEstimate,
) -> Float[Array, "groups targets cells"]:
    """Add every group's patches, class by class, and return their θ."""
    shape = groups.shape_of_patches(len(scores))

    @jax.checkpoint  # A gradient integrates again, in place of keeping every row at every node.
    def add_patches(scores: Scores, place: Array) -> tuple[Scores, Array]:
        group, target = place
        cell = groups.cell(group).astype(jnp.int32)
        is_covered, cell = cell >= 0, jnp.maximum(cell, 0)
        is_other = (jnp.arange(len(scores)) != target)[:, None]
        logit = scores[target] - jax.nn.logsumexp(scores, axis=0, where=is_other)
        is_class = (labels == target).astype(scores.dtype)
        rows = Rows(logit, is_class, weight * is_covered, cell, groups.n_cells)

        def solve(prior: Prior) -> Array:
            posterior, _ = integrate(rows, of_patches(prior, target), _RESOLUTION, INTERVAL_MASS)
            return jax.vmap(estimate)(posterior)

        theta = jnp.where(rows.hits + rows.misses > 0, groups.with_prior(solve, group, priors), 0)
        return scores.at[target].add(is_covered * theta[cell]), theta

    places = jnp.indices(shape[:2]).reshape(2, -1).T
    return jax.lax.scan(add_patches, scores, places)[1].reshape(shape)
