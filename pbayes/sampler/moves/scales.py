"""The moves of the hyperparameters, given the patches: scales, share in use, columns' shares."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float
from numpyro.distributions import Distribution

from pbayes.sampler.data import ChainData
from pbayes.sampler.model import Hyperparameters, ListPrior, term_probabilities
from pbayes.sampler.moves import noise
from pbayes.sampler.moves.walks import prior_walk
from pbayes.sampler.state import ChainState, PatchList, Rules


def log_density_of_log(distribution: Distribution, log_value: Array) -> Array:
    """Return the log density of the logarithm of a positive number."""
    return distribution.log_prob(jnp.exp(log_value)) + log_value


def log_slot_prior(
    prior: ListPrior, log_scale: Array, effect_scale: Array, is_pair: Bool[Array, "..."]
) -> Array:
    """Return the log density of the logarithm of an effect's scale τ, or of a pair's."""
    of_effect = log_density_of_log(prior.column_scale, log_scale - jnp.log(effect_scale))
    return jnp.where(is_pair, log_density_of_log(prior.pair_scale, log_scale), of_effect)


def redraw_hyperparameters(data: ChainData, state: ChainState, key: Array) -> ChainState:
    """Return the state with each redrawn in turn, and then the idle rules from their new prior."""
    lists, shared, rules = state.lists, state.hyperparameters, state.lists.rules
    n_scales = lists.level_scale.shape[1] + lists.slots.scale.shape[1]
    key, theta_key = jax.random.split(key)
    for_effects, for_numbers, for_shares, for_terms = noise.uniforms(
        key,
        (noise.FOR_REDRAW, len(lists.intercept), n_scales),
        (4, noise.FOR_REDRAW),
        (noise.FOR_GAMMA, len(shared.log_shares)),
        rules.terms.shape,
    )
    lists, effect_scale = _redraw_effect_scales(
        data, lists, shared.effect_scale, for_effects, for_numbers[0]
    )
    concentration, log_shares = _redraw_shares(
        data, rules, shared.concentration, for_numbers[1], for_shares
    )
    scale = _redraw_scale(data.prior, rules, shared.scale, for_numbers[2])
    in_use = _redraw_in_use(data, rules.is_on, shared.in_use, for_numbers[3])

    term_prior = term_probabilities(data.terms, log_shares, data.prior.empty_rate)
    terms = jnp.where(rules.is_on[..., None], rules.terms, noise.choice(term_prior, for_terms))
    idle_theta = scale * data.prior.theta.sample(theta_key, rules.theta.shape).astype(scale.dtype)
    rules = Rules(terms, rules.is_on, jnp.where(rules.is_on, rules.theta, idle_theta))
    shared = Hyperparameters(scale, in_use, concentration, log_shares, effect_scale)
    return replace(state, lists=replace(lists, rules=rules), hyperparameters=shared)


def _redraw_effect_scales(
    data: ChainData, lists: PatchList, effect_scale: Array, for_each: Array, for_shared: Array
) -> tuple[PatchList, Array]:
    """Return the lists with each τ redrawn given its θ, and their shared scale given them all."""
    levels, tables, slots = data.levels, data.tables, lists.slots
    n_small = len(levels.n_cells)
    squares = jnp.zeros_like(lists.level_scale).at[:, levels.effect].add(lists.levels**2)
    count = jnp.broadcast_to(levels.n_cells, squares.shape)
    if len(tables.n_cells):

        def of_slot(theta: Array, n_linked: Array) -> Array:
            return jnp.sum(prior_walk(jnp.float32(1), n_linked, len(theta)).whiten(theta) ** 2)

        of_slots = jax.vmap(jax.vmap(of_slot))(slots.theta, tables.n_linked[slots.table])
        n_cells = tables.n_cells[slots.table] * slots.is_on
        if slots.log_shares is not None:
            # Of a monotone walk, τ is the deviation of the first cell, of the rise and of any gap.
            n_linked, is_monotone = tables.n_linked[slots.table], data.directions(slots.table) != 0
            first = slots.theta[..., 0]
            last = jnp.take_along_axis(slots.theta, n_linked[..., None] - 1, axis=-1)[..., 0]
            of_gap = jnp.sum(
                slots.theta**2, -1, where=jnp.arange(tables.width) >= n_linked[..., None]
            )
            of_slots = jnp.where(is_monotone, first**2 + (last - first) ** 2 + of_gap, of_slots)
            n_cells = jnp.where(is_monotone & slots.is_on, n_cells - n_linked + 2, n_cells)
        squares, count = jnp.hstack([squares, of_slots]), jnp.hstack([count, n_cells])
    is_pair = jnp.arange(count.shape[1]) >= n_small + len(tables.n_cells)

    def of_each(log_scale: Array) -> Array:
        of_thetas = -count * log_scale - squares * jnp.exp(-2 * log_scale) / 2
        return of_thetas + log_slot_prior(data.prior, log_scale, effect_scale, is_pair)

    log_scale = jnp.log(jnp.hstack([lists.level_scale, slots.scale]))
    # Until its θ first move they are all zero, and would draw the scale down without end.
    is_moved = (count > 0) & (squares > 0)
    redrawn = noise.redraw(of_each, log_scale, (1 + 2 * count) ** -0.5, for_each)
    log_scale = jnp.where(is_moved, redrawn, log_scale)
    is_counted = (count > 0) & ~is_pair

    def of_shared(log_shared: Array) -> Array:
        each = log_density_of_log(data.prior.column_scale, log_scale - log_shared[:, None, None])
        own = log_density_of_log(data.prior.effect_scale, log_shared)
        return own + jnp.where(is_counted, each, 0).sum(axis=(1, 2))

    width = (1 + is_counted.sum()) ** -0.5
    log_shared = noise.redraw(of_shared, jnp.log(effect_scale), width, for_shared)
    scale = jnp.exp(log_scale)
    slots = replace(slots, scale=scale[:, n_small:])
    return replace(lists, level_scale=scale[:, :n_small], slots=slots), jnp.exp(log_shared)


def _redraw_scale(prior: ListPrior, rules: Rules, scale: Array, uniform: Array) -> Array:
    is_on, theta = rules.is_on.ravel(), rules.theta.ravel()

    def log_density(log_scale: Array) -> Array:
        each = prior.theta.log_prob(theta * jnp.exp(-log_scale)[:, None]) - log_scale[:, None]
        return log_density_of_log(prior.scale, log_scale) + jnp.where(is_on, each, 0).sum(axis=1)

    width = (1 + 2 * is_on.sum()) ** -0.5
    return jnp.exp(noise.redraw(log_density, jnp.log(scale), width, uniform))


def _redraw_in_use(data: ChainData, is_on: Array, in_use: Array, uniform: Array) -> Array:
    n_on, n_off = is_on.sum(), data.room.sum() - is_on.sum()

    def log_density(logit: Array) -> Array:
        # Each count is one higher, for the change of variable.
        of_rules = (n_on + 1) * jax.nn.log_sigmoid(logit) + (n_off + 1) * jax.nn.log_sigmoid(-logit)
        is_resolved = jnp.abs(logit) < 15  # beyond this, float32 rounds the share to 1
        own = data.prior.in_use.log_prob(jax.nn.sigmoid(logit))
        return jnp.where(is_resolved, of_rules + own, -jnp.inf)

    width = jnp.sqrt(1 / (n_on + 1) + 1 / (n_off + 1))
    logit = noise.redraw(log_density, jnp.log(in_use) - jnp.log1p(-in_use), width, uniform)
    return jax.nn.sigmoid(logit)


def _redraw_shares(
    data: ChainData,
    rules: Rules,
    concentration: Array,
    for_concentration: Array,
    for_shares: Array,
) -> tuple[Float[Array, ""], Float[Array, "columns"]]:
    """Return a concentration drawn with the shares integrated out, and conjugate log shares."""
    has_terms = data.terms.has_terms
    n_columns = jnp.maximum(has_terms.sum(), 1)
    is_filled = rules.is_on[..., None] & (rules.terms > 0)
    uses = jnp.zeros(len(has_terms), jnp.float32).at[data.terms.column[rules.terms]].add(is_filled)

    def log_density(log_value: Array) -> Array:
        value = jnp.exp(log_value)[:, None]
        # The Dirichlet-multinomial, with the term of the total as a last column.
        before = value * jnp.append(jnp.ones_like(uses), n_columns)
        each = _log_rising(before, jnp.append(uses, uses.sum()))
        own = log_density_of_log(data.prior.concentration, log_value)
        return own + each @ jnp.append(jnp.ones_like(uses), -1)

    width = 1.5 * (1 + n_columns) ** -0.5
    log_value = noise.redraw(log_density, jnp.log(concentration), width, for_concentration)
    log_shares = noise.log_gamma(jnp.exp(log_value) + uses, for_shares)
    return jnp.exp(log_value), jnp.where(
        has_terms, jax.nn.log_softmax(log_shares, where=has_terms), 0
    )


def _log_rising(start: Array, count: Array) -> Array:
    """Return log Γ(start + count) / Γ(start). Far out, float32 needs Stirling's formula."""
    stirling = (start - 0.5) * jnp.log1p(count / start) + count * (jnp.log(start + count) - 1)
    return jnp.where(start > 1e4, stirling, gammaln(start + count) - gammaln(start))
