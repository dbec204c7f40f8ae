"""Check the settings that the voting functions share, and say what to give instead."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pbayes._seeds import as_seed
from pbayes.errors import InputError, listed
from pbayes.voting.ballots import Ballots
from pbayes.voting.clusters import MOST_CLUSTERS
from pbayes.voting.protocol import WeightRule

#: What conflicts are counted against.
FEEDBACK = ("labels", "decisions")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from {listed(choices, len(choices))}.")


def check_clusters(count: Any, name: str = "n_clusters") -> int:
    """A number of clusters that is known now, as an int."""
    if isinstance(count, jax.core.Tracer):
        raise InputError(f"{name} sets a shape here, so it cannot be traced. Pass a plain int.")
    given = np.asarray(count)
    if given.ndim or given.dtype.kind not in "iu" or not 1 <= given <= MOST_CLUSTERS:
        raise InputError(
            f"{name} is {count!r}. Give a whole number of clusters, at least 1 and at most "
            f"{MOST_CLUSTERS:,}."
        )
    return int(given)


def check_order(order: Any, n_examples: int) -> Any:
    """An explicit ordering as an array, seen to be a permutation unless it is traced."""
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
    """The rule's initial state, or the one carried over once it is seen to fit."""
    if rule.needs_classes and ballots.classes is None:
        raise InputError(
            f"{type(rule).__name__} needs to know the classes, and traced opinions cannot show "
            "them. Pass classes=, such as range(3)."
        )
    n_classes = len(ballots.classes) if rule.needs_classes else None
    fresh = rule.init(ballots.opinions.shape[1], n_classes)
    if state is not None and jax.tree.map(np.shape, state) != jax.tree.map(np.shape, fresh):
        raise InputError(
            "The state comes from a run with another rule, or another number of members or "
            "classes. Use the same rule and members, and pass the same classes= to every run."
        )
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), fresh if state is None else state)


def count_rounds(n_clusters: Any, max_clusters: int | None) -> int:
    """The number of clusters that the weights have rows for."""
    is_known = not isinstance(n_clusters, jax.core.Tracer)
    if max_clusters is None:
        if is_known:
            return check_clusters(n_clusters)
        raise InputError("n_clusters is traced. Pass its largest value as max_clusters=.")
    most = check_clusters(max_clusters, "max_clusters")
    if is_known and check_clusters(n_clusters) > most:
        raise InputError(f"n_clusters is {n_clusters}. Raise max_clusters={most} to match it.")
    return most


def as_key(random_state: Any) -> jax.Array:
    """A JAX key from a ``random_state``, a traced seed, or a key of either style."""
    dtype = getattr(random_state, "dtype", np.asarray(0).dtype)
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return random_state
    if np.shape(random_state) == (2,):
        return jax.random.wrap_key_data(random_state)
    is_array = isinstance(random_state, jax.Array | np.ndarray)
    return jax.random.key(random_state if is_array else as_seed(random_state))


def check_variance(variance: Any, n_examples: int) -> Any:
    """What an outside measure of disagreement gave, seen to be usable."""
    is_valid = np.shape(variance) == (n_examples,)
    if is_valid and not isinstance(variance, jax.core.Tracer):
        is_valid = bool((np.isfinite(variance) & (np.asarray(variance) >= 0)).all())
    if not is_valid:
        raise InputError(
            "The disagreement measure must give one finite number, zero or more, for each "
            "example. See that it allows for NaN, which marks an abstention."
        )
    return variance
