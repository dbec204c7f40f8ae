"""The built-in weight rules, beside `steps.Bounded`, which is the paper's.

In the formulas, n is the number of voters, E a cluster's size, conⱼ voter j's conflicts in it
and μ their mean. For a voter that abstains on part of a cluster, conⱼ is its rate of conflict
times E. A voter that is silent throughout keeps its weight.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from pbayes._jax import pytree
from pbayes.errors import InputError, listed
from pbayes.voting.protocol import State, Tally, Votes, WeightRule, check_parameter
from pbayes.voting.steps import INITIAL_WEIGHT, Bounded, weight_change

_MOST_CELLS = 2**24


@pytree
class Paper(Bounded):
    """The paper's rule with the literal divisor E, under which weights can leave [0, n].

    A run reports that in `Run.in_range`. Once outside, the weights soon diverge; an update that
    would overflow is skipped, so that the remaining decisions are still defined.

    Parameters
    ----------
    step, initial
        As for `Bounded`, with no limit on the step.
    """

    def update(self, state: State, tally: Tally) -> State:
        """Make E times the change that `Bounded` makes."""
        weights = state["weights"]
        moved = weights + tally.size * weight_change(weights, tally, self.step)
        return {"weights": jnp.where(jnp.isfinite(jnp.abs(moved).sum()), moved, weights)}

    def _largest_step(self, n_members: int) -> float:
        return math.inf


class _Multiplicative(WeightRule):
    """Weights that shrink by a factor, kept as logarithms so that a voter can always recover."""

    def init(self, n_members: int, n_classes: int | None) -> State:
        """Equal weights."""
        return {"log_weights": jnp.full(n_members, math.log(INITIAL_WEIGHT))}

    def weights(self, state: State) -> Array:
        """The weights, whose sum stays at n / 2."""
        return jnp.exp(state["log_weights"])

    def _support(self, state: State, votes: Votes, candidates: Array) -> Array:
        """Weigh voters against the heaviest that answered, which never underflows."""
        logs = votes.of_voters(state["log_weights"])
        heaviest = votes.largest(jnp.where(jnp.isnan(votes.said), logs.min(), logs))
        return votes.backing(jnp.exp(jnp.minimum(logs - heaviest, 0)), candidates)

    def _shrink(self, state: State, tally: Tally, loss: Array) -> State:
        """Charge each loss, then rescale those present to their old sum: silence earns nothing."""
        logs, present = state["log_weights"], tally.present
        log_present = jnp.log(jnp.maximum(present, jnp.finfo(logs.dtype).tiny ** 0.5))
        held = jnp.where((present > 0) | (present.max() == 0), logs + log_present, -jnp.inf)
        refund = jax.nn.logsumexp(held) - jax.nn.logsumexp(held - loss)
        return {"log_weights": logs - loss + present * refund}


@pytree
class WeightedMajority(_Multiplicative):
    """Littlestone and Warmuth's rule: rⱼ ← rⱼ · β^conⱼ, rescaled to keep the sum.

    See Littlestone and Warmuth, 1994, "The Weighted Majority Algorithm".

    Parameters
    ----------
    beta
        The factor β that each conflict costs, between 0 and 1.
    """

    beta: ArrayLike = 0.5

    def init(self, n_members: int, n_classes: int | None) -> State:
        """Equal weights."""
        check_parameter("beta", self.beta, 0, 1)
        return super().init(n_members, n_classes)

    def update(self, state: State, tally: Tally) -> State:
        """Charge for every conflict."""
        return self._shrink(state, tally, -jnp.log(self.beta) * tally.size * tally.rates)


@pytree
class Hedge(_Multiplicative):
    """Freund and Schapire's rule, a cluster being one round: rⱼ ← rⱼ · exp(−η conⱼ / E), rescaled.

    See Freund and Schapire, 1997, "A Decision-Theoretic Generalization of On-Line Learning and an
    Application to Boosting".

    Parameters
    ----------
    step
        The learning rate η.
    """

    step: ArrayLike = 1.0

    def init(self, n_members: int, n_classes: int | None) -> State:
        """Equal weights."""
        check_parameter("step", self.step, 0, math.inf, closed=True)
        return super().init(n_members, n_classes)

    def update(self, state: State, tally: Tally) -> State:
        """Charge for the rate of conflict."""
        return self._shrink(state, tally, tally.rates * self.step)


@pytree
class BetaAccuracy(WeightRule):
    """Each voter has an unknown accuracy, and errs evenly over the other C − 1 classes.

    With p the posterior mean of a voter's accuracy, its weight is log((C − 1) p / (1 − p)),
    which makes the weighted vote the most probable class. A voter worse than chance counts
    against the class it backs. The model is `pbayes.exact.voting.accuracy_model`.

    Parameters
    ----------
    right, wrong
        The Beta prior, as counts of answers. The default expects voters to beat chance, so the
        first cluster gets an equal vote.
    """

    right: ArrayLike = 2.0
    wrong: ArrayLike = 1.0

    needs_classes: ClassVar[bool] = True

    def init(self, n_members: int, n_classes: int | None) -> State:
        """No answers counted yet."""
        assert n_classes is not None
        check_parameter("right", self.right, 0, math.inf)
        check_parameter("wrong", self.wrong, 0, math.inf)
        none = jnp.zeros(n_members)
        return {"right": none, "wrong": none, "rivals": jnp.ones(()) * max(n_classes - 1, 1)}

    def update(self, state: State, tally: Tally) -> State:
        """Count the cluster's answers."""
        right = state["right"] + tally.answered - tally.conflicts
        return {**state, "right": right, "wrong": state["wrong"] + tally.conflicts}

    def posterior(self, state: State) -> tuple[Float[Array, " voters"], Float[Array, " voters"]]:
        """The two parameters of each voter's Beta posterior."""
        return state["right"] + self.right, state["wrong"] + self.wrong

    def weights(self, state: State) -> Array:
        """The log odds of a right answer against any one wrong answer."""
        right, wrong = self.posterior(state)
        return jnp.log(state["rivals"] * right / wrong)

    def _support(self, state: State, votes: Votes, candidates: Array) -> Array:
        """The posterior probability of each class."""
        return jax.nn.softmax(super()._support(state, votes, candidates))


@pytree
class DirichletConfusion(WeightRule):
    """Each voter has an unknown confusion matrix, and the classes have unknown frequencies.

    The vote is the posterior predictive distribution, P(c) Πⱼ P(opinionⱼ | c). It can learn that
    a voter is reliable on one class only, or always swaps two. The model is
    `pbayes.exact.voting.confusion_model`.

    Parameters
    ----------
    right, wrong
        The Dirichlet prior on each row: its count on the diagonal, and in each other cell.
    """

    right: ArrayLike = 2.0
    wrong: ArrayLike = 1.0

    needs_classes: ClassVar[bool] = True

    def init(self, n_members: int, n_classes: int | None) -> State:
        """No answers counted yet."""
        assert n_classes is not None
        check_parameter("right", self.right, 0, math.inf)
        check_parameter("wrong", self.wrong, 0, math.inf)
        if n_members * n_classes**2 > _MOST_CELLS:
            raise InputError(
                f"{n_members:,} confusion matrices over {n_classes:,} classes are too large to "
                "learn. Use the 'beta' rule, which keeps two counts for each voter."
            )
        confusion = jnp.zeros((n_members, n_classes, n_classes))
        return {"targets": jnp.zeros(n_classes), "confusion": confusion}

    def update(self, state: State, tally: Tally) -> State:
        """Count the cluster's targets and answers."""
        assert tally.targets is not None
        assert tally.confusion is not None
        confusion = state["confusion"] + tally.confusion
        return {"targets": state["targets"] + tally.targets, "confusion": confusion}

    def posterior(
        self, state: State
    ) -> tuple[Float[Array, " classes"], Float[Array, "voters classes classes"]]:
        """The parameters of the Dirichlet posteriors: of the classes, and of each row."""
        prior = jnp.where(jnp.eye(len(state["targets"]), dtype=bool), self.right, self.wrong)
        return state["targets"] + 1, state["confusion"] + prior

    def weights(self, state: State) -> Array:
        """Each voter's posterior mean accuracy. It is a summary: the vote uses the matrices."""
        frequencies, rows = self._means(state)
        return (jnp.diagonal(rows, axis1=1, axis2=2) * frequencies).sum(axis=1)

    def _support(self, state: State, votes: Votes, candidates: Array) -> Array:
        """The posterior probability of each class."""
        frequencies, rows = self._means(state)
        said, rows = votes.said[:, None] == candidates, votes.of_voters(rows)
        likelihood = jnp.take_along_axis(rows, said.argmax(axis=1)[:, None, None], axis=2)[..., 0]
        evidence = jnp.where(said.any(axis=1, keepdims=True), jnp.log(likelihood), 0)
        return jax.nn.softmax(jnp.log(frequencies) + votes.total(evidence))

    def _means(self, state: State) -> tuple[Array, Array]:
        classes, rows = self.posterior(state)
        return classes / classes.sum(), rows / rows.sum(axis=2, keepdims=True)


RULES: dict[str, WeightRule] = {
    "bounded": Bounded(),
    "paper": Paper(),
    "weighted-majority": WeightedMajority(),
    "hedge": Hedge(),
    "beta": BetaAccuracy(),
    "dirichlet": DirichletConfusion(),
}


def find_rule(rule: str | WeightRule) -> WeightRule:
    """The rule of this name, or the rule itself after a check that JAX can use it."""
    if isinstance(rule, str) and rule in RULES:
        return RULES[rule]
    parts = ("needs_classes", "init", "update", "weights", "support", "in_range")
    if isinstance(rule, str | type) or not all(hasattr(rule, part) for part in parts):
        raise InputError(
            f"{rule!r} is not a weight rule. Choose from {listed(RULES, len(RULES))}, "
            "or pass an instance of a pbayes.voting.WeightRule subclass."
        )
    if jax.tree_util.all_leaves([rule]):
        raise InputError(
            f"JAX cannot trace the rule {type(rule).__name__}. Make it a frozen dataclass and "
            "decorate it with @jax.tree_util.register_dataclass."
        )
    return rule
