import numpy as np
import pytest
from numpy.testing import assert_allclose

from pbayes import voting
from tests.voting import cases, plain_loop


@pytest.mark.parametrize("rule", ["bounded", "weighted-majority", "beta", "dirichlet"])
def test_shares_equal_the_plain_loop(rule):
    opinions, labels = cases.ensemble(0, silence=0.2)
    rows = cases.as_rows(opinions)
    learner = plain_loop.RULES[rule](5, [0, 1, 2])
    learner.learn(list(zip(rows, labels, strict=True)))
    support = np.array([[learner.support(row).get(c, 0) for c in range(3)] for row in rows], float)

    state = voting.run(opinions, 1, labels, rule=rule).state
    found = voting.shares(opinions, range(3), rule, state)
    assert_allclose(found, support / support.sum(axis=1, keepdims=True), rtol=1e-9)


def test_ties_are_exact_and_silence_is_even():
    state = {"weights": np.array([0.3, 0.1, 0.2, 1, 1])}
    found = voting.shares([[0, 1, 1, None, None], [None] * 5], range(3), state=state)
    assert found.tolist() == [[0.5, 0.5, 0], [1 / 3] * 3]


def test_weights_out_of_range_still_give_a_distribution():
    state = {"weights": np.array([-1.0, -2, 3, 1, 1])}
    rows = [[1, 0, None, None, None], [0, 0, 1, 2, None]]
    assert voting.shares(rows, range(3), state=state).tolist() == [[0, 1, 0], [0, 0.75, 0.25]]


def test_voters_whose_weights_underflow_still_count_when_the_others_abstain():
    state = {"log_weights": np.array([0, -5_000, -4_000, -6_000, -6_000.0])}
    found = voting.shares([[None, 0, 1, 2, 2]], range(3), "weighted-majority", state)
    assert found.argmax() == 1
