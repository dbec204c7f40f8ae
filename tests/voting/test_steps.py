"""The definition against independent oracles, and `voting.run` against the definition."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pbayes import voting
from pbayes._jax import eager_float64
from pbayes.voting.rules import RULES
from pbayes.voting.steps import clustered_voting
from tests.voting import cases, plain_loop


def test_the_definition_gives_the_worked_example():
    cluster, decisions, weights = clustered_voting(cases.OPINIONS, 4)
    assert cluster.tolist() == cases.CLUSTER
    assert decisions.tolist() == cases.DECISIONS
    assert_allclose(weights, cases.WEIGHTS, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("rule", "k"), [("bounded", 7), ("beta", 30)])
def test_the_definition_equals_the_plain_loop_and_the_tuned_run(rule, k):
    definition = functools.partial(clustered_voting, budget=k, ordinal=False, rule=RULES[rule])
    compiled = eager_float64(jax.jit(definition))
    for seed in range(10):
        opinions, labels = cases.ensemble(seed, silence=0.1)
        cluster, decisions, weights = compiled(opinions, labels=labels, classes=np.arange(3.0))
        plain = plain_loop.dynamics(cases.as_rows(opinions), cluster, k, labels, rule, range(3))
        assert decisions.tolist() == plain[0]
        assert_allclose(weights, plain[1], rtol=1e-12)

        run = voting.run(opinions, k, labels, rule=rule)
        assert_array_equal(run.cluster, cluster)
        assert_array_equal(run.decisions, decisions)
        assert_allclose(run.weights, weights, rtol=1e-12)
