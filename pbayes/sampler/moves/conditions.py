"""The move that changes a rule's terms, and takes it into or out of use: a Gibbs draw.

Let dᵢ be what row i gains in log likelihood from the rule's θ. The log likelihood of any condition
is then the sum of dᵢ over its rows. So one pass weighs many terms for one place, exactly.

The candidates come from a comb. All terms lie around a circle, each on an arc that grows with its
prior probability. The comb has evenly spaced teeth, and a random one of them is put on the present
term. Any other of its terms would have given the same comb as often, so the draw stays exact. A
wide comb samples all the columns, and a narrow one tries the neighbours of a threshold.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from pbayes.sampler._fast import bits
from pbayes.sampler._fast.problem import TermSets
from pbayes.sampler.model import N_PLACES
from pbayes.sampler.moves import noise
from pbayes.sampler.moves.fit import Fit
from pbayes.sampler.state import PatchList, Rules, Tally

_TEETH = 16
_NARROW_RATE = 0.3
#: A sweep tries about this many idle rules for each that is in use, and at least the next number.
_IDLE_TRIED, _FEWEST_TRIED = 0.3, 24


def redraw_conditions(
    sets: TermSets,
    fit: Fit,
    patches: PatchList,
    term_prior: Float[Array, "terms"],
    in_use: Float[Array, ""],
    key: Array,
) -> tuple[PatchList, dict[str, Tally]]:
    """Redraw each place of every rule in use, and of some idle ones, given all else."""
    before, n_rules = patches.rules, len(patches.rules.theta)
    for_comb, for_choice, for_switch = noise.uniforms(
        key, (4, n_rules, N_PLACES, 1), (n_rules, N_PLACES, 2, _TEETH), (n_rules,)
    )
    candidates, log_weight = _comb(term_prior, sets.count, before.terms, for_comb)

    # A visit either may switch its rule, or else concerns it only if it is in use. That is drawn
    # without regard to the rule, so that idle rules cost little and the draw is still exact.
    may_switch = for_switch < jnp.maximum(
        _IDLE_TRIED * in_use / (1 - in_use), _FEWEST_TRIED / n_rules
    )
    log_odds_off = jnp.where(may_switch, jnp.log1p(-in_use) - jnp.log(in_use), -jnp.inf)
    off_and_on = jnp.stack([log_odds_off, jnp.zeros(n_rules)], axis=1)
    bias = log_weight[:, :, None] + off_and_on[:, None, :, None] + noise.gumbel(for_choice)
    is_visited = may_switch | before.is_on
    visited = jnp.argsort(~is_visited, stable=True)

    def covers(terms: Array, is_on: Array) -> bits.Set:
        # Without the barrier, XLA would intersect the terms anew for each row.
        return jax.lax.optimization_barrier(sets.meeting_all(terms) * is_on)

    def visit(position: Array, carry: tuple) -> tuple:
        all_terms, all_on, score, row_fit = carry
        rule = visited[position]
        old_rows = covers(all_terms[rule], all_on[rule])
        theta, covered = before.theta[rule], bits.members(old_rows)
        # Each row has two possible scores, and the fit of one is known.
        other_score = score + jnp.where(covered, -theta, theta)
        other_fit = fit(other_score)
        gain = jnp.where(covered, row_fit - other_fit, other_fit - row_fit)

        def redraw_first(place: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            terms, own = carry[0], candidates[rule, place]
            sums = bits.sum_by_set(sets[own] & sets.meeting_all(terms[1:]), gain)
            best = jnp.argmax(bias[rule, place] + jnp.array([[0.0], [1.0]]) * sums)
            # The new term goes last, so after a full round each is back in its place.
            return jnp.append(terms[1:], own[best % _TEETH]), best >= _TEETH

        terms, is_on = jax.lax.fori_loop(0, N_PLACES, redraw_first, (all_terms[rule], all_on[rule]))
        is_changed = bits.members(old_rows ^ covers(terms, is_on))
        return (
            all_terms.at[rule].set(terms),
            all_on.at[rule].set(is_on),
            jnp.where(is_changed, other_score, score),
            jnp.where(is_changed, other_fit, row_fit),
        )

    start = (before.terms, before.is_on, patches.score, fit(patches.score))
    terms, is_on, score, _ = jax.lax.fori_loop(0, is_visited.sum(), visit, start)
    stayed_on = before.is_on & is_on
    tallies = {
        "terms": Tally(
            ((terms != before.terms) & stayed_on[:, None]).sum(), N_PLACES * stayed_on.sum()
        ),
        "switches": Tally((is_on != before.is_on).sum(), may_switch.sum()),
    }
    return replace(patches, rules=Rules(terms, is_on, before.theta), score=score), tallies


def _comb(
    prior: Float[Array, "terms"],
    n_terms: Int[Array, ""],
    present: Int[Array, "rules places"],
    uniform: Float[Array, "4 rules places 1"],
) -> tuple[Int[Array, "rules places teeth"], Float[Array, "rules places teeth"]]:
    """The candidates for each place, and the log of their prior probability over their arc."""
    for_point, for_tooth, for_kind, for_spacing = uniform
    # A likely term, such as the empty one, should not take several teeth.
    arc = jnp.minimum(prior, 1 / _TEETH)
    end = jnp.cumsum(arc)
    is_narrow = for_kind < _NARROW_RATE
    n_spaces = jnp.where(is_narrow, jnp.maximum(n_terms / 2, _TEETH), _TEETH)
    spacing = (0.75 + for_spacing / 2) * end[-1] / n_spaces

    present = present[..., None]
    away = jnp.arange(_TEETH) - jnp.floor(for_tooth * _TEETH)
    points = (end[present] - for_point * arc[present] + away * spacing) % end[-1]
    found = jnp.minimum(jnp.searchsorted(end, points), n_terms - 1)
    candidates = jnp.where(away == 0, present, found).astype(jnp.int32)
    return candidates, jnp.log(jnp.maximum(prior * _TEETH, 1))[candidates]
