"""The joint model with its arrays bound, in the form that samplers and optimisers work on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import constrain_fn, potential_energy

from pbayes._arrays import Floats, bucket, padded
from pbayes._jax import pytree, static
from pbayes.errors import InputError
from pbayes.exact.joint import joint_model
from pbayes.outcomes.classes import softmax

Vector = Float[Array, " unknowns"]


@pytree
class JointModel:
    """The arguments of `joint_model`, which can pass through ``jit``.

    Samplers and optimisers see the model's latent sites as one vector of unbounded unknowns.
    """

    covers: Any
    condition: Any
    target: Any
    labels: Any
    weight: Any
    start: Any
    prior: Any
    n_classes: int = static()

    @property
    def model(self) -> Callable[..., None]:
        """`joint_model` with these arguments bound. Call it with ``y=None`` to simulate."""
        return partial(self._given, y=self.labels)

    def _given(self, y: Any) -> None:
        joint_model(**vars(as_views(replace(self, labels=y))))

    def latent_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """Return the shape of each latent site, once it has been carried over to the real line."""

        def unbounded() -> dict[str, Array]:
            sites = latent_sites(self.model)
            for name, site in sites.items():
                if site["fn"].support.is_discrete:
                    raise InputError(
                        f"The prior's site {name!r} is discrete, and has no gradient. Sum it out, "
                        "as numpyro.distributions.Mixture does for a spike and a slab."
                    )
            return {
                name: biject_to(site["fn"].support).inv(site["value"])
                for name, site in sites.items()
            }

        return jax.eval_shape(unbounded)

    def count_unknowns(self) -> int:
        """Return the length of the vector of unknowns."""
        return sum(site.size for site in self.latent_shapes().values())

    def potential(self, unknowns: Vector) -> Array:
        """Return minus the log of the posterior density, up to a constant."""
        return potential_energy(self.model, (), {}, self._by_site(unknowns))

    def sites(self, unknowns: Vector) -> dict[str, Array]:
        """Return the value of ``theta``, and of a hierarchical prior's own sites."""
        found = constrain_fn(self.model, (), {}, self._by_site(unknowns), return_deterministic=True)
        return {name: value for name, value in found.items() if name != "alpha"}

    def _by_site(self, unknowns: Vector) -> dict[str, Array]:
        zeros = {name: jnp.zeros(site.shape) for name, site in self.latent_shapes().items()}
        return ravel_pytree(zeros)[1](unknowns)

    def merged(self) -> "JointModel":
        """Return the same model on distinct rows, padded so that similar tables compile once."""
        keys = np.column_stack([np.packbits(self.covers, axis=1), self.labels, self.start])
        _, rows, position = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        size = bucket(len(rows), smallest=64, steps=4, shortest_step=64)
        return replace(
            self,
            covers=padded(self.covers[rows], size, dtype=np.float64),
            labels=padded(self.labels[rows], size, dtype=np.intp),
            weight=padded(np.bincount(position.ravel(), self.weight), size),
            start=padded(self.start[rows], size),
        )

    def scores(self, theta: Any, covers: Any) -> Floats:
        """Return the sums of θ, in NumPy, as the leading axes of θ by rows by classes."""
        by_draw = theta.reshape(-1, theta.shape[-1])
        scores = np.zeros((self.n_classes, len(by_draw), len(covers)))
        for target in np.unique(self.target):
            own = self.target == target
            scores[target] = by_draw[:, own] @ covers[:, self.condition[own]].T.astype(np.float64)
        return np.moveaxis(scores, 0, -1).reshape(*theta.shape[:-1], len(covers), self.n_classes)

    def proba(self, theta: Any, covers: Any, start: Floats) -> Floats:
        """Return equation 4, with the axes of `scores`."""
        return softmax(start + self.scores(theta, covers))


def as_views(tree: Any) -> Any:
    """Return a pytree with a new view of each NumPy array, for use in either precision.

    JAX remembers an array's conversion by its identity. After a caller's program in float32, it
    would use that copy in float64 too, and fail.
    """
    return jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, tree)


def latent_sites(model: Callable[[], Any]) -> dict[str, Any]:
    """Run a NumPyro model or guide once, and return the sites that are drawn and not observed."""
    trace = handlers.trace(handlers.seed(model, 0)).get_trace()
    return {n: s for n, s in trace.items() if s["type"] == "sample" and not s["is_observed"]}
