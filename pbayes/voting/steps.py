"""The definition of ordered, clustered voting. `clustered_voting` is the whole algorithm.

Steps and formulas are numbered as in Puuronen, Terziyan and Omelayenko, "Rational Ordering and
Clustering of Examples for Incremental Learning". There are d examples, n voters and K clusters.
Oᵢⱼ is the class that voter j names for example i, or NaN if it abstains, and rⱼ is its weight.
`pbayes.voting.run` gives the same results by the tuned code in `_fast`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from pbayes._jax import eager_float64, pytree
from pbayes.errors import InputError
from pbayes.voting.protocol import State, Tally, WeightRule, check_parameter

Opinions = Float[Array, "examples voters"]
Chances = Float[Array, "examples classes"]

INITIAL_WEIGHT = 0.5


@eager_float64
def clustered_voting(
    opinions: Opinions,
    budget: int,
    labels: Float[Array, " examples"] | None = None,
    *,
    ordinal: bool = True,
    rule: WeightRule | None = None,
    classes: Float[Array, " classes"] | None = None,
) -> tuple[Int[Array, " examples"], Float[Array, " examples"], Float[Array, "clusters+1 voters"]]:
    """Return each example's cluster and decision, and the weights at first and after each cluster.

    The ``budget`` is the most recalculations of the weights that may be made. The other arguments
    are as for `pbayes.voting.run`, with numbers for classes. Their defaults are the paper's.

    >>> opinions = [[6, 12, 2, 8], [5, 5, 5, 5], [4, 5, 5, 7], [13, 4, 2, 1]]
    >>> cluster, decisions, weights = clustered_voting(opinions, budget=2)
    >>> cluster.tolist(), decisions.tolist(), weights[1].round(2).tolist()
    ([1, 1, 1, 0], [6.0, 5.0, 4.0, 13.0], [0.83, 0.39, 0.39, 0.39])
    """
    opinions, rule = jnp.asarray(opinions, float), rule or Bounded()
    classes = jnp.unique(opinions[~jnp.isnan(opinions)]) if classes is None else classes

    # Step 1: select the number of weight recalculations.
    n_clusters = min(budget, len(opinions))

    # Step 2: order the examples by how much the voters differ on them.
    variance = ordinal_variance(opinions) if ordinal else nominal_variance(opinions)
    order = hardest_first(variance)

    # Step 3: assign them, in that order, to clusters of about equal total disagreement.
    cluster = cut(jnp.sqrt(variance)[order], n_clusters)[jnp.argsort(order)]

    # Section 2: vote on one cluster after another, and recalculate the weights after each.
    membership = jax.nn.one_hot(cluster, n_clusters, axis=0)
    state = rule.init(opinions.shape[1], len(classes))
    chosen, weights, _ = scan_clusters(rule, state, opinions, labels, classes, membership)
    return cluster, jnp.where(chosen.any(axis=1), classes[chosen.argmax(axis=1)], jnp.nan), weights


def ordinal_variance(opinions: Opinions) -> Float[Array, " examples"]:
    """Step 2, formula 5: sᵢ² = (m Σⱼ Oᵢⱼ² − (Σⱼ Oᵢⱼ)²) / m², over the m opinions given.

    >>> ordinal_variance(jnp.array([[6.0, 12, 2, 8], [1, 3, jnp.nan, jnp.nan]])).tolist()
    [13.0, 1.0]
    """
    m = jnp.maximum(jnp.sum(~jnp.isnan(opinions), axis=1), 1)
    above_least = jnp.nan_to_num(opinions - jnp.nanmin(opinions, axis=1, keepdims=True))
    return jnp.maximum(m * (above_least**2).sum(axis=1) - above_least.sum(axis=1) ** 2, 0) / m**2


def nominal_variance(opinions: Opinions) -> Float[Array, " examples"]:
    """Step 2 for classes without an order: sᵢ² = 1 − Σ share², the chance that two opinions differ.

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

    That aims each cluster's sum (formula 6) at an equal share (formula 4), and gives the paper's
    Table 2. With clusters enough for all examples (step 3.1), or no disagreement, each sᵢ is 1.

    >>> cut(jnp.array([4.0, 2, 1, 1]), 2).tolist()
    [0, 1, 1, 1]
    """
    s = jnp.where((n_clusters >= len(s)) | (s.sum() == 0), 1, s)
    k = min(n_clusters, len(s))
    return jnp.minimum(k * (jnp.cumsum(s) - s / 2) // s.sum(), k - 1).astype(int)


def vote(rule: WeightRule, state: Any, opinions: Opinions, classes: Array) -> Chances:
    """The vote: 1 for the class c with the most support, by default Σⱼ rⱼ [Oᵢⱼ = c], and else 0.

    Of classes that tie, the one that the first voter backs wins.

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
    """Formula 2's conⱼ = Σᵢ [Oᵢⱼ differs from the target], for the E examples inside a cluster.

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
    """Formulas 2 and 3: Δrⱼ = η δⱼ μ (μ − conⱼ) / E², for δⱼ = rⱼ (n − rⱼ) / (n − 1).

    μ is the mean of con, and the step η is 1 in the paper.

    >>> tally = Tally(size=2, answered=jnp.array([2.0, 2]), conflicts=jnp.array([0.0, 2]))
    >>> weight_change(jnp.array([0.5, 0.5]), tally).tolist()
    [0.1875, -0.1875]
    """
    n, mean = len(r), tally.mean_rate
    delta = r * (n - r) / (n - 1)
    return step * delta * mean * (mean * tally.present - tally.rates)


@pytree
class Bounded(WeightRule):
    """The paper's rule (formulas 1 to 3), with E² for the divisor that it leaves undefined.

    rⱼ ← rⱼ + η · rⱼ (n − rⱼ) / (n − 1) · μ (μ − conⱼ) / E²

    Parameters
    ----------
    step
        η. Up to n / (n − 1), the weights provably stay between 0 and n.
    initial
        The first weights: one number, or one for each voter.
    """

    step: ArrayLike = 1.0
    initial: ArrayLike = INITIAL_WEIGHT

    def init(self, n_members: int, n_classes: int | None) -> State:
        """The initial weights."""
        check_parameter("step", self.step, 0, self._largest_step(n_members), closed=True)
        check_parameter("initial", self.initial, 0, n_members)
        if np.shape(self.initial) not in ((), (n_members,)):
            raise InputError(
                f"initial has shape {np.shape(self.initial)}. "
                f"Give one weight, or one for each of the {n_members} voters."
            )
        return {"weights": jnp.ones(n_members) * jnp.asarray(self.initial)}

    def update(self, state: State, tally: Tally) -> State:
        """Formula 1: reward the voters with fewer conflicts than the mean, and punish the rest."""
        return {"weights": state["weights"] + weight_change(state["weights"], tally, self.step)}

    def weights(self, state: State) -> Array:
        """The weights r."""
        return state["weights"]

    def in_range(self, weights: Array) -> Array:
        """Whether every weight lies between 0 and n."""
        return ((weights >= 0) & (weights <= weights.shape[-1])).all()

    def _largest_step(self, n_members: int) -> float:
        return n_members / (n_members - 1)


def update(rule: WeightRule, state: Any, tally: Tally, is_due: ArrayLike = True) -> Any:
    """Return the state after a cluster. One that has nothing to teach leaves it as it is."""
    is_due = is_due & (tally.size > 0)

    # A discarded update may have divided by zero. This keeps its NaN out of the gradients.
    def guarded(leaf: Array) -> Array:
        return jnp.where(is_due, leaf, jax.lax.stop_gradient(leaf))

    updated = jax.tree.map(guarded, rule).update(jax.tree.map(guarded, state), tally)
    return jax.tree.map(functools.partial(jnp.where, is_due), updated, state)


def scan_clusters(
    rule: WeightRule,
    state: Any,
    opinions: Opinions,
    labels: Float[Array, " examples"] | None,
    classes: Float[Array, " classes"],
    membership: Float[Array, "clusters examples"],
    vote: Callable[[WeightRule, Any, Opinions, Array], Chances] = vote,
) -> tuple[Chances, Float[Array, "clusters+1 voters"], Any]:
    """Vote and update on each cluster in turn, and return the decisions, weights and last state.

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
