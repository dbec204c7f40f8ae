"""Run several chains, each in a thread, and keep some of their states."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from joblib import cpu_count

from pbayes._arrays import Floats
from pbayes._convergence import watched_rows
from pbayes._jax import compiled
from pbayes.sampler._fast.problem import Problem, make_problem, split_effects
from pbayes.sampler.model import ListPosterior, Lists
from pbayes.sampler.moves.stretch import row_fit
from pbayes.sampler.moves.thetas import PatchSets
from pbayes.sampler.state import FIRST_SCALE, Learned, State, Tally, first_state
from pbayes.sampler.sweep import sweep

#: The rows start with this total weight, and reach their own after this share of the warm-up.
_FIRST_WEIGHT, _ANNEALED_SHARE = 200, 0.6
#: Until then, and while their total weight is below this, only the rules learn.
_RULES_FIRST_WEIGHT = 2000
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
        That of the training rows.
    watched
        The scores, lists by rows, of the training rows that are diagnosed.
    """

    lists: Lists
    hyperparameters: Learned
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
        self._posterior, self._split = posterior, split_effects(posterior.design)
        self._seeds = np.random.SeedSequence(seed).generate_state(2 * n_chains).reshape(-1, 2)
        self._n_warmup, self._n_done, self._progress = n_warmup, 0, progress
        # A caller's float64 scope would promote the constants, and with them the state.
        with jax.enable_x64(False):
            self._problem = make_problem(posterior)
            sizes = (posterior.n_rules, posterior.n_pairs, posterior.n_parameters)
            self._states = [jax.device_put(first_state(self._problem, *sizes))] * n_chains
        self._tallies: list[dict[str, Tally]] = []
        self._compiling = threading.Lock()
        is_short = posterior.start.size * n_warmup * n_chains <= _SHORT_FIT
        self._step = compiled(_step, *_COMPILER_OPTIONS, quickly=is_short)

    @property
    def acceptance(self) -> dict[str, float]:
        """For each move, the share of its tries since the warm-up that changed the state."""
        totals = jax.tree.map(lambda *counts: np.sum(counts, dtype=float), *self._tallies)
        return {name: float(made / tried) for name, (made, tried) in totals.items() if tried}

    def run(self, n_sweeps: int, n_draws: int) -> ChainDraws:
        """Make so many more sweeps in each chain, and keep so many of them, evenly spread."""
        first = max(self._n_done, self._n_warmup)
        kept = {first + (draw + 1) * n_sweeps // n_draws - 1 for draw in range(n_draws)}
        sweeps, self._n_done = range(self._n_done, first + n_sweeps), first + n_sweeps
        is_stopped = threading.Event()

        def run_chain(chain: int) -> ChainDraws:
            state, draws = self._states[chain], []
            for index in sweeps:
                if is_stopped.is_set():
                    break
                state, tallies, *seen = self._sweep(state, chain, index)
                jax.block_until_ready(seen)
                if index in kept:
                    self._tallies.append(jax.device_get(tallies))
                    draws.append(self._draw(*jax.tree.map(np.asarray, (state, *seen))))
                self._progress()
            self._states[chain] = state
            return _stacked(draws)

        with ThreadPoolExecutor(min(len(self._states), cpu_count())) as pool:
            try:
                return _stacked(list(pool.map(run_chain, range(len(self._states)))))
            finally:
                is_stopped.set()  # so that an interrupt need not wait for the chains to end

    def _sweep(self, state: State, chain: int, index: int) -> Any:
        clock = np.array([index, self._n_warmup], np.int32)
        # The first call compiles, which two threads would each do for themselves.
        with jax.enable_x64(False), self._compiling if index == 0 else nullcontext():
            return self._step(self._problem, state, self._seeds[chain], clock)

    def _draw(self, state: Any, support: Floats, log_likelihood: Floats) -> ChainDraws:
        """A state in the terms of the model, without padding."""
        effects, lists, slots = self._posterior.design.effects, state.lists, state.lists.slots
        n_lists, n_tables = len(lists.intercept), len(self._problem.tables.n_cells)
        is_level = np.isin(
            np.repeat(np.arange(len(effects.column)), effects.n_cells), self._split.levels
        )
        is_cell = np.arange(slots.theta.shape[-1]) < effects.n_cells[self._split.tables, None]
        cells: Any = np.empty((n_lists, len(is_level)), np.float32)
        cells[:, is_level] = lists.levels[:, : is_level.sum()]
        cells[:, ~is_level] = slots.theta[:, : len(is_cell)][:, is_cell]
        classifier = Lists(
            intercept=lists.intercept,
            terms=lists.rules.terms,
            is_on=lists.rules.is_on,
            theta=lists.rules.theta,
            effects=cells,
            pair_gate=slots.gate[:, n_tables:],
            pair_effect=self._split.tables[slots.table[:, n_tables:]],
            pair_is_on=slots.is_on[:, n_tables:],
            pair_theta=slots.theta[
                :, n_tables:, : effects.n_cells[effects.can_pair].max(initial=0)
            ].copy(),
            parameters=state.parameters,
        )
        scores = lists.score.reshape(n_lists, -1)[:, self.watched]
        watched = scores + self._posterior.start[:, self.watched]
        return ChainDraws(classifier, state.learned, support, log_likelihood, watched)


def _stacked(draws: list[ChainDraws]) -> ChainDraws:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *draws)


def _step(
    problem: Problem, state: State, seed: Array, clock: Int[Array, "2"]
) -> tuple[State, dict[str, Tally], Array, Array]:
    """One sweep, with the support of the rules that it leaves, and their log likelihood."""
    index, n_warmup = clock
    key = jax.random.wrap_key_data(seed.at[1].add(index.astype(seed.dtype)), impl="threefry2x32")
    with jax.default_matmul_precision("highest"):
        state = _rules_first(problem, state, index, n_warmup)
        annealed = replace(problem, weight=problem.weight * _lightness(problem, index, n_warmup))
        state, tallies = sweep(annealed, state, key, index < n_warmup)

        def support(rules: Any) -> Array:
            rows = problem.terms.meeting_all(rules.terms)
            return PatchSets(rows, rules.is_on).by_patch(problem.weight)

        supports = jax.lax.map(support, state.lists.rules)
    return state, tallies, supports, row_fit(problem, state.lists.score, state.parameters).sum()


def _lightness(problem: Problem, index: Array, n_warmup: Array) -> Array:
    """The factor on the weights of the rows, which rises to 1 early in the warm-up.

    Under the full weight of a large table, a chain could never leave the first conditions it fits.
    """
    length = _ANNEALED_SHARE * n_warmup
    remaining = jnp.where(index < length, 1 - index / length, 0)
    return jnp.minimum(_FIRST_WEIGHT / problem.weight.sum(), 1) ** remaining


def _rules_first(problem: Problem, state: State, index: Array, n_warmup: Array) -> State:
    """In the first sweeps, hold the effects at zero and most rules in use. Then let them go.

    Where a few rules separate the classes, large effects may nearly do so too, and a chain that
    finds those first never leaves them.
    """

    def is_held(index: Array) -> Array:
        weight = problem.weight.sum() * _lightness(problem, index, n_warmup)
        return (index >= 0) & (index < _ANNEALED_SHARE * n_warmup) & (weight < _RULES_FIRST_WEIGHT)

    def of_effects(scale: Array) -> Array:
        return jnp.where(is_held(index), 1e-3, jnp.where(is_held(index - 1), FIRST_SCALE, scale))

    lists, learned = state.lists, state.learned
    slots = replace(lists.slots, scale=of_effects(lists.slots.scale))
    lists = replace(lists, level_scale=of_effects(lists.level_scale), slots=slots)
    in_use = jnp.where(is_held(index), 0.9, learned.in_use)
    learned = replace(learned, in_use=in_use, effect_scale=of_effects(learned.effect_scale))
    return replace(state, lists=lists, learned=learned)
