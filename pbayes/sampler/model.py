"""The model: a prior over lists of patches, the scores that they give, and the log density.

A likelihood reads one or more scores on each row. Each score has a list of its own::

    score(x) = intercept
             + Σ over the rules in use:  θ · [x meets the rule's four terms]
             + Σ over the effects:       θ[the code of x in the effect's column]
             + Σ over the pairs in use:  θ[the code of x in its column] · ([x meets its gate] − p)

A gate is a term, and p the share of the rows that meet it, so a pair leaves the mean of each level
to that level's effect. Every summand is a patch: a θ that is added where a condition holds.

A `ListDesign` says which terms and effects a table offers.
With the names of `ListPrior` in capitals, the prior is::

    rules     in_use ~ IN_USE,   each rule is in use with that probability
              concentration ~ CONCENTRATION,   shares ~ Dirichlet(concentration, ...)
              each of a rule's four places is empty with probability EMPTY_RATE; otherwise it
                  draws a column by its share, and then one of that column's terms
              scale ~ SCALE,   θ / scale ~ THETA

    effects   effect_scale ~ EFFECT_SCALE,   τ / effect_scale ~ COLUMN_SCALE   for each effect
              θ[code] ~ Normal(0, τ²)                    for a level, a gap, or the first bin
              θ[code] ~ Normal(θ[code − 1], τ² / steps)  for each further bin of a random walk

    pairs     each is in use with probability PAIR_RATE, and draws a gate and a column of many
              levels;   τ ~ PAIR_SCALE,   θ[code] ~ Normal(0, τ²)

    intercept ~ Normal(0, INTERCEPT_SCALE²),   and the likelihood's parameters ~ Normal(0, 1)

Constraints change the prior so that every patch, and hence every draw, obeys them::

    rules     read in order, a term is dropped if its column may not interact with those kept
              a threshold on a monotone column is turned to the side that the sign of θ allows

    effects   a monotone walk has   rise ~ HalfNormal(τ),
              shares ~ Dirichlet(STEP_CONCENTRATION / steps, ...),
              θ[code] = θ[code − 1] ± rise · shares[code]   for each further bin

    pairs     a gate is drawn among the terms whose column may interact with the pair's, and is
              never a threshold on a monotone column

The sparse Dirichlet shares of columns are those of Linero (2018), "Bayesian regression trees for
high-dimensional prediction and variable selection". A rise with shares is the monotonic effect of
Bürkner and Charpentier (2020), "Modelling monotonic effects of ordinal predictors in Bayesian
regression models". Unlike a sum of positive steps it has no drift, so it can be flat or kinked.
`pbayes.exact.list_model` says the same in NumPyro.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._jax import pytree
from pbayes.outcomes.likelihood import Likelihood
from pbayes.sampler.design import ListDesign

#: The places in a rule, and so the most terms in its condition.
N_PLACES = 4


@pytree
class ListPrior:
    """The default prior over lists. Pass the parts that are to differ.

    Attributes
    ----------
    theta
        The distribution of a rule's θ divided by ``scale``, on the whole real line.
    scale
        The distribution of the scale that the θ of all rules share.
    in_use
        The distribution of the probability that each of a list's ``n_patches`` rules is in use.
    concentration
        The distribution of the Dirichlet concentration of the columns' shares among the terms of
        rules. Below 1, a few columns take most of the terms.
    effect_scale, column_scale
        The distributions of the two factors of an effect's standard deviation τ: one that all
        effects share, and one for each.
    pair_scale
        The distribution of a pair's standard deviation τ.
    empty_rate, pair_rate
        The probability that a place in a rule is empty, and that a pair is in use.
    intercept_scale
        The standard deviation of an intercept.
    step_concentration
        The Dirichlet concentration of all the steps of a monotone walk together. With a small one
        it rises in a few jumps, and with a large one evenly.

    Examples
    --------
    >>> heavy_tails = ListPrior(theta=dist.StudentT(3.0))
    """

    theta: dist.Distribution = field(default_factory=lambda: dist.Normal(0.0, 1.0))
    scale: dist.Distribution = field(default_factory=lambda: dist.LogNormal(-1.0, 0.8))
    in_use: dist.Distribution = field(default_factory=lambda: dist.Beta(4.0, 2.0))
    concentration: dist.Distribution = field(default_factory=lambda: dist.LogNormal(0.0, 1.0))
    effect_scale: dist.Distribution = field(default_factory=lambda: dist.LogNormal(-2.0, 1.0))
    column_scale: dist.Distribution = field(default_factory=lambda: dist.LogNormal(0.0, 1.0))
    pair_scale: dist.Distribution = field(default_factory=lambda: dist.LogNormal(-1.2, 0.4))
    empty_rate: float = 0.2
    pair_rate: float = 0.02
    intercept_scale: float = 4.0
    step_concentration: float = 4.0


@dataclass(frozen=True, eq=False)
class ListPosterior:
    """The model with its data: all that a sampler must be told.

    Attributes
    ----------
    y
        Each row's outcome: integers or floats with the rows on the first axis, and any further
        axes. Only the likelihood reads it.
    weight
        The power to which each row's likelihood is raised.
    start
        The scores, lists by rows, to which those of the lists are added.
    distribution
        The likelihood as NumPyro states it: from scores and parameters to the rows' distribution.
        It records the expected outcome as a deterministic site.
    log_constant
        What ``likelihood`` leaves out of the log likelihood, as nothing unknown changes it.
    room, n_pairs
        The most rules that each list can have in use, and the most pairs that any can.
    n_parameters
        How many parameters the likelihood learns.
    rules_first
        Whether the rules learn before the effects do. See `pbayes.sampler.warmup`.
    """

    design: ListDesign
    y: NDArray[Any]
    weight: Floats
    start: Floats
    prior: ListPrior
    likelihood: Likelihood
    distribution: Callable[[Array, Array], dist.Distribution]
    log_constant: float
    room: tuple[int, ...]
    n_pairs: int
    n_parameters: int
    rules_first: bool

    @property
    def n_rules(self) -> int:
        """The length to which every list of rules is padded."""
        return max(self.room)

    @property
    def has_room(self) -> NDArray[np.bool_]:
        """Which rules may be in use, as lists by rules."""
        return np.arange(self.n_rules) < np.array(self.room)[:, None]


class Lists(NamedTuple):
    """The patches of every list, in one draw. Many draws have further axes in front.

    Attributes
    ----------
    terms, is_on, theta
        Each rule's terms as drawn (0 in an empty place), whether it is in use, and its θ.
    effects, effect_tau
        The θ of every cell of every effect, in the order of the design, and each effect's τ.
    pair_gate, pair_effect, pair_is_on, pair_theta, pair_tau
        Each pair's gate (a term), the effect whose column it splits by, whether it is in use, its
        θ for each code, and its τ.
    parameters
        The parameters of the likelihood.
    step_log_shares
        In a monotone walk, the share of its rise in the step to each cell. None if there is none.
    """

    intercept: Float[Array, "*draws lists"]
    terms: Int[Array, "*draws lists rules places"]
    is_on: Bool[Array, "*draws lists rules"]
    theta: Float[Array, "*draws lists rules"]
    effects: Float[Array, "*draws lists cells"]
    effect_tau: Float[Array, "*draws lists effects"]
    pair_gate: Int[Array, "*draws lists pairs"]
    pair_effect: Int[Array, "*draws lists pairs"]
    pair_is_on: Bool[Array, "*draws lists pairs"]
    pair_theta: Float[Array, "*draws lists pairs codes"]
    pair_tau: Float[Array, "*draws lists pairs"]
    parameters: Float[Array, "*draws parameters"]
    step_log_shares: Float[Array, "*draws lists cells"] | None = None

    def with_acting_terms(self, design: ListDesign) -> "Lists":
        """Return the lists with the terms that make each rule's condition, under constraints."""
        pushes = design.constraints.pushes(self.theta)
        return self._replace(terms=design.constraints.acting(self.terms, pushes))


@pytree
class Hyperparameters:
    """The parts of the prior that all lists share. A column without terms has a log share of 0."""

    scale: Float[Array, ""]
    in_use: Float[Array, ""]
    concentration: Float[Array, ""]
    log_shares: Float[Array, "columns"]
    effect_scale: Float[Array, ""]


def term_probabilities(terms: Any, log_shares: Float[Array, "columns"], empty_rate: Any) -> Array:
    """Return the probability of each term in one place, given the columns' shares."""
    column, share = jnp.asarray(terms.column), jnp.asarray(terms.share)
    filled = (1 - empty_rate) * jnp.exp(log_shares)[column] * share
    return filled.at[0].set(jnp.where(filled.any(), empty_rate, 1))


def gate_probabilities(design: ListDesign, effect: Int[Array, "*pairs"]) -> Array:
    """Return the probability of each term as the gate, for pairs that split by these effects."""
    column = jnp.asarray(design.effects.column)[effect]
    return design.constraints.gate_shares(jnp.asarray(design.terms.gate_share), column)


def scores(design: ListDesign, lists: Lists, codes: Any = None) -> Float[Array, "lists rows"]:
    """Return the scores of the formula above, on the design's rows or on rows with other codes.

    A code that the design's rows lack adds nothing as a level, and the walk's mean as a bin.
    """
    codes = jnp.asarray(design.codes if codes is None else codes)
    terms, effects = jax.tree.map(jnp.asarray, (design.terms, design.effects))
    first_cell, walk_shares = effects.first_cell, jnp.asarray(design.walk_shares)
    effect_of_cell = np.repeat(np.arange(len(first_cell)), design.effects.n_cells)

    def meets(term: Array) -> Array:
        code = codes[terms.column[term]]
        is_inside = (terms.low[term] <= code) & (code < terms.high[term])
        return (term == 0) | (is_inside & (code != terms.without[term]))

    def look_up(theta: Array, first: Any, effect: Array, otherwise: Any) -> Array:
        code = codes[effects.column[effect]].astype(jnp.int32)
        is_known = (code >= 0) & (code < effects.n_cells[effect])
        return jnp.where(is_known, theta[first + code], otherwise)

    def of_list(own: Lists) -> Array:
        def of_rule(rule: Array) -> Array:
            return own.is_on[rule] * own.theta[rule] * jax.vmap(meets)(own.terms[rule]).all(axis=0)

        def of_effect(effect: Array) -> Array:
            return look_up(own.effects, first_cell[effect], effect, means[effect])

        def of_pair(pair: Array) -> Array:
            gate, theta = own.pair_gate[pair], own.pair_is_on[pair] * own.pair_theta[pair]
            return look_up(theta, 0, own.pair_effect[pair], 0) * (meets(gate) - terms.covered[gate])

        means = jax.ops.segment_sum(own.effects * walk_shares, effect_of_cell, len(first_cell))
        score = jnp.full(codes.shape[1], own.intercept, float)
        score = _add_each(of_rule, len(own.theta), score)
        score = _add_each(of_effect, len(first_cell), score)
        return _add_each(of_pair, len(own.pair_gate), score)

    return jax.vmap(of_list)(lists.with_acting_terms(design)._replace(parameters=None))  # type: ignore[arg-type]


def log_density(posterior: ListPosterior, lists: Lists, shared: Hyperparameters) -> Array:
    """Return the log density of the model, which is the log posterior up to a constant.

    It is a density of the θ, the τ and the hyperparameters as they stand, and not of their ratios
    or logarithms. What an idle rule or pair holds changes no score, and is integrated out.
    """
    start, y, weight = map(jnp.asarray, (posterior.start, posterior.y, posterior.weight))
    total = start + scores(posterior.design, lists)
    by_row = posterior.likelihood.log_density(total, y, lists.parameters)
    return (
        jnp.sum(weight * by_row)
        + posterior.log_constant
        + _log_prior_of_rules(posterior, lists, shared)
        + _log_prior_of_effects(posterior.prior, posterior.design, lists, shared.effect_scale)
        + _log_prior_of_pairs(posterior.prior, posterior.design, lists)
        + norm.logpdf(lists.intercept, scale=posterior.prior.intercept_scale).sum()
        + norm.logpdf(lists.parameters).sum()
    )


def _log_prior_of_rules(posterior: ListPosterior, lists: Lists, shared: Hyperparameters) -> Array:
    prior, design = posterior.prior, posterior.design
    of_term = term_probabilities(design.terms, shared.log_shares, prior.empty_rate)
    in_use = jnp.log(shared.in_use) + jnp.log(of_term[lists.terms]).sum(axis=-1)
    in_use += prior.theta.log_prob(lists.theta / shared.scale) - jnp.log(shared.scale)
    n_columns, alpha = max(design.has_terms.sum(), 1), shared.concentration
    return (
        jnp.where(lists.is_on, in_use, jnp.log1p(-shared.in_use)).sum(where=posterior.has_room)
        + prior.in_use.log_prob(shared.in_use)
        + prior.scale.log_prob(shared.scale)
        + prior.concentration.log_prob(alpha)
        + _log_dirichlet(shared.log_shares, alpha, n_columns)
    )


def _log_prior_of_effects(
    prior: ListPrior, design: ListDesign, lists: Lists, effect_scale: Array
) -> Array:
    effects = design.effects
    effect = np.repeat(np.arange(len(effects.column)), effects.n_cells)
    code = np.arange(len(effect)) - effects.first_cell[effect]
    is_step = (code > 0) & (code < effects.n_linked[effect])
    mean = is_step * jnp.roll(lists.effects, 1, axis=1)
    deviation = (
        lists.effect_tau[:, effect] / np.where(is_step, effects.n_linked[effect] - 1, 1) ** 0.5
    )
    of_taus = prior.column_scale.log_prob(lists.effect_tau / effect_scale) - jnp.log(effect_scale)
    is_monotone = is_step & (design.walk_directions[:, effect] != 0)
    of_thetas = norm.logpdf(lists.effects, mean, deviation).sum(where=~is_monotone)
    of_thetas += _log_prior_of_monotone_steps(prior, design, lists)
    return prior.effect_scale.log_prob(effect_scale) + of_taus.sum() + of_thetas


def _log_prior_of_monotone_steps(prior: ListPrior, design: ListDesign, lists: Lists) -> Any:
    """Return the log density of the rise and the shares of every monotone walk."""
    total: Any = 0.0
    effects, directions = design.effects, design.walk_directions
    for index, effect in zip(*np.nonzero(directions), strict=True):
        assert lists.step_log_shares is not None
        first, n_steps = effects.first_cell[effect], effects.n_linked[effect] - 1
        theta, alpha = lists.effects[index], prior.step_concentration / n_steps
        rise = directions[index, effect] * (theta[first + n_steps] - theta[first])
        of_rise = jnp.log(2) + norm.logpdf(rise, scale=lists.effect_tau[index, effect])
        log_shares = lists.step_log_shares[index, first + 1 : first + 1 + n_steps]
        total += jnp.where(rise < 0, -jnp.inf, of_rise) + _log_dirichlet(log_shares, alpha, n_steps)
    return total


def _log_dirichlet(log_shares: Array, alpha: Any, count: Any) -> Array:
    """Return a symmetric Dirichlet's log density at shares that may be too small for a float."""
    return gammaln(count * alpha) - count * gammaln(alpha) + (alpha - 1) * log_shares.sum()


def _log_prior_of_pairs(prior: ListPrior, design: ListDesign, lists: Lists) -> Array | float:
    if not lists.pair_is_on.size:
        return 0.0
    n_cells = jnp.asarray(design.effects.n_cells)[lists.pair_effect]
    is_cell = jnp.arange(lists.pair_theta.shape[-1]) < n_cells[..., None]
    of_gates = gate_probabilities(design, lists.pair_effect)
    in_use = (
        jnp.log(prior.pair_rate / design.effects.can_pair.sum())
        + jnp.log(jnp.take_along_axis(of_gates, lists.pair_gate[..., None], axis=-1)[..., 0])
        + prior.pair_scale.log_prob(lists.pair_tau)
        + norm.logpdf(lists.pair_theta, scale=lists.pair_tau[..., None]).sum(axis=-1, where=is_cell)
    )
    return jnp.where(lists.pair_is_on, in_use, jnp.log1p(-prior.pair_rate)).sum()


def _add_each(summand: Callable[[Array], Array], count: int, total: Array) -> Array:
    """Return the total plus ``summand(i)`` for each i below the count, one in memory at a time."""
    return (
        jax.lax.fori_loop(0, count, lambda i, total: total + summand(i), total) if count else total
    )
