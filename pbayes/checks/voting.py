"""Checks for weight rules, orderings and measures of disagreement."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.checks.failures import refusals_as_failures, require, require_close
from pbayes.errors import PbayesWarning
from pbayes.voting.protocol import Disagreement, Ordering, WeightRule
from pbayes.voting.rules import find_rule
from pbayes.voting.sequence import run
from pbayes.voting.settings import check_order, own_variance
from pbayes.voting.steps import count_conflicts

_CLASSES, _N_EXAMPLES, _N_CLUSTERS = np.arange(3), 30, 3


def _trial_votes(n_members: int) -> tuple[Floats, Integers]:
    """Opinions and labels. The first voter is silent in the first cluster and beyond."""
    generator = np.random.default_rng(0)
    labels = generator.choice(_CLASSES, _N_EXAMPLES)
    guesses = generator.choice(_CLASSES, (_N_EXAMPLES, n_members))
    opinions = np.where(generator.random(guesses.shape) < 0.5, labels[:, None], guesses) * 1.0
    opinions[: _N_EXAMPLES // 2, 0] = np.nan
    return opinions, labels


@refusals_as_failures()
def check_rule(rule: WeightRule, n_members: int = 4) -> None:
    """Check a `pbayes.voting.WeightRule`.

    Its state must keep its shape, and its weights must stay in its range, also when a voter is
    silent through a cluster. Vmapped over its own fields in `pbayes.voting.run`, it must give the
    weights that calling it in a Python loop does.

    Parameters
    ----------
    rule
        The rule.
    n_members
        The size of the trial ensemble, for a rule that has a field for each voter.
    """
    rule = find_rule(rule)
    opinions, labels = _trial_votes(n_members)
    with jax.enable_x64(True), warnings.catch_warnings(action="ignore", category=PbayesWarning):
        cluster = run(opinions, _N_CLUSTERS, labels, "original").cluster
        state = rule.init(n_members, len(_CLASSES) if rule.needs_classes else None)
        weights, shapes = [rule.weights(state)], jax.tree.map(np.shape, state)
        require(np.shape(weights[0]) == (n_members,), "weights must give one for each voter.")
        count = jax.jit(count_conflicts, static_argnames="by_class")
        targets = np.eye(len(_CLASSES))[labels]
        for inside in np.eye(_N_CLUSTERS)[:, cluster]:
            state = rule.update(
                state, count(opinions, targets, _CLASSES, inside, rule.needs_classes)
            )
            require(jax.tree.map(np.shape, state) == shapes, "update must keep the state's shape.")
            weights.append(rule.weights(state))
        require(np.isfinite(weights), "The weights must be finite, a silent voter's too.")
        require(rule.in_range(jnp.stack(weights)), "The weights left the rule's own range.")
        candidates = jnp.asarray(_CLASSES, float)
        support = [rule.support(state, jnp.asarray(row), candidates) for row in opinions[::10]]
        require(
            np.shape(support[0]) == _CLASSES.shape and np.isfinite(support).all(),
            "support must give one finite number for each candidate, with abstentions too.",
        )

        def vote(rule: WeightRule, opinions: Any) -> Any:
            return run(opinions, _N_CLUSTERS, labels, "original", rule=rule, classes=_CLASSES)

        twice = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), (rule, opinions))
        found = jax.device_get(jax.jit(jax.vmap(vote))(*twice))
    require_close(
        found.weights,
        weights,
        1e-8 * (1 + np.abs(weights)),
        "Compiled, the rule gives other weights. Keep all that changes in the state.",
    )


@refusals_as_failures()
def check_ordering(ordering: Ordering) -> None:
    """Check a `pbayes.voting.Ordering`.

    It must give each index once, also with ties or one example, and the same under ``jit``.
    """
    key, compiled = jax.random.key(0), jax.jit(lambda *given: ordering(*given))  # it may not hash
    for variance in (jnp.array([0.5, 0, 0.25, 0.5, 0, 0.75, 0.25]), jnp.zeros(7), jnp.ones(1)):
        order = check_order(ordering(variance, key), len(variance))
        require(
            np.array_equal(compiled(variance, key), order),
            "Compiled, it gives another order. Take all randomness from the key.",
        )


@refusals_as_failures()
def check_disagreement(disagreement: Disagreement) -> None:
    """Check a `pbayes.voting.Disagreement`.

    It must be finite and not negative, with abstentions too; zero where all who answered agree;
    and the same for an example on its own as among others.
    """
    opinions = jnp.asarray(
        np.vstack([_trial_votes(4)[0], [1, 1, 1, 1], [2, np.nan, 2, 2], [np.nan] * 4])
    )
    variance = own_variance(disagreement, opinions)
    require_close(variance[-3:], 0, 1e-6, "Where all who answered agree, it must be zero.")
    singly = jax.jit(jax.vmap(disagreement))(opinions[:, None])[:, 0]
    require_close(singly, variance, 1e-5 * (1 + variance), "One example affects another's measure.")
