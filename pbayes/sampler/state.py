"""The state of one chain, and what a move reports beside it."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pbayes._jax import pytree
from pbayes.sampler._fast.bits import Rows
from pbayes.sampler._fast.problem import Problem
from pbayes.sampler.model import N_PLACES


@pytree
class Rules:
    """The rules of a list. One that is not in use holds a draw from the prior."""

    terms: Int[Array, "rules places"]
    is_on: Bool[Array, "rules"]
    theta: Float[Array, "rules"]


@pytree
class Slots:
    """A list's θ for each of the problem's `Tables`, and then its pairs, which are gated tables.

    Attributes
    ----------
    table, gate
        The table whose codes a slot reads, and the term that its rows must meet.
    """

    table: Int[Array, "slots"]
    gate: Int[Array, "slots"]
    is_on: Bool[Array, "slots"]
    scale: Float[Array, "slots"]
    theta: Float[Array, "slots cells"]


@pytree
class PatchList:
    """All that makes one score. In a `State`, every array has a first axis over the lists.

    Attributes
    ----------
    levels, level_scale
        The θ of the problem's `Levels`, and the scale τ of each of their effects.
    score
        The list's score on each row.
    rule_score, slot_score
        The parts of it that come from the rules, and from the slots.
    curvature, step_size
        The tuning of Hamiltonian Monte Carlo, which is fixed after the warm-up: a running mean of
        the log likelihood's curvature on each row, and the size of a leapfrog step.
    """

    intercept: Float[Array, ""]
    rules: Rules
    levels: Float[Array, "levels"]
    level_scale: Float[Array, "effects"]
    slots: Slots
    score: Rows
    rule_score: Rows
    slot_score: Rows
    curvature: Rows
    step_size: Float[Array, ""]


@pytree
class Learned:
    """The parts of the prior that all lists share and learn, named as in `sampler.model`."""

    scale: Float[Array, ""]
    in_use: Float[Array, ""]
    concentration: Float[Array, ""]
    shares: Float[Array, "columns"]
    effect_scale: Float[Array, ""]


@pytree
class State:
    """One classifier, with the likelihood's parameters and the tuned size of a step in each."""

    lists: PatchList
    learned: Learned
    parameters: Float[Array, "parameters"]
    parameter_step: Float[Array, "parameters"]


class Tally(NamedTuple):
    """What happened in a move: how many changes were made, of how many that were tried."""

    made: Any
    tried: Any


FIRST_SCALE, FIRST_IN_USE = 0.3, 0.5


def first_state(problem: Problem, n_rules: int, n_pairs: int, n_parameters: int) -> State:
    """The classifier that changes nothing, in NumPy arrays. The first sweep draws its rules."""
    n_lists, *rows = problem.start.shape
    n_tables = len(problem.tables.n_cells)
    n_slots = n_tables + n_pairs
    has_terms: Any = np.asarray(problem.terms.has_terms, np.float32)

    def each(value: Any, *shape: int, dtype: type = np.float32) -> Any:
        return np.full((n_lists, *shape), value, dtype)

    def one(value: float, *shape: int) -> Any:
        return np.full(shape, value, np.float32)

    lists = PatchList(
        intercept=each(0),
        rules=Rules(
            terms=each(0, n_rules, N_PLACES, dtype=np.int32),
            is_on=each(False, n_rules, dtype=bool),
            theta=each(0, n_rules),
        ),
        levels=each(0, len(problem.levels.effect)),
        level_scale=each(FIRST_SCALE, len(problem.levels.n_cells)),
        slots=Slots(
            table=each(np.pad(np.arange(n_tables), (0, n_pairs)), n_slots, dtype=np.int32),
            gate=each(0, n_slots, dtype=np.int32),
            is_on=each(np.pad(problem.tables.n_cells, (0, n_pairs)), n_slots, dtype=bool),
            scale=each(FIRST_SCALE, n_slots),
            theta=each(0, n_slots, problem.tables.width),
        ),
        score=each(0, *rows),
        rule_score=each(0, *rows),
        slot_score=each(0, *rows),
        curvature=each(0.5 / max(n_lists, 2), *rows),
        step_size=each(0.2),
    )
    learned = Learned(
        scale=one(FIRST_SCALE),
        in_use=one(FIRST_IN_USE),
        concentration=one(1),
        shares=has_terms / max(has_terms.sum(), 1),
        effect_scale=one(FIRST_SCALE),
    )
    return State(lists, learned, one(0, n_parameters), one(0.5, n_parameters))
