from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pbayes import checks, voting
from pbayes.voting.ordering import ORDERINGS
from pbayes.voting.steps import nominal_variance, ordinal_variance

calls = count()


def rule_with(update, weights=lambda state: state, **others):
    methods = {
        "init": lambda self, n_members, n_classes: jnp.ones(n_members),
        "update": lambda self, state, tally: update(state, tally),
        "weights": lambda self, state: weights(state),
    }
    return jax.tree_util.register_static(type("Rule", (voting.WeightRule,), methods | others))()


@pytest.mark.parametrize("rule", [voting.Bounded(), voting.DirichletConfusion()])
def test_built_in_rules_pass(rule):
    assert checks.check_rule(rule) is None


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (rule_with(lambda state, tally: state, jnp.sum), "one for each voter"),
        (rule_with(lambda state, tally: jnp.append(state, 1)), "state's shape"),
        (rule_with(lambda state, tally: tally.conflicts / tally.answered), "silent"),
        (rule_with(lambda state, tally: state + next(calls)), "other weights"),
        (rule_with(lambda state, tally: state, support=lambda _, s, o, c: c * (s @ o)), "support"),
        (voting.Paper(step=20.0), "own range"),
        (object(), "rule"),
    ],
)
def test_broken_rules_fail(rule, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_rule(rule)


@pytest.mark.parametrize("ordering", [*ORDERINGS.values(), voting.LearnedOrdering(np.arange(3.0))])
def test_built_in_orderings_pass(ordering):
    assert checks.check_ordering(ordering) is None


@pytest.mark.parametrize(
    ("ordering", "message"),
    [
        (lambda variance, key: jnp.searchsorted(jnp.sort(variance), variance), "each index"),
        (lambda variance, key: jnp.roll(jnp.arange(len(variance)), next(calls)), "from the key"),
    ],
)
def test_broken_orderings_fail(ordering, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_ordering(ordering)


@pytest.mark.parametrize("measure", [nominal_variance, ordinal_variance])
def test_built_in_measures_pass(measure):
    assert checks.check_disagreement(measure) is None


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (lambda opinions: opinions.var(axis=1), "allows for NaN"),
        (lambda opinions: nominal_variance(opinions) + 1, "must be zero"),
        (lambda opinions: nominal_variance(opinions) * len(opinions), "affects another"),
    ],
)
def test_broken_measures_fail(measure, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_disagreement(measure)
