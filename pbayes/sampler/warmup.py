"""The warm-up: tempering, and a start at which only the rules learn.

Under the full weight of a large table, a chain could never leave the first conditions that it fits.
So the likelihood is raised to a power below 1, the inverse temperature, which rises geometrically
as in annealing: Neal (2001), "Annealed importance sampling", https://arxiv.org/abs/physics/9803008.

Where a few rules separate the classes, large effects may nearly do so too, and a chain that finds
those first never leaves them. So the first sweeps hold the effects at zero, and most rules in use.
Amounts cannot be separated. There the rules would only take on what an effect says better, so the
effects learn from the start.
"""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array

from pbayes.sampler.data import ChainData
from pbayes.sampler.state import FIRST_SCALE, ChainState

#: The rows start with this total weight, and reach their own after this share of the warm-up.
_FIRST_WEIGHT, _TEMPERED_SHARE = 200, 0.6
#: Until then, and while their total weight is below this, only the rules learn.
_RULES_FIRST_WEIGHT = 2000
#: Meanwhile the effects have this scale, and this share of the rules is in use.
_HELD_SCALE, _HELD_IN_USE = 1e-3, 0.9
#: So many sweeps after the tempering, the tuning has slowed to a half. It never slows below this.
_HALF_RATE_AFTER, _SLOWEST_RATE = 5, 0.2


def before_sweep(
    data: ChainData, state: ChainState, index: Array, n_warmup: Array
) -> tuple[ChainData, ChainState]:
    """Return the tempered data for sweep ``index``, and the state from which it starts."""
    is_held = _are_effects_held(data, index, n_warmup)
    in_use = jnp.where(is_held, _HELD_IN_USE, state.hyperparameters.in_use)
    state = replace(state, hyperparameters=replace(state.hyperparameters, in_use=in_use))
    weight = data.weight * _inverse_temperature(data, index, n_warmup)
    tempered = replace(data, weight=weight, holds_effects=is_held & data.rules_first)
    return tempered, _with_effect_scales(state, _HELD_SCALE, where=tempered.holds_effects)


def after_sweep(data: ChainData, state: ChainState, index: Array, n_warmup: Array) -> ChainState:
    """Return the state with the effects let go, if sweep ``index`` was the last to hold them."""
    was_held, stays_held = (_are_effects_held(data, i, n_warmup) for i in (index, index + 1))
    return _with_effect_scales(state, FIRST_SCALE, where=was_held & ~stays_held & data.rules_first)


def adaptation_rate(index: Array, n_warmup: Array) -> Array:
    """Return how fast sweep ``index`` tunes the moves. It slows, so that no last accident stays."""
    since = jnp.maximum(index - jnp.float32(_TEMPERED_SHARE) * n_warmup, 0)
    return jnp.maximum(1 / (1 + since / _HALF_RATE_AFTER), _SLOWEST_RATE)


def _inverse_temperature(data: ChainData, index: Array, n_warmup: Array) -> Array:
    length = jnp.float32(_TEMPERED_SHARE) * n_warmup
    remaining = jnp.where(index < length, 1 - index / length, 0)
    return jnp.minimum(_FIRST_WEIGHT / data.weight.sum(), 1) ** remaining


def _are_effects_held(data: ChainData, index: Array, n_warmup: Array) -> Array:
    weight = data.weight.sum() * _inverse_temperature(data, index, n_warmup)
    return (index < jnp.float32(_TEMPERED_SHARE) * n_warmup) & (weight < _RULES_FIRST_WEIGHT)


def _with_effect_scales(state: ChainState, scale: float, where: Array) -> ChainState:
    lists, shared = state.lists, state.hyperparameters
    slots = replace(lists.slots, scale=jnp.where(where, scale, lists.slots.scale))
    lists = replace(lists, slots=slots, level_scale=jnp.where(where, scale, lists.level_scale))
    shared = replace(shared, effect_scale=jnp.where(where, scale, shared.effect_scale))
    return replace(state, lists=lists, hyperparameters=shared)
