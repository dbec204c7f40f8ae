"""The loop over the kernel: run several chains, each in a thread, and keep some states."""

import itertools
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from joblib import cpu_count
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes._convergence import watched_rows
from pbayes._jax import compiled, computing
from pbayes.errors import InputError
from pbayes.sampler.data import ChainData
from pbayes.sampler.kernel import Kernel, StepInfo, scheduled_transition
from pbayes.sampler.model import Hyperparameters, ListPosterior, Lists
from pbayes.sampler.moves.likelihood import IMPOSSIBLE
from pbayes.sampler.moves.patch_sets import PatchSets
from pbayes.sampler.state import ChainState, MoveCounts, lists_of

#: A chain is one stream of small operations, which lose by being split among threads.
_COMPILER_OPTIONS = (
    ("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),
    ("xla_cpu_prefer_vector_width", 512),
)
#: Up to this many scores, times the sweeps of all chains, a fit is shorter than compiling it.
_SHORT_FIT = 300_000
#: One call of the compiled loop sweeps about so many scores. Between calls it can be interrupted.
_SCORES_IN_A_CALL = 50_000
_TRACED_EVERY = 4

T = TypeVar("T")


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


@dataclass
class Position:
    """Where some chains stand, which is all that is needed to carry them on.

    Attributes
    ----------
    seeds, states
        Those of each chain. Before its first sweep a chain has no state.
    n_planned, n_done
        The sweeps for which the warm-up was planned, and those that each chain has made.
    counts
        What the moves did in each sweep that was kept.
    """

    seeds: NDArray[np.unsignedinteger]
    n_planned: int
    n_done: int = 0
    states: list[ChainState] = field(default_factory=list)
    counts: list[MoveCounts] = field(default_factory=list)

    @classmethod
    def at_start(cls, seed: int, n_chains: int, n_planned: int) -> Self:
        """Return the start of chains whose results this seed fixes, however many cores run them."""
        seeds = np.random.SeedSequence(seed).generate_state(2 * n_chains)
        return cls(seeds.reshape(-1, 2), n_planned)

    @property
    def acceptance(self) -> dict[str, float]:
        """For each move, the share of its proposals since the warm-up that it accepted."""
        totals = jax.tree.map(lambda *counts: np.sum(counts, dtype=float), *self.counts)
        return {name: float(n.accepted / n.proposed) for name, n in totals.items() if n.proposed}


class Chains:
    """Markov chains on one posterior, which can be run on for as long as is needed.

    Parameters
    ----------
    position
        Where they start. They keep it up to date.
    most_sweeps
        How long each may run, which decides how long the compiler may take.
    progress
        Called now and then with the number of sweeps that some chain has just made.
    """

    def __init__(
        self,
        posterior: ListPosterior,
        position: Position,
        most_sweeps: int,
        progress: Callable[[int], object] = lambda _: None,
    ) -> None:
        self.watched, self.position = watched_rows(len(posterior.y)), position
        self._kernel, self._progress = Kernel(posterior), progress
        self._compiling = threading.Lock()
        if not position.states:
            position.states = [self._kernel.init(jax.device_put(seed)) for seed in position.seeds]
        self._longest_call = math.ceil(_SCORES_IN_A_CALL / posterior.start.size)
        is_short = posterior.start.size * most_sweeps * len(position.seeds) <= _SHORT_FIT
        self._advance = compiled(_advance, *_COMPILER_OPTIONS, quickly=is_short)

    @classmethod
    def warmed_up(cls, posterior: ListPosterior, seed: int, n_chains: int, n_warmup: int) -> Self:
        """Return chains that have made a warm-up of this length, and are to run for long."""
        chains = cls(posterior, Position.at_start(seed, n_chains, n_warmup), 10 * n_warmup)
        chains.warm_up(n_warmup)
        return chains

    def warm_up(self, n_sweeps: int) -> list[list[tuple[float, float]]]:
        """Make so many sweeps that tune the moves.

        Return, for each chain and every few sweeps, the log likelihood and the rules' log scale.
        """

        def trace(state: ChainState, info: StepInfo, _: Array) -> tuple[float, float]:
            return float(info.log_likelihood), math.log(state.hyperparameters.scale)

        return self._run(n_sweeps, math.ceil(n_sweeps / _TRACED_EVERY), trace, tunes=True)

    def run(self, n_sweeps: int, n_draws: int) -> ChainDraws:
        """Make so many more sweeps in each chain, and return so many of them, evenly spread."""
        return _stacked(list(map(_stacked, self._run(n_sweeps, n_draws, self._draw, tunes=False))))

    def _run(
        self, n_sweeps: int, n_records: int, record: Callable[..., T], tunes: bool
    ) -> list[list[T]]:
        """Return, for each chain, what ``record`` makes of so many of its next sweeps."""
        position, is_stopped = self.position, threading.Event()
        device = jax.default_device.value  # JAX's scopes hold only in the thread that opened them
        recorded = set((evenly_spread(n_records, n_sweeps) + 1).tolist())
        stops = sorted(recorded.union(range(0, n_sweeps, self._longest_call)))

        def run_chain(seed: Any, state: ChainState) -> tuple[ChainState, list[T]]:
            records = []
            for first, end in itertools.pairwise(stops):
                if is_stopped.is_set():
                    break
                sweeps = position.n_done + first, position.n_done + end
                clock = np.array([*sweeps, position.n_planned, tunes], np.int32)
                # The first call compiles, which two threads would each do for themselves. With x64
                # on, the priors would give other random numbers for the same seed.
                lock = self._compiling if first == 0 else nullcontext()
                with lock, jax.default_device(device), jax.enable_x64(False):
                    state, info, support = self._advance(self._kernel.data, seed, state, clock)
                jax.block_until_ready(support)
                if end in recorded:
                    records.append(record(state, info, support))
                self._progress(end - first)
            return state, records

        n_threads = min(len(position.seeds), cpu_count())
        with computing(float64=False), ThreadPoolExecutor(n_threads) as pool:
            try:
                ends = list(pool.map(run_chain, position.seeds, position.states))
            finally:
                is_stopped.set()  # so that an interrupt need not wait for the chains to end
        position.states, position.n_done = [state for state, _ in ends], position.n_done + n_sweeps
        return [records for _, records in ends]

    def _draw(self, state: Any, info: Any, support: Floats) -> ChainDraws:
        """Return a state in the terms of the model, and count what its sweep did."""
        state, info, support = jax.tree.map(np.asarray, (state, info, support))
        if info.log_likelihood <= IMPOSSIBLE:
            raise InputError(
                "The sampler found no scores at which every row has a finite log likelihood. "
                "Check that the likelihood allows every value of y."
            )
        self.position.counts.append(info.moves)
        posterior = self._kernel.posterior
        scores = state.lists.score.reshape(len(posterior.start), -1)[:, self.watched]
        watched = scores + posterior.start[:, self.watched]
        lists = lists_of(posterior, state)
        return ChainDraws(lists, state.hyperparameters, support, info.log_likelihood, watched)


def evenly_spread(n_chosen: int, n_all: int) -> Integers:
    """Return positions at even gaps, of which the last is the last of all.

    >>> evenly_spread(3, 9).tolist()
    [2, 5, 8]
    """
    return np.arange(1, n_chosen + 1) * n_all // n_chosen - 1


def _stacked(draws: list[ChainDraws]) -> ChainDraws:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *draws)


@jax.default_matmul_precision("highest")
def _advance(
    data: ChainData, seed: Array, state: ChainState, clock: Int[Array, "4"]
) -> tuple[ChainState, StepInfo, Array]:
    """Return a chain's state after some sweeps, what the last did, and each rule's support."""
    first, end, n_planned, tunes = clock

    @jax.jit  # so that it is traced once, for its shapes and for the loop
    def sweep(index: Array, state: ChainState) -> tuple[ChainState, StepInfo]:
        bits = seed.at[1].add(index.astype(seed.dtype))
        key = jax.random.wrap_key_data(bits, impl="threefry2x32")
        return scheduled_transition(data, key, state, index, n_planned, tunes)

    blank = jax.tree.map(jnp.zeros_like, sweep.eval_shape(first, state)[1])
    state, info = jax.lax.fori_loop(first, end, lambda i, last: sweep(i, last[0]), (state, blank))
    rules = state.lists.rules
    acting = data.constraints.acting(rules.terms, data.constraints.pushes(rules.theta))
    sets = PatchSets(data.layout, data.terms.meeting_all(acting), rules.is_on)
    return state, info, sets.by_patch(jnp.broadcast_to(data.weight, data.start.shape))
