"""The joint posterior that a `PatchClassifier` stands for, ready to be sampled or approximated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import constrain_fn, potential_energy
from scipy.special import expit
from sklearn.base import clone

from pbayes._arrays import Floats, bucket, padded
from pbayes._jax import pytree, static
from pbayes.errors import InputError
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import next_batch
from pbayes.exact.draws import PosteriorDraws
from pbayes.exact.joint import joint_model
from pbayes.exact.priors import PatchPriors
from pbayes.exact.sites import is_hierarchical
from pbayes.model.conditions import terms
from pbayes.model.fitted import PatchModel
from pbayes.model.matching import Masks
from pbayes.outcomes.classes import softmax
from pbayes.patches.priors import as_prior
from pbayes.tables import limits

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
        joint_model(**vars(replace(self, labels=y)))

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

    def proba(self, theta: Any, covers: Any, start: Floats) -> Floats:
        """Return equation 4, in NumPy, as the leading axes of θ by rows by classes."""
        by_draw = theta.reshape(-1, theta.shape[-1])
        scores = np.zeros((self.n_classes, len(by_draw), len(covers)))
        for target in np.unique(self.target):
            own = self.target == target
            scores[target] = by_draw[:, own] @ covers[:, self.condition[own]].T.astype(np.float64)
        proba = softmax(np.moveaxis(scores, 0, -1) + start)
        return proba.reshape(*theta.shape[:-1], *start.shape)


def latent_sites(model: Callable[[], Any]) -> dict[str, Any]:
    """Run a NumPyro model or guide once, and return the sites that are drawn and not observed."""
    trace = handlers.trace(handlers.seed(model, 0)).get_trace()
    return {n: s for n, s in trace.items() if s["type"] == "sample" and not s["is_observed"]}


@dataclass(frozen=True, eq=False)
class JointPosterior:
    """A sequential fit's patches, with every θ unknown again.

    Attributes
    ----------
    sequential
        The fit, which names the patches and reads new rows.
    model
        `joint_model` on the training rows as they came.
    joint
        The same posterior on merged rows.
    """

    sequential: PatchModel
    model: Callable[..., None]
    joint: JointModel

    def given_by(self, sites: dict[str, Any]) -> PosteriorDraws:
        """Return this posterior as given by draws of its sites, as chains by draws by anything."""
        return PosteriorDraws(
            self.sequential.classes,
            _outcome=self.sequential.outcome,
            _draws=sites["theta"],
            _expected_given=self.proba_given,
            _variables=sites | {"alpha": expit(sites["theta"])},
        )

    def proba_given(self, theta: Any, X: Any, base_proba: Any) -> Iterator[Floats]:
        """Yield, for one block of rows after another, the leading axes of θ by rows by classes."""
        frame, start = self.sequential._inputs(X, base_proba)
        width = max(theta[..., 0].size * self.joint.n_classes, theta.shape[-1])
        for rows, mask in Masks(self.sequential.conditions).chunks(frame, width):
            yield self.joint.proba(theta, mask.T, start[rows])


def joint_posterior(
    estimator: PatchClassifier,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    base_proba: Any = None,
    prior: Any = None,
) -> JointPosterior:
    """Return the posterior of the patches that a clone fits, under its priors or ``prior``."""
    fitted = clone(estimator).fit(X, y, sample_weight=sample_weight, base_proba=base_proba)
    model, patches = fitted.model_, fitted.model_.patches
    data = next_batch(model, X, y, sample_weight, base_proba)
    _check_size(len(data.labels), model)

    if prior is None:
        prior = PatchPriors.of(fitted._priors)
    elif is_hierarchical(prior):
        prior = Partial(prior)
    else:
        prior = PatchPriors.of([as_prior(prior, len(patches))] * len(patches))
    joint = JointModel(
        covers=np.hstack([mask for _, mask in Masks(model.conditions).chunks(data.frame)]).T,
        condition=patches.condition,
        target=patches.target,
        labels=data.labels,
        weight=data.weight,
        start=data.scores(),
        prior=prior,
        n_classes=len(model.classes),
    )
    return JointPosterior(model, joint.model, joint.merged())


def _check_size(n_rows: int, model: PatchModel) -> None:
    has_pairs = any(len(terms(condition)) > 1 for condition in model.conditions)
    n_cells = n_rows * len(model.conditions)
    for size, what, limit, fewer in (
        (len(model.patches), "patches", limits.MAX_JOINT_PATCHES, "columns or levels"),
        (n_cells, "rows times conditions", limits.MAX_JOINT_CELLS, "rows or columns"),
    ):
        if size > limit:
            remedy = f"degree 1, or fewer {fewer}" if has_pairs else f"fewer {fewer}"
            raise InputError(
                f"The joint average would need {size:,} {what}, and the limit is {limit:,}. "
                f"Use {remedy}."
            )
