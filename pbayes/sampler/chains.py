"""The loop over the kernel: run several chains, each in a thread, and keep some states."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int
from joblib import cpu_count

from pbayes._arrays import Floats
from pbayes._convergence import watched_rows
from pbayes._jax import compiled, computing
from pbayes.errors import InputError
from pbayes.sampler.data import ChainData
from pbayes.sampler.kernel import Kernel, StepInfo, scheduled_transition
from pbayes.sampler.model import Hyperparameters, ListPosterior, Lists
from pbayes.sampler.moves.likelihood import IMPOSSIBLE
from pbayes.sampler.moves.thetas import PatchSets
from pbayes.sampler.state import ChainState, MoveCounts, lists_of

#: A chain is one stream of small operations, which lose by being split among threads.
_COMPILER_OPTIONS = (
    ("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),
    ("xla_cpu_prefer_vector_width", 512),
)
#: Up to this many scores, times the sweeps of all warm-ups, a fit is shorter than compiling it.
_SHORT_FIT = 350_000


class ChainDraws(NamedTuple):
    """Draws from the posterior. The first two axes of every array are the chain and the draw.

    Attributes
    ----------
    support
        The weight of the rows that each rule in use covers.
    log_likelihood
        The weighted log likelihood of the training rows.
    watched
        The scores, lists by rows, of the training rows that are diagnosed.
    """

    lists: Lists
    hyperparameters: Hyperparameters
    support: Floats
    log_likelihood: Floats
    watched: Floats


class Chains:
    """Markov chains on one posterior, which can be run on for as long as is needed.

    Parameters
    ----------
    seed
        Fixes the result, however many cores there are.
    n_warmup
        The first sweeps of each chain, which tune it. `run` makes them before its first draw.
    progress
        Called after each sweep of each chain.
    """

    def __init__(
        self,
        posterior: ListPosterior,
        seed: int,
        n_chains: int,
        n_warmup: int,
        progress: Callable[[], object] = lambda: None,
    ) -> None:
        self.watched = watched_rows(len(posterior.y))
        self._kernel = Kernel(posterior)
        self._seeds = np.random.SeedSequence(seed).generate_state(2 * n_chains).reshape(-1, 2)
        self._n_warmup, self._n_done, self._progress = n_warmup, 0, progress
        self._states = [self._kernel.init(jax.device_put(seed)) for seed in self._seeds]
        self._counts: list[MoveCounts] = []
        self._compiling = threading.Lock()
        is_short = posterior.start.size * n_warmup * n_chains <= _SHORT_FIT
        self._advance = compiled(_advance, *_COMPILER_OPTIONS, quickly=is_short)

    @property
    def acceptance(self) -> dict[str, float]:
        """For each move, the share of its proposals since the warm-up that it accepted."""
        totals = jax.tree.map(lambda *counts: np.sum(counts, dtype=float), *self._counts)
        return {name: float(n.accepted / n.proposed) for name, n in totals.items() if n.proposed}

    def run(self, n_sweeps: int, n_draws: int) -> ChainDraws:
        """Make so many more sweeps in each chain, and return so many of them, evenly spread."""
        first = max(self._n_done, self._n_warmup)
        kept = {first + (draw + 1) * n_sweeps // n_draws - 1 for draw in range(n_draws)}
        sweeps, self._n_done = range(self._n_done, first + n_sweeps), first + n_sweeps
        is_stopped = threading.Event()
        device = jax.default_device.value  # JAX's scopes hold only in the thread that opened them

        def run_chain(chain: int) -> ChainDraws:
            state, draws = self._states[chain], []
            for index in sweeps:
                if is_stopped.is_set():
                    break
                with jax.default_device(device):
                    state, info, support = self._sweep(state, chain, index)
                jax.block_until_ready(support)
                if index in kept:
                    draws.append(self._draw(*jax.tree.map(np.asarray, (state, info, support))))
                self._progress()
            self._states[chain] = state
            return _stacked(draws)

        n_threads = min(len(self._states), cpu_count())
        with computing(float64=False), ThreadPoolExecutor(n_threads) as pool:
            try:
                return _stacked(list(pool.map(run_chain, range(len(self._states)))))
            finally:
                is_stopped.set()  # so that an interrupt need not wait for the chains to end

    def _sweep(self, state: ChainState, chain: int, index: int) -> Any:
        clock = np.array([index, self._n_warmup], np.int32)
        # The first call compiles, which two threads would each do for themselves. With x64 on,
        # the priors would give other random numbers for the same seed.
        with self._compiling if index == 0 else nullcontext(), jax.enable_x64(False):
            return self._advance(self._kernel.data, self._seeds[chain], state, clock)

    def _draw(self, state: Any, info: Any, support: Floats) -> ChainDraws:
        """Return a state in the terms of the model, and count what its sweep did."""
        if info.log_likelihood <= IMPOSSIBLE:
            raise InputError(
                "The sampler found no scores at which every row has a finite log likelihood. "
                "Check that the likelihood allows every value of y."
            )
        self._counts.append(info.moves)
        posterior = self._kernel.posterior
        scores = state.lists.score.reshape(len(posterior.start), -1)[:, self.watched]
        watched = scores + posterior.start[:, self.watched]
        lists = lists_of(posterior, state)
        return ChainDraws(lists, state.hyperparameters, support, info.log_likelihood, watched)


def _stacked(draws: list[ChainDraws]) -> ChainDraws:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *draws)


@jax.default_matmul_precision("highest")
def _advance(
    data: ChainData, seed: Array, state: ChainState, clock: Int[Array, "2"]
) -> tuple[ChainState, StepInfo, Array]:
    """Return a chain's next state, what the sweep did, and the support of each rule in use."""
    index, n_warmup = clock
    key = jax.random.wrap_key_data(seed.at[1].add(index.astype(seed.dtype)), impl="threefry2x32")
    state, info = scheduled_transition(data, key, state, index, n_warmup)

    def support(rules: tuple[Array, Array]) -> Array:
        terms, is_on = rules
        return PatchSets(data.layout, data.terms.meeting_all(terms), is_on).by_patch(data.weight)

    rules = state.lists.rules
    acting = data.constraints.acting(rules.terms, data.constraints.pushes(rules.theta))
    return state, info, jax.lax.map(support, (acting, rules.is_on))
