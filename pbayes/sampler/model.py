"""The model: a prior over whole classifiers, and the scores that one of them gives.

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

`pbayes.exact.list_model` says the same in NumPyro.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int

from pbayes._arrays import Floats, Integers
from pbayes._jax import pytree
from pbayes.sampler.design import ListDesign
from pbayes.sampler.likelihood import Likelihood

#: The places in a rule, and so the most terms in its condition.
N_PLACES = 4


@pytree
class ListPrior:
    """The default prior over classifiers. Pass the parts that are to differ.

    Attributes
    ----------
    theta
        The distribution of a rule's θ divided by ``scale``, on the whole real line.
    scale
        That of the size of a typical rule.
    in_use
        That of the share of a list's ``n_patches`` rules that are in use.
    concentration
        That of the Dirichlet concentration of each column's share. Below 1 the shares are sparse.
    effect_scale, column_scale
        That of the size of a typical column's effect, and that of one column's size divided by it.
    pair_scale
        That of the size of a pair's effect.
    empty_rate, pair_rate
        The probability that a place in a rule is empty, and that a pair is in use.
    intercept_scale
        The standard deviation of an intercept.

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


@dataclass(frozen=True, eq=False)
class ListPosterior:
    """The model with its data: all that a sampler must be told.

    Attributes
    ----------
    y, weight
        Each row's label, and the power to which its likelihood is raised.
    start
        The scores, lists by rows, to which those of a classifier are added.
    n_rules, n_pairs
        The most rules and pairs that one list can have in use.
    n_parameters
        How many parameters the likelihood learns.
    """

    design: ListDesign
    y: Integers
    weight: Floats
    start: Floats
    prior: ListPrior
    likelihood: Likelihood
    n_rules: int
    n_pairs: int
    n_parameters: int


class Lists(NamedTuple):
    """One classifier. Draws of many have further axes in front.

    Attributes
    ----------
    terms, is_on, theta
        Each rule's terms (0 in an empty place), whether it is in use, and its θ.
    effects
        The θ of every cell of every effect, in the order of the design.
    pair_gate, pair_effect, pair_is_on, pair_theta
        Each pair's gate (a term), the effect whose column it splits by, whether it is in use, and
        its θ for each code.
    parameters
        Those of the likelihood.
    """

    intercept: Float[Array, "*draws lists"]
    terms: Int[Array, "*draws lists rules places"]
    is_on: Bool[Array, "*draws lists rules"]
    theta: Float[Array, "*draws lists rules"]
    effects: Float[Array, "*draws lists cells"]
    pair_gate: Int[Array, "*draws lists pairs"]
    pair_effect: Int[Array, "*draws lists pairs"]
    pair_is_on: Bool[Array, "*draws lists pairs"]
    pair_theta: Float[Array, "*draws lists pairs codes"]
    parameters: Float[Array, "*draws parameters"]


def term_probabilities(terms: Any, shares: Float[Array, "columns"], empty_rate: Any) -> Array:
    """The probability of each term in one place, given the columns' shares."""
    filled = (1 - empty_rate) * shares[terms.column] * terms.share
    return filled.at[0].set(empty_rate)


def scores(design: ListDesign, classifier: Lists) -> Float[Array, "lists rows"]:
    """The scores of one classifier on the design's rows, as the formula above has them."""
    meets = jnp.asarray(design.meets())
    codes = jnp.asarray(design.codes[design.effects.column], int)

    covers = meets[classifier.terms].all(axis=2) & classifier.is_on[..., None]
    rules = (classifier.theta[..., None] * covers).sum(axis=1)

    effects = classifier.effects[:, design.effects.first_cell[:, None] + codes].sum(axis=1)

    gates = (meets - design.terms.covered[:, None])[classifier.pair_gate]
    by_row = jnp.take_along_axis(classifier.pair_theta, codes[classifier.pair_effect], axis=2)
    pairs = (classifier.pair_is_on[..., None] * gates * by_row).sum(axis=1)

    return classifier.intercept[:, None] + rules + effects + pairs
