"""A crowd's sparse answers give what the same opinions give in a dense table."""

import functools
from collections import Counter

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pbayes import InputError, voting
from pbayes._jax import pytree
from pbayes.voting.ballots import read_ballots
from tests.voting import cases


def crowd_of(opinions, seed=0, names=None):
    """Every cell of a table as a row of answers, shuffled. NaN keeps its item and voter known."""
    cells = np.random.default_rng(seed).permutation(opinions.size)
    item, voter = np.divmod(cells, opinions.shape[1])
    said = opinions.ravel()[cells]
    if names is not None:
        said = np.append(names, None)[np.nan_to_num(said, nan=-1).astype(int)]
    return voting.answers(item, voter, said)


def assert_same_run(sparse, dense):
    assert_array_equal(sparse.order, dense.order)
    assert_array_equal(sparse.cluster, dense.cluster)
    assert_array_equal(sparse.decisions, dense.decisions)
    assert_array_equal(sparse.disagreement, dense.disagreement)
    close = functools.partial(assert_allclose, rtol=1e-11, atol=1e-14)
    jax.tree.map(close, (sparse.weights, sparse.state), (dense.weights, dense.state))


@pytest.mark.parametrize(
    ("rule", "labelled"),
    [("bounded", False), ("weighted-majority", True), ("beta", True), ("dirichlet", False)],
)
def test_sparse_equals_dense(rule, labelled):
    for seed, k in enumerate([1, 2, 5, 9, 20, 32]):
        opinions, labels = cases.ensemble(seed, silence=0.45)
        opinions[seed] = np.nan
        labels = np.where(np.arange(30) % 4, labels, np.nan) if labelled else None
        ordering = ("ascending", "random", "original")[seed % 3]
        settings = {"ordering": ordering, "ordinal": seed % 2, "rule": rule}
        dense = voting.run(opinions, k, labels, **settings)
        assert_same_run(voting.run(crowd_of(opinions), k, labels, **settings), dense)
    found = voting.shares(crowd_of(opinions), range(3), rule, dense.state)
    assert_allclose(found, voting.shares(opinions, range(3), rule, dense.state), rtol=1e-11)


def test_windows_cut_between_examples_when_clusters_are_wider_than_they_are():
    opinions, _ = cases.ensemble(0, 400, n_voters=40, silence=0.9)
    opinions[::50] = cases.ensemble(1, 8, n_voters=40)[0]  # a few that everyone answers
    for k in (1, 3, 31):
        assert_same_run(voting.run(crowd_of(opinions), k), voting.run(opinions, k))


def test_text_classes_and_labels_by_item():
    names = np.array(["ant", "bee", "cat"], object)
    opinions, labels = cases.ensemble(0, silence=0.45)
    opinions[3] = np.nan
    known = {item: names[labels[item]] for item in range(0, 30, 2)}
    run = voting.run(crowd_of(opinions, names=names), 5, known, rule="weighted-majority")
    partly = np.where(np.arange(30) % 2, np.nan, labels)
    dense = voting.run(opinions, 5, partly, rule="weighted-majority")
    assert run.decisions.tolist() == [
        None if np.isnan(x) else names[int(x)] for x in dense.decisions
    ]
    assert_allclose(run.weights, dense.weights, rtol=1e-12)


def test_an_answer_given_twice_votes_twice_and_counts_twice():
    rng = np.random.default_rng(0)
    item, voter, answer = np.arange(120) % 30, rng.integers(5, size=120), rng.integers(3, size=120)
    assert len(set(zip(item, voter, strict=True))) < 100
    labels = rng.integers(3, size=30)
    run = voting.run(voting.answers(item, voter, answer), 1, labels, rule="beta")

    for example in range(30):
        votes = Counter(answer[item == example])
        assert votes[run.decisions[example]] == max(votes.values())
        spread = 1 - sum((count / 4) ** 2 for count in votes.values())
        assert run.disagreement[example] ** 2 == pytest.approx(spread)
    assert_array_equal(run.state["right"], np.bincount(voter, answer == labels[item]))
    assert_array_equal(run.state["wrong"], np.bincount(voter, answer != labels[item]))


def test_voters_whose_weights_underflow_still_count_where_no_heavier_one_answers():
    crowd = voting.answers([0, 0, 0, 1, 1], [1, 2, 3, 0, 4], [0, 1, 2, 2, 0])
    state = {"log_weights": np.array([0, -5_000, -4_000, -6_000, -6_000.0])}
    found = voting.shares(crowd, range(3), "weighted-majority", state)
    assert found.argmax(axis=1).tolist() == [1, 2]


@pytree
class Loudest(voting.WeightRule):
    """A rule with a `support` of its own, which needs a dense row: the heaviest voter decides."""

    def init(self, n_members, n_classes):
        return jnp.linspace(1, 2, n_members)

    def update(self, state, tally):
        return state * (2 - tally.rates)

    def weights(self, state):
        return state

    def support(self, state, opinions, candidates):
        return jnp.where(opinions == candidates[:, None], state, 0).max(axis=1)


def test_an_outside_rule_and_measure_get_dense_rows_with_each_voters_last_answer():
    def spread(rows):
        return jnp.nan_to_num(jnp.nanmax(rows, axis=1) - jnp.nanmin(rows, axis=1))

    opinions, _ = cases.ensemble(0, silence=0.45)
    opinions[3] = np.nan
    settings = {"rule": Loudest(), "disagreement": spread}
    dense = voting.run(opinions, 5, **settings)
    assert_same_run(voting.run(crowd_of(opinions), 5, **settings), dense)
    changes_mind = voting.answers([0, 0, 0, 1, 1, 1], [1, 1, 0, 1, 0, 1], [0, 1, 2, 2, 0, 0])
    assert voting.shares(changes_mind, range(3), Loudest()).argmax(axis=1).tolist() == [1, 0]


def test_vmap_over_orderings_and_k_and_its_gradient_equal_a_loop():
    opinions, labels = cases.ensemble(0, silence=0.45)
    crowd, ks = crowd_of(opinions), np.array([1, 4, 12])
    orders = np.stack([np.random.default_rng(seed).permutation(30) for seed in range(3)])

    def one(answers, beta, order, k):
        rule = voting.WeightedMajority(beta)
        run = voting.run(answers, k, labels, order, rule=rule, max_clusters=12)
        return run.weights[-1, -1], run.decisions

    sweep = jax.vmap(jax.value_and_grad(one, argnums=1, has_aux=True), (None, None, 0, 0))
    (weights, decisions), slopes = jax.jit(sweep)(crowd, 0.8, orders, ks)
    for i, (order, k) in enumerate(zip(orders, ks, strict=True)):
        low, high = (one(opinions, beta, order, k) for beta in (0.8 - 1e-6, 0.8 + 1e-6))
        assert_array_equal(decisions[i], low[1])
        assert_allclose(weights[i], low[0], rtol=1e-4)
        assert_allclose(slopes[i], (high[0] - low[0]) / 2e-6, rtol=1e-3)


@pytest.mark.parametrize("rule", ["hedge", "dirichlet"])
def test_no_array_grows_with_items_times_voters(rule):
    n_answers, rng = 60_000, np.random.default_rng(0)
    item, voter = np.arange(n_answers) // 3, np.arange(n_answers) % 5_000
    ballots = read_ballots(
        voting.answers(item, voter, rng.integers(3, size=n_answers)), None, None, False
    )

    def run(opinions):
        return voting.run(opinions, 20, None, "ascending", rule=rule, classes=ballots.classes)

    def sizes(jaxpr):
        yield from (variable.aval.size for step in jaxpr.eqns for variable in step.outvars)
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from sizes(inner)

    assert n_answers <= max(sizes(jax.make_jaxpr(run)(ballots.opinions).jaxpr)) < 6 * n_answers


CROWD = voting.answers(["q", "q", "r"], ["ann", "bob", "ann"], ["no", "yes", "no"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voting.relax(CROWD, 2), "only a dense table"),
        (lambda: voting.learn(CROWD, 2, ["no", "no"]), "only a dense table"),
        (lambda: voting.run(CROWD, 2, ordinal=True), "order is unknown"),
        (lambda: voting.run(CROWD, 2, classes=["no"]), "answers hold 'yes'"),
        (lambda: voting.run(CROWD, 2, {"q": "maybe"}), "labels hold 'maybe'"),
        (lambda: voting.run(voting.answers([1, 2], [7, 7], [0, 1]), 2), "at least 2 voters"),
        (lambda: voting.run(voting.answers([0] * 99, range(99), [0] * 99), 10**6), "677,867"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
