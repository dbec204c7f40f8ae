"""One sweep: every move, once."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from pbayes.sampler._fast.problem import Problem
from pbayes.sampler.likelihood import conditional
from pbayes.sampler.model import term_probabilities
from pbayes.sampler.moves.conditions import redraw_conditions
from pbayes.sampler.moves.fit import Fit
from pbayes.sampler.moves.scales import redraw_learned
from pbayes.sampler.moves.stretch import move_parameters, stretch
from pbayes.sampler.moves.tables import move_tables, switch_pairs
from pbayes.sampler.moves.thetas import move_thetas
from pbayes.sampler.state import PatchList, State, Tally


def sweep(
    problem: Problem, state: State, key: Array, tune: Bool[Array, ""]
) -> tuple[State, dict[str, Tally]]:
    """The next state, and what each move did. Without ``tune`` the posterior is invariant."""
    n_lists, n_slots = state.lists.slots.is_on.shape
    keys = jax.random.split(key, (n_lists + 1, 4))
    learned = state.learned
    term_prior = term_probabilities(problem.terms, learned.shares, problem.prior.empty_rate)

    def visit(scores: Array, each: Any) -> tuple[Array, tuple[PatchList, dict[str, Tally]]]:
        index, patches, keys = each
        log_density = conditional(problem.likelihood, scores, problem.y, state.parameters, index)
        fit = Fit(log_density, problem.start[index], problem.weight)
        of_pairs: dict[str, Tally] = {}
        of_tables: dict[str, Tally] = {}
        if n_slots:
            patches, of_tables = move_tables(problem, fit, patches, learned.effect_scale, keys[1])
        if n_slots > len(problem.tables.n_cells):
            patches, of_pairs = switch_pairs(problem, fit, patches, keys[0], tune)
        patches, of_rules = redraw_conditions(
            problem.terms, fit, patches, term_prior, learned.in_use, keys[2]
        )
        patches, of_thetas = move_thetas(problem, fit, patches, learned.scale, keys[3], tune)
        scores = scores.at[index].set(fit.start + patches.score)
        return scores, (patches, of_pairs | of_tables | of_rules | of_thetas)

    each = (jnp.arange(n_lists), state.lists, keys[1:])
    visited: Any = jax.lax.scan(visit, problem.start + state.lists.score, each)
    _, (lists, by_list) = visited
    state, of_stretches = stretch(problem, replace(state, lists=lists), keys[0, 0])
    of_parameters: dict[str, Tally] = {}
    if len(state.parameters):
        state, of_parameters = move_parameters(problem, state, keys[0, 1], tune)
    tallies = by_list | of_stretches | of_parameters
    totals = jax.tree.map(lambda count: jnp.sum(count, dtype=jnp.float32), tallies)
    return redraw_learned(problem, state, keys[0, 2]), totals
