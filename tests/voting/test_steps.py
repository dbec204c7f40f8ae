"""The definition against independent oracles, and `voting.run` against the definition."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pbayes import voting
from pbayes._jax import eager_float64
from pbayes.voting import steps
from pbayes.voting.rules import RULES
from tests.voting import cases, plain_loop


@eager_float64
@functools.partial(jax.jit, static_argnames=("k", "measure"))
def six_steps(rule, opinions, labels, classes, k, measure):
    variance = measure(opinions)
    order = steps.hardest_first(variance)
    cluster = steps.cut(jnp.sqrt(variance)[order], k)[jnp.argsort(order)]
    state, membership = rule.init(opinions.shape[1], len(classes)), jnp.eye(k)[:, cluster]
    chosen, weights, _ = steps.scan_clusters(rule, state, opinions, labels, classes, membership)
    return cluster, chosen @ classes, weights


def test_the_definition_gives_the_worked_example():
    opinions, classes = cases.OPINIONS.astype(float), np.arange(14.0)
    cluster, decisions, weights = six_steps(
        voting.Bounded(), opinions, None, classes, 4, steps.ordinal_variance
    )
    assert cluster.tolist() == cases.CLUSTER
    assert decisions.tolist() == cases.DECISIONS
    assert_allclose(weights, cases.WEIGHTS, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("rule", "k"), [("bounded", 7), ("beta", 40)])
def test_the_definition_equals_the_plain_loop_and_the_tuned_run(rule, k):
    for seed in range(10):
        opinions, labels = cases.ensemble(seed, silence=0.1)
        cluster, decisions, weights = six_steps(
            RULES[rule], opinions, labels * 1.0, np.arange(3.0), k, steps.nominal_variance
        )
        plain = plain_loop.dynamics(cases.as_rows(opinions), cluster, k, labels, rule, range(3))
        assert decisions.tolist() == plain[0]
        assert_allclose(weights, plain[1], rtol=1e-12)

        run = voting.run(opinions, k, labels, rule=rule)
        assert_array_equal(run.cluster, cluster)
        assert_array_equal(run.decisions, decisions)
        assert_allclose(run.weights, weights, rtol=1e-12)
