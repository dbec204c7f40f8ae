"""Check the settings that the voting functions share, and say what to give instead."""

import math
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pbayes._seeds import as_seed
from pbayes.crowds.answers import Answers
from pbayes.crowds.sparse import SparseOpinions
from pbayes.errors import InputError
from pbayes.voting._fast.cut import MOST_CLUSTERS
from pbayes.voting.ballots import NO_EXAMPLES, Ballots
from pbayes.voting.protocol import Disagreement, WeightRule

#: What conflicts are counted against.
FEEDBACK = ("labels", "decisions")
CUTS = ("midpoint", "threshold")
TIES = ("first-member", "lowest-class")
#: Eager calls with up to this many examples, or clusters, share one compilation.
SHARED_SIZE = 128


def clusters_for_budget(n_examples: int, budget: float, cost: float = 1) -> int:
    """The number of clusters that a budget pays for (the paper's step 1).

    The weights are recalculated once after each cluster, the last one included.

    Parameters
    ----------
    n_examples
        More recalculations than examples would be of no use.
    budget, cost
        What may be spent, and what one recalculation costs, in the same unit.

    Examples
    --------
    >>> clusters_for_budget(278, budget=60, cost=2.5), clusters_for_budget(15, budget=100)
    (24, 15)
    """
    if n_examples < 1:
        raise InputError(NO_EXAMPLES)
    if not 0 < cost < math.inf:
        raise InputError(f"The cost of a recalculation is {cost}. Give a positive number.")
    if not budget >= cost:
        raise InputError(
            f"A budget of {budget} pays for no recalculation at a cost of {cost}. "
            f"Give a budget of at least {cost}."
        )
    if budget == math.inf:
        return n_examples
    return min(n_examples, Fraction(str(budget)) // Fraction(str(cost)))  # 0.3 / 0.1 is 3


def check_clusters(count: Any, name: str = "n_clusters") -> int:
    """Check a number of clusters that must not be traced, and return it as an int."""
    if isinstance(count, jax.core.Tracer):
        raise InputError(f"{name} sets a shape here, so it cannot be traced. Pass a plain int.")
    given = np.asarray(count)
    if given.ndim or given.dtype.kind not in "iu" or not 1 <= given <= MOST_CLUSTERS:
        raise InputError(
            f"{name} is {count!r}. Give a whole number of clusters, at least 1 and at most "
            f"{MOST_CLUSTERS:,}."
        )
    return int(given)


def refuse_answers(opinions: Any, function: str) -> None:
    """Refuse a crowd's sparse answers where only a dense table will do."""
    if isinstance(opinions, Answers | SparseOpinions):
        raise InputError(
            f"{function} compares all pairs of examples, and so takes only a dense table of "
            "opinions. For sparse answers use run, whose weights have gradients too, or infer."
        )


def check_order(order: Any, n_examples: int) -> Any:
    """Check that an explicit ordering is a permutation (if traced, only its shape and type)."""
    is_traced = isinstance(order, jax.core.Tracer)
    order = order if is_traced else np.asarray(order)
    is_valid = order.shape == (n_examples,) and order.dtype.kind in "iu"
    if not is_valid or not (is_traced or np.array_equal(np.sort(order), np.arange(n_examples))):
        raise InputError(
            f"An explicit ordering must hold each index from 0 to {n_examples - 1} once, first "
            "example first. To order by scores, pass np.argsort(-scores)."
        )
    return order.astype(np.int32)


def first_state(rule: WeightRule, ballots: Ballots, state: Any) -> Any:
    """The rule's initial state, or the one carried over if it has the same shapes."""
    if rule.needs_classes and ballots.classes is None:
        raise InputError(
            f"{type(rule).__name__} needs to know the classes, and traced opinions cannot show "
            "them. Pass classes=, such as range(3)."
        )
    n_classes = len(ballots.classes) if rule.needs_classes else None
    fresh = rule.init(ballots.opinions.shape[1], n_classes)
    if state is not None and jax.tree.map(np.shape, state) != jax.tree.map(np.shape, fresh):
        raise InputError(
            "The state comes from a run with another rule, or another number of voters or "
            "classes. Use the same rule and voters, and pass the same classes= to every run."
        )
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), fresh if state is None else state)


def read_clusters(n_clusters: Any, max_clusters: int | None) -> tuple[Any, int]:
    """K, which may be traced, and the number of clusters that the weights have rows for."""
    most = None if max_clusters is None else check_clusters(max_clusters, "max_clusters")
    if isinstance(n_clusters, jax.core.Tracer):
        if most is None:
            raise InputError("n_clusters is traced. Pass its largest value as max_clusters=.")
        return n_clusters, most
    n_clusters = check_clusters(n_clusters)
    if most is not None and n_clusters > most:
        raise InputError(f"n_clusters is {n_clusters}. Raise max_clusters={most} to match it.")
    return n_clusters, most or n_clusters


def as_key(random_state: Any) -> jax.Array:
    """A JAX key from a ``random_state``, a traced seed, or a key of either style."""
    dtype = getattr(random_state, "dtype", np.asarray(0).dtype)
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return random_state
    if np.shape(random_state) == (2,):
        return jax.random.wrap_key_data(random_state)
    is_array = isinstance(random_state, jax.Array | np.ndarray)
    return jax.random.key(random_state if is_array else as_seed(random_state))


def own_variance(measure: Disagreement, opinions: Any) -> Any:
    """Return the checked result of a caller's own measure of disagreement, given dense rows."""
    if isinstance(opinions, SparseOpinions):
        variance = opinions.map_rows(lambda row: jnp.squeeze(measure(row[None])))
    else:
        variance = measure(jnp.asarray(opinions))
    is_valid = np.shape(variance) == (len(opinions),)
    if is_valid and not isinstance(variance, jax.core.Tracer):
        is_valid = bool((np.isfinite(variance) & (np.asarray(variance) >= 0)).all())
    if not is_valid:
        raise InputError(
            "The disagreement measure must give one finite number, zero or more, for each "
            "example. See that it allows for NaN, which marks an abstention."
        )
    return variance
