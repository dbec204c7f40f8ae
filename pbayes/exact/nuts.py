"""NUTS on the joint posterior of a list of patches, in rounds that share one compilation."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array
from numpyro.infer import NUTS

from pbayes._arrays import Floats
from pbayes._convergence import Round, watched_rows
from pbayes.errors import InputError
from pbayes.exact.posterior import Joint, JointPosterior
from pbayes.exact.priors import PatchPriors, tabulate, through_quantiles
from pbayes.exact.whitening import Rescaling, Whitening, whitening

N_CHAINS = 4
DRAWS_PER_ROUND = 100

_DEEPEST_TREE = 8  # at most 255 gradients for a draw, so that a budget of draws limits the time
_CURVATURE_EVERY = 25  # draws

Coordinates = Rescaling | Whitening


class _Plan(NamedTuple):
    """How to sample one posterior.

    Attributes
    ----------
    joint
        The model, perhaps with its prior restated.
    coordinates
        Those to start in.
    improve
        Better coordinates, from a round's unknowns as chains by draws by unknowns.
    n_warmup_rounds, acceptance
        For how long to tune the step size, and for what rate of acceptance.
    """

    joint: Joint
    coordinates: Coordinates
    improve: Callable[[Floats], Coordinates]
    n_warmup_rounds: int
    acceptance: float


class _Trace(NamedTuple):
    """A round of every chain, and the step size with which each ended."""

    unknowns: Any
    sites: dict[str, Any]
    statistics: dict[str, Any]
    step_size: Any


def nuts_rounds(posterior: JointPosterior, seed: int) -> Iterator[Round]:
    """Warm up, and then yield round after round of (sites, statistics). It needs float64."""
    joint, coordinates, improve, n_warmup_rounds, acceptance = _plan(posterior)
    on_device = jax.device_put(joint)
    keys = (jax.random.fold_in(jax.random.key(seed), i) for i in itertools.count())
    white = np.random.default_rng(seed).uniform(-2, 2, (N_CHAINS, len(_centre(coordinates))))
    ends, step_size = [coordinates.to_unknowns(start) for start in white], 0.1
    rows = watched_rows(int(np.count_nonzero(joint.weight)))

    for number, key in enumerate(keys):
        is_warmup = number < n_warmup_rounds
        white = np.stack([coordinates.to_white(end) for end in ends])
        trace = jax.device_get(
            _run_round(on_device, coordinates, white, key, step_size, acceptance, is_warmup)
        )
        if not np.isfinite(trace.statistics["energy"]).all():
            raise InputError("The posterior's density is not finite. Check the prior and weights.")
        ends = trace.unknowns[:, -1]
        if is_warmup:
            step_size = float(np.median(trace.step_size))
            if number + 1 < n_warmup_rounds:
                coordinates = improve(trace.unknowns[:, DRAWS_PER_ROUND // 4 :])
            continue
        proba = joint.proba(trace.sites["theta"], joint.covers[rows], joint.start[rows])
        yield Round(
            draws=(trace.sites, trace.statistics),
            watched=proba[:, :, np.arange(len(rows)), joint.labels[rows]],
            divergences=int(trace.statistics["diverging"].sum()),
        )


def _centre(coordinates: Coordinates) -> Floats:
    return (coordinates.units if isinstance(coordinates, Whitening) else coordinates).centre


def _plan(posterior: JointPosterior) -> _Plan:
    """A log-concave posterior is whitened. Any other is only rescaled, and takes smaller steps."""
    joint = posterior.joint
    if isinstance(joint.prior, PatchPriors):
        tables = [tabulate(prior) for prior in joint.prior.priors]
        if all(table.is_log_concave for table in tables):
            spread = np.asarray(joint.prior.choose([table.spread for table in tables]))
            first = whitening(joint, spread, posterior.sequential.patches.theta[None])
            return _Plan(joint, first, partial(_whitened, joint, spread), 2, 0.8)
        joint = replace(joint, prior=Partial(through_quantiles, joint.prior, tables))
    size = joint.count_unknowns()
    return _Plan(joint, Rescaling(np.zeros(size), np.ones(size)), _rescaled, 5, 0.95)


def _whitened(joint: Joint, spread: Floats, theta: Floats) -> Whitening:
    return whitening(joint, spread, np.concatenate(theta[:, ::_CURVATURE_EVERY]))


def _rescaled(unknowns: Floats) -> Rescaling:
    return Rescaling(unknowns.mean(axis=(0, 1)), unknowns.std(axis=(0, 1)) + 1e-6)


@jax.jit
def _run_round(
    joint: Joint,
    coordinates: Coordinates,
    starts: Array,
    key: Array,
    step_size: Array,
    acceptance: Array,
    is_warmup: Array,
) -> _Trace:
    kernel = NUTS(
        potential_fn=jax.jit(lambda white: joint.potential(coordinates.to_unknowns(white))),
        step_size=step_size,
        adapt_mass_matrix=False,
        target_accept_prob=acceptance,
        max_tree_depth=_DEEPEST_TREE,
    )

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        statistics = {"diverging": state.diverging, "energy": state.energy}
        return state, (state.z, statistics | {"n_steps": state.num_steps})

    def chain(start: Array, key: Array) -> _Trace:
        state = kernel.init(key, DRAWS_PER_ROUND, start, (), {})
        # NumPyro tunes the step size for as long as its count of steps is inside the warm-up.
        state = state._replace(i=jnp.where(is_warmup, 0, DRAWS_PER_ROUND))
        state, (white, statistics) = jax.lax.scan(step, state, length=DRAWS_PER_ROUND)
        unknowns = jax.vmap(coordinates.to_unknowns)(white)
        sites = jax.tree.map(jnp.float32, jax.vmap(joint.sites)(unknowns))  # half the memory
        return _Trace(unknowns, sites, statistics, state.adapt_state.step_size)

    return jax.vmap(chain)(starts, jax.random.split(key, N_CHAINS))
