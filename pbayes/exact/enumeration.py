"""The posterior over lists on a tiny problem, by a sum over every list and with no Markov chain."""

import itertools
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro import handlers

from pbayes._arrays import Floats
from pbayes._jax import computing
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.bayesian import BayesianPatchClassifier
from pbayes.exact.lists import posterior_of, sample_lists
from pbayes.sampler.model import N_PLACES, ListPosterior, scores
from pbayes.sampler.moves.likelihood import IMPOSSIBLE

_MOST_TERMS = 12
#: The most lists times rows.
_MOST_CELLS = 50_000
_N_BATCHES = 32


@dataclass(frozen=True, eq=False)
class Enumeration:
    """The result of `enumerate_lists`.

    Attributes
    ----------
    proba
        The posterior average on each row of positive weight, with a column for each of `classes`.
    covers
        The sets of rows that a rule can cover, as sets by rows. The first is the empty one, which
        a rule that is not in use covers too.
    cover_probability
        The posterior probability that any given rule of a list covers each set: lists by sets.
    scale
        The posterior mean of the rules' scale.
    error
        The largest standard error in `proba` and `cover_probability`.
    """

    classes: NDArray[Any]
    proba: Floats
    covers: NDArray[np.bool_]
    cover_probability: Floats
    scale: float
    error: float


def enumerate_lists(
    estimator: BayesianPatchClassifier,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    base_proba: Any = None,
    *,
    n_points: int = 2**18,
    random_state: Any = 0,
) -> Enumeration:
    """Return the posterior of `list_model` on a tiny problem, against which to test a sampler.

    Every list of rules is summed over. The real numbers in the model have no closed form, and are
    integrated over ``n_points`` independent draws from their prior, with an error that is stated.
    So keep to a few rows, two or three columns of few levels, and ``n_patches`` of 1 or 2.
    """
    if not isinstance(estimator, BayesianPatchClassifier):
        raise InputError(f"Expected a BayesianPatchClassifier, not {type(estimator).__name__}.")
    n_points = check_integer("n_points", n_points, _N_BATCHES)
    data, posterior = posterior_of(estimator, X, y, sample_weight, base_proba)
    return Enumeration(
        data.classes, *sum_over_lists(posterior, data.labels, n_points, random_state)
    )


def sum_over_lists(
    posterior: ListPosterior, y: Any, n_points: int, random_state: Any
) -> tuple[Floats, NDArray[np.bool_], Floats, float, float]:
    """Return each row's expected outcome, of any kind, and the later fields of `Enumeration`."""
    covers, cover_of_terms = _covers(posterior)
    shape = (len(posterior.start), posterior.n_rules)
    if posterior.n_pairs or len(covers) ** int(np.prod(shape)) * len(y) > _MOST_CELLS:
        raise InputError(
            f"{np.prod(shape)} rules that can each cover {len(covers)} sets of {len(y)} "
            "rows make too many lists to sum over. Set n_patches to 1 or 2, or use fewer columns."
        )
    lists = np.reshape(
        list(itertools.product(range(len(covers)), repeat=shape[0] * shape[1])), (-1, *shape)
    )

    at_point = partial(_at_point, posterior, y, covers, cover_of_terms, lists)

    @jax.jit
    def batch(key: Array) -> tuple[Array, list[Array]]:
        keys = jax.random.split(key, n_points // _N_BATCHES)
        log_mass, means = jax.lax.map(at_point, keys, batch_size=256)
        share = jax.nn.softmax(log_mass)
        return jax.nn.logsumexp(log_mass), [jnp.tensordot(share, mean, 1) for mean in means]

    with computing(float64=True):
        keys = jax.random.split(jax.random.key(as_seed(random_state)), _N_BATCHES)
        log_mass, by_batch = jax.tree.map(lambda *parts: np.stack(parts), *map(batch, keys))
    share = np.exp(log_mass - np.logaddexp.reduce(log_mass))
    expected, cover_probability, scale = (np.tensordot(share, each, 1) for each in by_batch)
    error = max(
        np.sqrt(np.tensordot(share**2, (each - mean) ** 2, 1)).max()
        for each, mean in zip(by_batch, (expected, cover_probability), strict=False)
    )
    return expected, covers, cover_probability, float(scale), float(error)


def _covers(posterior: ListPosterior) -> tuple[NDArray[np.bool_], NDArray[np.integer]]:
    """Return the distinct sets of rows that rules cover, and that of each choice of terms.

    The latter has a row for a rule that lowers a monotone prediction, is free, or raises it.
    """
    meets = posterior.design.meets()
    if len(meets) > _MOST_TERMS:
        raise InputError(
            f"The table has {len(meets)} values and thresholds, and lists can be enumerated for "
            f"{_MOST_TERMS}. Use fewer columns, levels or bins."
        )
    drawn: Any = np.array([list(itertools.product(range(len(meets)), repeat=N_PLACES))] * 3)
    pushes: Any = np.array([[-1], [0], [1]])
    acting = posterior.design.constraints.acting(drawn, pushes)
    by_terms = meets[acting.reshape(-1, N_PLACES)].all(axis=1)
    nothing = np.zeros_like(meets[:1])
    covers, position = np.unique(np.vstack([nothing, by_terms]), axis=0, return_inverse=True)
    return covers, position.ravel()[1:].reshape(3, -1)


def _at_point(
    posterior: ListPosterior,
    y: Any,
    covers: Any,
    cover_of_terms: Any,
    lists: Any,
    key: Array,
) -> tuple[Array, list[Array]]:
    """Return the log evidence and posterior means over the lists, for one draw of the numbers."""
    with handlers.trace() as sites, handlers.seed(rng_seed=key):
        drawn = sample_lists(posterior)
    of_term, in_use = sites["term_probability"]["value"], sites["in_use"]["value"]
    of_terms = reduce(jnp.outer, [of_term] * N_PLACES).ravel()
    constraints = posterior.design.constraints

    def of_covers(cover: Any) -> Array:
        return jnp.zeros(len(covers)).at[cover].add(in_use * of_terms).at[0].add(1 - in_use)

    if constraints.facing is None:
        log_prior = jnp.log(of_covers(cover_of_terms[1]))[lists]
    else:
        by_push = jnp.log(jax.vmap(of_covers)(cover_of_terms))
        log_prior = by_push[constraints.pushes(drawn.theta) + 1, lists]

    without_rules = drawn._replace(is_on=jnp.zeros_like(drawn.is_on))
    total = scores(posterior.design, without_rules) + posterior.start
    total = total[:, None] + jnp.einsum("sr,lsrn->sln", drawn.theta, covers[lists] * 1.0)
    with handlers.trace() as recorded:
        distribution = posterior.distribution(total, drawn.parameters)
    (expected,) = (site["value"] for site in recorded.values())
    by_row = distribution.log_prob(y)
    log_likelihood = jnp.where(jnp.isfinite(by_row), by_row, IMPOSSIBLE) @ posterior.weight
    log_mass = log_prior.sum(axis=(1, 2)) + log_likelihood

    mass = jax.nn.softmax(log_mass)
    expected = jnp.tensordot(mass, expected, 1)
    by_cover = jnp.tensordot(mass, np.eye(len(covers))[lists].mean(axis=2), 1)
    return jax.nn.logsumexp(log_mass), [expected, by_cover, sites["scale"]["value"]]
