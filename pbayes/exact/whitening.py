"""Coordinates in which a posterior is nearly a standard normal, so that NUTS takes long steps.

The patches of a fit form a table of conditions by classes. With X the rows' covers, and θ in units
of its prior's scale, the Laplace approximation has the precision

    I + Σₙ xₙ xₙᵀ ⊗ wₙ (diag pₙ − pₙ pₙᵀ).

Whole, that would cost the square of the number of patches at every step. So only its diagonal is
kept, in the basis U ⊗ V of the sum's eigenvectors over conditions and over classes. Then a step
costs about what the likelihood does. With two classes, nothing is lost.

That is the eigenvalue-corrected Kronecker factorisation of George et al. (2018), "Fast approximate
natural gradient descent in a Kronecker-factored eigenbasis". It serves as a mass matrix: it affects
how fast chains mix, and not what they converge to.
"""

from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes._jax import pytree
from pbayes.exact.joint_arrays import JointModel

#: Beyond this many directions over the conditions, the prior alone gives the scale.
_MOST_DIRECTIONS = 512


@pytree
class Rescaling:
    """Each unknown in units of its own standard deviation."""

    centre: Any
    scale: Any

    def to_unknowns(self, white: Any) -> Any:
        """Return the unknowns at a point of the sampler's coordinates."""
        return self.centre + self.scale * white

    def to_white(self, unknowns: Any) -> Any:
        """Return the sampler's coordinates of some unknowns."""
        return (unknowns - self.centre) / self.scale


@pytree
class Whitening:
    """The map that this module describes, for NumPy or JAX arrays.

    Attributes
    ----------
    units
        The centre, and the prior's scale.
    patch, place
        The patch at each place of the table of classes by conditions, and each patch's place in
        the flattened table.
    over_classes, over_conditions
        V and U.
    deviation
        The posterior's standard deviation along each direction of their product.
    """

    units: Rescaling
    patch: Any
    place: Any
    over_classes: Any
    over_conditions: Any
    deviation: Any

    def to_unknowns(self, white: Any) -> Any:
        """Return the unknowns at a point of the sampler's coordinates."""
        table = self.over_classes @ self._stretched(white, self.deviation)
        return self.units.to_unknowns(table.ravel()[self.place])

    def to_white(self, unknowns: Any) -> Any:
        """Return the sampler's coordinates of some unknowns."""
        table = self.over_classes.T @ self.units.to_white(unknowns)[self.patch]
        return self._stretched(table, 1 / self.deviation).ravel()

    def _stretched(self, values: Any, factor: Any) -> Any:
        table = values.reshape(self.patch.shape)
        return table + ((table @ self.over_conditions) * (factor - 1)) @ self.over_conditions.T


def whitening(joint: JointModel, prior_scale: Floats, theta: Floats) -> Whitening:
    """Return the coordinates for the mean curvature at draws of θ, given as draws by patches."""
    targets = np.unique(joint.target)
    patch = np.argsort(joint.target, kind="stable").reshape(len(targets), -1)
    covers = joint.covers[:, joint.condition[patch[0]]] * prior_scale[patch].mean(axis=0)
    proba = joint.proba(theta, joint.covers, joint.start)[..., targets]

    weighted = (joint.weight[:, None] * proba).reshape(-1, len(targets))
    by_class = np.diag(weighted.sum(axis=0)) - weighted.T @ proba.reshape(weighted.shape)
    over_classes = np.linalg.eigh(by_class).eigenvectors
    variance = proba @ over_classes**2 - (proba @ over_classes) ** 2
    curvature = joint.weight[:, None] * np.maximum(variance.mean(axis=0), 0)  # rows by classes

    root = np.sqrt(curvature.sum(axis=1, keepdims=True)) * covers
    over_conditions = np.linalg.svd(root, full_matrices=False).Vh[:_MOST_DIRECTIONS].T
    precision = 1 + curvature.T @ (covers @ over_conditions) ** 2
    return Whitening(
        units=Rescaling(theta.mean(axis=0), prior_scale),
        patch=patch,
        place=np.argsort(patch.ravel()),
        over_classes=over_classes,
        over_conditions=over_conditions,
        deviation=precision**-0.5,
    )
