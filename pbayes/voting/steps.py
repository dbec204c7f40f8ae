"""The definition of ordered, clustered voting: its six steps, and the loop that joins them.

There are d examples, n voters and K clusters. Oᵢⱼ is the class that voter j names for example i,
or NaN if it abstains. The formulas are numbered as in Puuronen, Terziyan and Omelayenko's paper.
`pbayes.voting.run` gives the same results by the tuned code in `_fast`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from pbayes.voting.protocol import Tally, WeightRule

Opinions = Float[Array, "examples voters"]
Chances = Float[Array, "examples classes"]


def ordinal_variance(opinions: Opinions) -> Float[Array, " examples"]:
    """Step 1, formula 5: sᵢ² = (m Σⱼ Oᵢⱼ² − (Σⱼ Oᵢⱼ)²) / m², over the m opinions given.

    >>> ordinal_variance(jnp.array([[6.0, 12, 2, 8], [1, 3, jnp.nan, jnp.nan]])).tolist()
    [13.0, 1.0]
    """
    m = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    above_least = jnp.nan_to_num(opinions - jnp.nanmin(opinions, axis=1, keepdims=True))
    return jnp.maximum(m * (above_least**2).sum(axis=1) - above_least.sum(axis=1) ** 2, 0) / m**2


def nominal_variance(opinions: Opinions) -> Float[Array, " examples"]:
    """Step 1 for classes without an order: sᵢ² = 1 − Σ share², the chance that two opinions differ.

    >>> nominal_variance(jnp.array([[0.0, 0, 1, 2], [7, 7, jnp.nan, 7]])).tolist()
    [0.625, 0.0]
    """
    m = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    differing_pairs = jnp.sum(opinions[:, :, None] > opinions[:, None, :], axis=2).sum(axis=1)
    return 2 * differing_pairs.astype(opinions.dtype) / m**2


def hardest_first(variance: Float[Array, " examples"]) -> Int[Array, " examples"]:
    """Step 2: the examples' indices, so that s₁ ≥ s₂ ≥ … Ties keep their input order.

    >>> hardest_first(jnp.array([0.1, 0.5, 0.1])).tolist()
    [1, 0, 2]
    """
    return jnp.argsort(-variance, stable=True)


def cut(s: Float[Array, " examples"], n_clusters: int) -> Int[Array, " examples"]:
    """Step 3: example i of the sequence joins cluster ⌊K (s₁ + … + sᵢ₋₁ + sᵢ / 2) / Σ s⌋.

    If there are clusters enough for all examples, or nobody disagrees, every sᵢ counts as 1.

    >>> cut(jnp.array([4.0, 2, 1, 1]), 2).tolist()
    [0, 1, 1, 1]
    """
    s = jnp.where((n_clusters >= len(s)) | (s.sum() == 0), 1, s)
    k = min(n_clusters, len(s))
    return jnp.minimum(k * (jnp.cumsum(s) - s / 2) // s.sum(), k - 1).astype(int)


def vote(rule: WeightRule, state: Any, opinions: Opinions, classes: Array) -> Chances:
    """Step 4: 1 for the class c with the most support, by default Σⱼ rⱼ [Oᵢⱼ = c], and else 0.

    Of classes that tie, the one that the first voter backs wins.

    >>> from pbayes.voting import Bounded
    >>> state = {"weights": jnp.array([1.5, 0.5, 0.5])}
    >>> vote(Bounded(), state, jnp.array([[0.0, 1, 1]]), jnp.arange(2.0)).tolist()
    [[1.0, 0.0]]
    """
    backs = opinions[:, :, None] == classes
    is_backed = backs.any(axis=1)
    can_win = is_backed.any(axis=1, keepdims=True) if rule.needs_classes else is_backed
    support = jax.vmap(rule.support, (None, 0, None))(state, opinions, classes)
    most = support.max(axis=1, keepdims=True, where=can_win, initial=-jnp.inf)
    is_best = can_win & jnp.isclose(support, most, rtol=64 * jnp.finfo(most.dtype).eps, atol=0)
    first_backer = jnp.where(is_backed, backs.argmax(axis=1), opinions.shape[1])
    winner = jnp.where(is_best, first_backer, jnp.inf).argmin(axis=1)
    return jax.nn.one_hot(winner, len(classes), dtype=opinions.dtype) * is_best


def count_conflicts(
    opinions: Opinions, targets: Chances, classes: Array, inside: Array, by_class: bool = False
) -> Tally:
    """Step 5: conⱼ = Σᵢ [Oᵢⱼ differs from the target], over the E examples ``inside`` a cluster.

    >>> opinions, targets = jnp.array([[0.0, 1, 1], [0, 0, jnp.nan]]), jnp.array([[0.0, 1], [0, 1]])
    >>> count_conflicts(opinions, targets, jnp.arange(2.0), jnp.ones(2)).conflicts.tolist()
    [2.0, 1.0, 0.0]
    """
    total = functools.partial(jnp.einsum, precision="highest")
    answered, backs = ~jnp.isnan(opinions), opinions[:, :, None] == classes
    inside = inside * answered.any(axis=1)
    agreement = (backs * targets[:, None]).sum(axis=2)
    return Tally(
        size=inside.sum(),
        answered=total("i,ij->j", inside, answered),
        conflicts=total("i,ij->j", inside, answered - agreement),
        targets=total("i,it->t", inside, targets) if by_class else None,
        confusion=total("i,it,ijc->jtc", inside, targets, backs) if by_class else None,
    )


def weight_change(r: Float[Array, " voters"], tally: Tally, step: ArrayLike = 1.0) -> Array:
    """Step 6, formulas 1 to 3: rⱼ grows by η δⱼ μ (μ − conⱼ) / E², for δⱼ = rⱼ (n − rⱼ) / (n − 1).

    μ is the mean of con. This is the update of the rule `Bounded`; other rules have their own.

    >>> tally = Tally(size=2, answered=jnp.array([2.0, 2]), conflicts=jnp.array([0.0, 2]))
    >>> weight_change(jnp.array([0.5, 0.5]), tally).tolist()
    [0.1875, -0.1875]
    """
    n, mean = len(r), tally.mean_rate
    delta = r * (n - r) / (n - 1)
    return step * delta * mean * (mean * tally.present - tally.rates)


def update(rule: WeightRule, state: Any, tally: Tally) -> Any:
    """Step 6 under any rule. A cluster that has nothing to teach leaves the state as it is."""
    return jax.tree.map(
        functools.partial(jnp.where, tally.size > 0), rule.update(state, tally), state
    )


def scan_clusters(
    rule: WeightRule,
    state: Any,
    opinions: Opinions,
    labels: Float[Array, " examples"] | None,
    classes: Float[Array, " classes"],
    membership: Float[Array, "clusters examples"],
    vote: Callable[[WeightRule, Any, Opinions, Array], Chances] = vote,
) -> tuple[Chances, Float[Array, "clusters+1 voters"], Any]:
    """Steps 4 to 6 on each cluster in turn, which give the decisions, weights and last state.

    The targets are the labels, or else the decisions. `relax` passes fractional memberships, and
    a soft ``vote``. Each turn looks at every example, so the work grows with K · d.
    """

    def turn(carry: tuple[Any, Array], inside: Array) -> tuple[tuple[Any, Array], Array]:
        state, decisions = carry
        targets = vote(rule, state, opinions, classes)
        decisions += inside[:, None] * targets
        if labels is not None:
            targets, inside = labels[:, None] == classes, inside * ~jnp.isnan(labels)
        tally = count_conflicts(opinions, targets * 1.0, classes, inside, rule.needs_classes)
        return (update(rule, state, tally), decisions), rule.weights(state)

    undecided = jnp.zeros_like(vote(rule, state, opinions, classes))
    (state, decisions), weights = jax.lax.scan(turn, (state, undecided), membership)
    return decisions, jnp.vstack([weights, rule.weights(state)]), state
