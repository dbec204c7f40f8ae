"""The sequence in which examples are voted on (the paper's step 2)."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Int

from pbayes._jax import IN_BOUNDS
from pbayes.errors import check_choice
from pbayes.voting.protocol import Ordering, WeightRule
from pbayes.voting.rules import BetaAccuracy, DirichletConfusion
from pbayes.voting.steps import hardest_first


@jax.jit
def descending(variance: Array, key: Array) -> Array:
    """The most disputed examples first, as the paper proposes. Ties keep their input order."""
    return hardest_first(variance)


@jax.jit
def ascending(variance: Array, key: Array) -> Array:
    """The least disputed examples first. Ties keep their input order."""
    return jnp.argsort(variance, stable=True)


@jax.jit
def original(variance: Array, key: Array) -> Array:
    """The input order."""
    return jnp.arange(len(variance))


@jax.jit
def random(variance: Array, key: Array) -> Array:
    """A shuffle that depends on neither the precision nor rows appended as padding."""

    def draw(example: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, example), dtype=jnp.uint32)

    return jnp.argsort(jax.vmap(draw)(jnp.arange(len(variance))), stable=True)


ORDERINGS: dict[str, Ordering] = {
    "descending": descending,
    "ascending": ascending,
    "original": original,
    "random": random,
}
#: The three that the paper compares.
PAPERS_ORDERINGS = ("descending", "ascending", "original")
#: Stands for the ordering that suits the rule and what it learns from.
AUTO = "auto"


def choose_ordering(name: str, rule: WeightRule, has_labels: bool) -> str:
    """Return the name of the ordering to use: ``name`` itself, unless it is ``"auto"``.

    That is the paper's descending order, except for a Bayesian rule without labels. Such a rule
    counts the vote's own decisions as evidence for good, so it has to meet the surest ones first.

    >>> [choose_ordering("auto", BetaAccuracy(), has_labels) for has_labels in (True, False)]
    ['descending', 'ascending']
    """
    if check_choice("ordering", name, [*ORDERINGS, AUTO]) != AUTO:
        return name
    is_bayesian = isinstance(rule, BetaAccuracy | DirichletConfusion)
    return "ascending" if is_bayesian and not has_labels else "descending"


def in_input_order(values: Array, order: Int[Array, " examples"]) -> Array:
    """Undo an ordering: ``values[i]`` belongs to example ``order[i]``.

    >>> in_input_order(jnp.array([10, 20, 30]), jnp.array([2, 0, 1])).tolist()
    [20, 30, 10]
    """
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True, **IN_BOUNDS)
