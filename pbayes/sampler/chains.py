"""Run several chains side by side, and keep some of their states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes.errors import InputError
from pbayes.sampler.likelihood import log_likelihood, probabilities
from pbayes.sampler.problem import Problem
from pbayes.sampler.state import State, neutral_state
from pbayes.sampler.sweep import sweep

#: Chains times rows times patches and classes: a sweep holds a few float32 arrays of this size.
MAX_STATE = 500_000_000
#: The most sweeps of warm-up between two reports of progress.
_WARMUP_CHUNK = 5
#: The rows start with this total weight, and reach their own after this share of the warm-up.
_FIRST_WEIGHT, _ANNEALED_SHARE = 200, 0.7


@dataclass(frozen=True, eq=False)
class Run:
    """Draws from the posterior. Each array's first two axes are the chain and the draw.

    Attributes
    ----------
    terms
        The terms of each conjunction, with 0 for none, by list, patch and place.
    theta, support
        Each patch's effect, and the weight of the rows that it covers, by list and patch.
    intercept
        What each list adds to the score of every row.
    scale
        The standard deviation of θ in the prior.
    log_likelihood
        The log likelihood of the training rows.
    disagreement
        How far a chain's mean prediction is from that of all chains: the total variation distance,
        averaged over the training rows, for the chain that is farthest.
    """

    terms: NDArray[np.integer]
    theta: NDArray[np.floating]
    support: NDArray[np.floating]
    intercept: NDArray[np.floating]
    scale: NDArray[np.floating]
    log_likelihood: NDArray[np.floating]
    disagreement: float


def sample(
    problem: Problem,
    seed: int,
    *,
    n_patches: int,
    n_chains: int,
    n_warmup: int,
    n_sweeps: int,
    n_draws: int,
    progress: Callable[[int], object] = lambda n_sweeps: None,
) -> Run:
    """Sample the posterior over classifiers with ``n_patches`` patches in each list.

    Parameters
    ----------
    problem
        The rows and the terms.
    seed
        Fixes the result, for a given device and version of JAX.
    n_patches, n_chains
        These and the problem's shapes decide whether a compilation can be reused.
    n_warmup
        The sweeps that tune each chain, and are thrown away.
    n_sweeps, n_draws
        Each chain then runs this many sweeps, and keeps this many of them (no more than there
        are), evenly spread.
    progress
        Called every few sweeps with the number done since the last call.
    """
    _check_size(problem, n_patches, n_chains)
    keep = {n_warmup + (draw + 1) * n_sweeps // n_draws for draw in range(n_draws)}
    stops = sorted({*range(0, n_warmup, _WARMUP_CHUNK), n_warmup, *keep})
    # A caller's float64 scope would promote the constants, and with them the state.
    with jax.enable_x64(False):
        states = jax.tree.map(
            lambda leaf: np.repeat(np.expand_dims(leaf, 0), n_chains, axis=0),
            neutral_state(problem, n_patches),
        )
        key, kept, total = jax.random.key(seed), [], np.zeros(())
        for first, end in pairwise(stops):
            states, fit, proba = _advance(problem, states, key, first, end, n_warmup)
            fit.block_until_ready()
            if end in keep:
                kept.append(jax.device_get(_draw(states, fit)))
                total = total + np.asarray(proba)
            progress(end - first)
    return Run(
        **jax.tree.map(lambda *draws: np.stack(draws, axis=1), *kept),
        disagreement=_disagreement(total / n_draws, np.asarray(problem.weight)),
    )


def _check_size(problem: Problem, n_patches: int, n_chains: int) -> None:
    n_lists, n_rows = len(problem.is_class), np.count_nonzero(np.asarray(problem.weight))
    if n_chains * n_rows * (n_patches + n_lists) > MAX_STATE:
        raise InputError(
            f"{n_chains} chains of {n_patches:,} patches on {n_rows:,} distinct rows would hold "
            f"more than the limit of {MAX_STATE:,} numbers. Use fewer rows, patches (n_patches) "
            "or chains (n_chains)."
        )


@jax.jit
def _advance(
    problem: Problem,
    states: State,
    key: Array,
    first: Int[Array, ""],
    end: Int[Array, ""],
    n_warmup: Int[Array, ""],
) -> tuple[State, Float[Array, "chains"], Float[Array, "chains classes rows"]]:
    """The states before sweep ``end``, with their log likelihoods and their predictions."""
    n_chains = len(states.scale)

    def advance(state: State, chain: Array) -> tuple[State, Array, Array]:
        def step(index: Array, state: State) -> State:
            own_key = jax.random.fold_in(key, index * n_chains + chain)
            return sweep(_annealed(problem, index, n_warmup), state, own_key, index < n_warmup)

        state = jax.lax.fori_loop(first, end, step, state)
        scores = state.lists.score
        return state, log_likelihood(problem, scores).sum(), probabilities(problem, scores)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(advance)(states, jnp.arange(n_chains))


def _draw(states: State, fit: Float[Array, "chains"]) -> dict[str, Array]:
    """What a `Run` keeps of the states."""
    kept = {
        name: getattr(states.lists, name) for name in ("terms", "theta", "support", "intercept")
    }
    return kept | {"scale": states.scale, "log_likelihood": fit}


def _annealed(problem: Problem, index: Int[Array, ""], n_warmup: Int[Array, ""]) -> Problem:
    """The problem as sweep ``index`` sees it: early in the warm-up, with lighter rows.

    Under the full weight of a large table, a chain could never leave the first conditions it fits.
    """
    length = _ANNEALED_SHARE * n_warmup
    remaining = jnp.where(index < length, 1 - index / length, 0)
    first = jnp.minimum(_FIRST_WEIGHT / problem.weight.sum(), 1)
    return replace(problem, weight=problem.weight * first**remaining)


def _disagreement(proba: NDArray[np.floating], weight: NDArray[np.floating]) -> float:
    distance = np.abs(proba - proba.mean(axis=0)).sum(axis=1) / 2
    return float(np.average(distance, axis=1, weights=weight).max())
