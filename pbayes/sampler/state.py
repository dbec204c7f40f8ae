"""The state of one chain, and what a move reports beside it."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pbayes._jax import pytree
from pbayes.sampler.data import ChainData, split_effects
from pbayes.sampler.model import N_PLACES, Hyperparameters, ListPosterior, Lists
from pbayes.sampler.rows import ByRow


@pytree
class Rules:
    """The rules of a list. One that is not in use holds a draw from the prior."""

    terms: Int[Array, "rules places"]
    is_on: Bool[Array, "rules"]
    theta: Float[Array, "rules"]


@pytree
class Slots:
    """A list's θ for each of the data's `Tables`, and then its pairs, which are gated tables.

    Attributes
    ----------
    table, gate
        The table whose codes a slot reads, and the term that its rows must meet.
    log_shares
        For a monotone walk, the share of its rise in the step to each cell. Most are too small to
        be read from θ. None if no column is monotone.
    """

    table: Int[Array, "slots"]
    gate: Int[Array, "slots"]
    is_on: Bool[Array, "slots"]
    scale: Float[Array, "slots"]
    theta: Float[Array, "slots cells"]
    log_shares: Float[Array, "slots cells"] | None


@pytree
class PatchList:
    """All that makes one score. In a `ChainState`, every array has a first axis over the lists.

    Attributes
    ----------
    levels, level_scale
        The θ of the data's `Levels`, and the scale τ of each of their effects.
    score
        The list's score on each row.
    rule_score, slot_score
        The parts of it that come from the rules, and from the slots.
    curvature
        A running mean of the log likelihood's curvature on each row, by which the moves size their
        steps. It is fixed after the warm-up.
    """

    intercept: Float[Array, ""]
    rules: Rules
    levels: Float[Array, "levels"]
    level_scale: Float[Array, "effects"]
    slots: Slots
    score: ByRow
    rule_score: ByRow
    slot_score: ByRow
    curvature: ByRow


@pytree
class ChainState:
    """A chain's position, and the tuned steps of Hamiltonian Monte Carlo and of each parameter."""

    lists: PatchList
    hyperparameters: Hyperparameters
    parameters: Float[Array, "parameters"]
    step_size: Float[Array, ""]
    parameter_step: Float[Array, "parameters"]


class MoveCount(NamedTuple):
    """How many changes a move accepted, and how many it proposed."""

    accepted: Any
    proposed: Any


MoveCounts = dict[str, MoveCount]
FIRST_SCALE, FIRST_IN_USE = 0.3, 0.5


def first_state(posterior: ListPosterior, data: ChainData) -> ChainState:
    """Return the state that changes no score, in NumPy arrays. The first sweep draws its rules."""
    n_rules, n_pairs, n_parameters = posterior.n_rules, posterior.n_pairs, posterior.n_parameters
    n_lists, *rows = data.start.shape
    n_tables = len(data.tables.n_cells)
    n_slots = n_tables + n_pairs
    has_terms = np.asarray(data.terms.has_terms)

    def each(value: Any, *shape: int, dtype: type = np.float32) -> Any:
        return np.full((n_lists, *shape), value, dtype)

    def one(value: float, *shape: int) -> Any:
        return np.full(shape, value, np.float32)

    n_steps = np.maximum(np.pad(data.tables.n_linked, (0, n_pairs)) - 1, 1)
    even_shares = each(-np.log(n_steps)[:, None], n_slots, data.tables.width)
    lists = PatchList(
        intercept=each(0),
        rules=Rules(
            terms=each(0, n_rules, N_PLACES, dtype=np.int32),
            is_on=each(False, n_rules, dtype=bool),
            theta=each(0, n_rules),
        ),
        levels=each(0, len(data.levels.effect)),
        level_scale=each(FIRST_SCALE, len(data.levels.n_cells)),
        slots=Slots(
            table=each(np.pad(np.arange(n_tables), (0, n_pairs)), n_slots, dtype=np.int32),
            gate=each(0, n_slots, dtype=np.int32),
            is_on=each(np.pad(data.tables.n_cells, (0, n_pairs)), n_slots, dtype=bool),
            scale=each(FIRST_SCALE, n_slots),
            theta=each(0, n_slots, data.tables.width),
            log_shares=even_shares if posterior.design.walk_directions.any() else None,
        ),
        score=each(0, *rows),
        rule_score=each(0, *rows),
        slot_score=each(0, *rows),
        curvature=each(0.5 / max(n_lists, 2), *rows),
    )
    shared = Hyperparameters(
        scale=one(FIRST_SCALE),
        in_use=one(FIRST_IN_USE),
        concentration=one(1),
        log_shares=one(-np.log(max(has_terms.sum(), 1))) * has_terms,
        effect_scale=one(FIRST_SCALE),
    )
    return ChainState(lists, shared, one(0, n_parameters), one(0.2), one(0.5, n_parameters))


def lists_of(posterior: ListPosterior, state: ChainState) -> Lists:
    """Return a state's patches as the model has them, in NumPy or JAX as the state is."""
    effects, lists, slots = posterior.design.effects, state.lists, state.lists.slots
    xp: Any = lists.intercept.__array_namespace__()
    levels, tables = split_effects(posterior.design)
    n_lists, n_slots, width = slots.theta.shape
    pairs = slice(n_slots - posterior.n_pairs, None)

    # Where each effect's τ and first θ lie, when those of the levels stand before the slots'.
    tau, first = np.zeros((2, len(effects.column)), int)
    tau[levels] = np.arange(len(levels))
    tau[tables] = lists.level_scale.shape[1] + np.arange(len(tables))
    first[levels] = effects.n_cells[levels].cumsum() - effects.n_cells[levels]
    first[tables] = lists.levels.shape[1] + width * np.arange(len(tables))
    cells = np.repeat(first - effects.first_cell, effects.n_cells) + np.arange(
        effects.n_cells.sum()
    )

    def by_cell(of_levels: Array, of_slots: Array) -> Array:
        return xp.hstack([of_levels, of_slots.reshape(n_lists, -1)])[:, cells]

    return Lists(
        intercept=lists.intercept,
        terms=lists.rules.terms,
        is_on=lists.rules.is_on,
        theta=lists.rules.theta,
        effects=by_cell(lists.levels, slots.theta),
        effect_tau=xp.hstack([lists.level_scale, slots.scale])[:, tau],
        pair_gate=slots.gate[:, pairs],
        pair_effect=xp.asarray(tables)[slots.table[:, pairs]],
        pair_is_on=slots.is_on[:, pairs],
        pair_theta=slots.theta[:, pairs, : effects.n_cells[effects.can_pair].max(initial=0)].copy(),
        pair_tau=slots.scale[:, pairs],
        parameters=state.parameters,
        step_log_shares=None
        if slots.log_shares is None
        else by_cell(0 * lists.levels, slots.log_shares),
    )
