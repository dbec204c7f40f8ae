import math
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pbayes import InputError, PbayesWarning, voting
from tests.voting import cases, plain_loop

CLASSES = range(3)
ANSWERS = [0, 1, 2, 0, 1, 2, None]
# Hypothesis is slow for each draw that it makes, so it draws whole rows and all labels at once.
tables = st.lists(st.sampled_from(list(product(ANSWERS, repeat=5))[:-1]), min_size=1, max_size=30)
counts = st.integers(1, 35)
orderings = st.sampled_from(["descending", "ascending", "original"])


def labels_for(rows):
    drawn = st.binary(min_size=len(rows), max_size=len(rows))
    return drawn.map(lambda numbers: [ANSWERS[number % len(ANSWERS)] for number in numbers])


def test_worked_example():
    run = voting.run(cases.OPINIONS, 4, ordinal=True)
    assert run.cluster.tolist() == cases.CLUSTER
    assert run.decisions.tolist() == cases.DECISIONS
    assert_allclose(run.weights, cases.WEIGHTS, rtol=0, atol=1e-10)
    assert_allclose(run.disagreement, cases.DISAGREEMENT, rtol=0, atol=1e-6)
    assert run.weights.dtype == np.float64
    assert run.decisions.dtype == cases.OPINIONS.dtype


@given(tables, counts, orderings, st.booleans())
def test_every_example_is_in_the_one_cluster_that_the_plain_loop_gives(rows, k, ordering, ordinal):
    run = voting.run(rows, k, ordering=ordering, ordinal=ordinal, classes=CLASSES)
    sequence = plain_loop.order(rows, ordering, ordinal)
    assert run.order.tolist() == sequence
    assert run.cluster.shape == (len(rows),)
    assert (np.diff(run.cluster[sequence]) >= 0).all()
    for example, place in zip(sequence, plain_loop.places(rows, sequence, k, ordinal), strict=True):
        # Fixed point may put a midpoint that lies on a boundary on either side of it.
        sides = {min(k - 1, max(0, math.floor(place + slack))) for slack in (-2e-5, 2e-5)}
        assert run.cluster[example] in sides


@pytest.mark.filterwarnings("ignore:The weights left their range")
@pytest.mark.parametrize(
    ("rule", "labelled"),
    [*((rule, True) for rule in plain_loop.RULES), ("bounded", False), ("dirichlet", False)],
)
@settings(max_examples=40)
@given(rows=tables, k=counts, data=st.data())
def test_dynamics_equal_the_plain_loop(rule, labelled, rows, k, data):
    labels = data.draw(labels_for(rows)) if labelled else None
    run = voting.run(rows, k, labels, rule=rule, classes=CLASSES)
    decisions, weights = plain_loop.dynamics(rows, run.cluster, k, labels, rule, CLASSES)
    assert run.in_range or rule == "paper"
    if run.in_range:
        assert run.decisions.tolist() == decisions
        assert_allclose(run.weights, weights, rtol=1e-9, atol=1e-12)


@given(
    tables,
    counts,
    st.floats(0, 5 / 4),
    st.lists(st.floats(1e-6, 5 - 1e-6), min_size=5, max_size=5),
    st.data(),
)
def test_bounded_weights_stay_between_0_and_n(rows, k, step, initial, data):
    labels = data.draw(labels_for(rows))
    weights = voting.run(
        rows, k, labels, rule=voting.Bounded(step, np.array(initial)), classes=CLASSES
    ).weights
    assert ((weights >= 0) & (weights <= 5)).all()


@pytest.mark.filterwarnings("ignore:The weights left their range")
@pytest.mark.parametrize("rule", plain_loop.RULES)
@settings(max_examples=20)
@given(rows=tables, data=st.data())
def test_one_cluster_is_the_equal_vote(rule, rows, data):
    run = voting.run(rows, 1, data.draw(labels_for(rows)), rule=rule, classes=CLASSES)
    tallies = [Counter(x for x in row if x is not None) for row in rows]
    assert run.decisions.tolist() == [tally.most_common(1)[0][0] for tally in tallies]


@pytest.mark.filterwarnings("ignore:No voter names any label")
@pytest.mark.parametrize("rule", ["bounded", "hedge", "beta", "dirichlet"])
@settings(max_examples=25)
@given(rows=tables, k=counts, data=st.data())
def test_no_decision_depends_on_its_own_label_or_a_later_one(rule, rows, k, data):
    rows = [*rows, (0, 1, 2, 0, 1)]
    labels = data.draw(labels_for(rows))
    before = voting.run(rows, k, labels, rule=rule)
    split = data.draw(st.sampled_from(before.cluster.tolist()))
    other = st.sampled_from([0, 1, 2, None, 7, "unheard of"])
    changed = [
        data.draw(other) if c >= split else y for c, y in zip(before.cluster, labels, strict=True)
    ]
    after = voting.run(rows, k, changed, rule=rule)
    assert_array_equal(after.cluster, before.cluster)
    settled = before.cluster <= split
    assert_array_equal(after.decisions[settled], before.decisions[settled])


def test_vmap_over_ensembles_orderings_and_k_equals_a_loop(compilations):
    ensembles = np.stack([cases.ensemble(seed, silence=0.2)[0] for seed in range(3)])
    orders = np.stack([np.random.default_rng(seed).permutation(30) for seed in range(4)])

    def one(opinions, order, k):
        return voting.run(opinions, k, ordering=order, max_clusters=40)

    @jax.jit
    def sweep(ks):
        over_orders = jax.vmap(one, (None, 0, 0))
        return jax.vmap(over_orders, (0, None, None))(ensembles, orders, ks)

    for ks in np.array([[1, 4, 9, 40], [2, 30, 7, 13]]):
        with jax.enable_x64(True):
            batch = jax.device_get(sweep(ks))
        for e, o in np.ndindex(3, 4):
            single = one(ensembles[e], orders[o], ks[o])
            assert_array_equal(batch.cluster[e, o], single.cluster)
            assert_array_equal(batch.decisions[e, o], single.decisions)
            assert_allclose(batch.weights[e, o], single.weights, rtol=1e-12)
    assert compilations.count("jit(sweep)") == 1


def test_float32_vmap_over_steps_outside_ensembles_equals_a_loop():
    stack, truth = map(np.stack, zip(*map(cases.ensemble, range(3)), strict=True))
    steps = np.array([0.25, 1.0], np.float32)

    def one(step, opinions, labels):
        return voting.run(opinions, 5, labels, "random", rule=voting.Bounded(step), random_state=3)

    batch = jax.jit(jax.vmap(jax.vmap(one, (None, 0, 0)), (0, None, None)))(steps, stack, truth)
    assert batch.weights.dtype == jnp.float32
    assert batch.decisions.dtype == jnp.int32
    for s, e in np.ndindex(2, 3):
        single = one(steps[s], stack[e], truth[e])
        assert_array_equal(batch.cluster[s, e], single.cluster)
        assert_array_equal(batch.decisions[s, e], single.decisions)
        assert_allclose(batch.weights[s, e], single.weights, rtol=1e-5)


def test_runs_under_shard_map():
    script = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
from pbayes import voting
opinions = np.random.default_rng(0).integers(3, size=(20, 3))
mesh = jax.make_mesh((2,), ("cells",), (jax.sharding.AxisType.Auto,))
cells = jax.P("cells")
def one(seed):
    return voting.run(opinions, 4, ordering="random", random_state=seed, cut="threshold").weights
spread = jax.jit(jax.shard_map(jax.vmap(one), mesh=mesh, in_specs=cells, out_specs=cells))
np.testing.assert_allclose(spread(np.arange(4)), [one(seed) for seed in range(4)], rtol=1e-5)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_eager_calls_share_one_compilation_across_k_and_similar_sizes(compilations):
    for k, size in zip(range(1, 100, 7), range(97, 129, 2), strict=False):
        voting.run(cases.ensemble(k, size)[0], k)
    assert compilations.count("jit(_run)") <= 1


def test_more_clusters_than_examples():
    run = voting.run(cases.OPINIONS, 500, ordinal=True)
    assert run.cluster[run.order].tolist() == list(range(15))
    assert run.weights.shape == (501, 4)
    assert (run.weights[15:] == run.weights[15]).all()


def test_unanimous_voters_get_equal_clusters_and_keep_their_weights():
    column = np.arange(12) % 3
    run = voting.run(np.tile(column[:, None], 5), 4)
    assert run.cluster.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert_array_equal(run.decisions, column)
    assert (run.weights == 0.5).all()


@pytest.mark.parametrize(
    "names", [["ant", "bee", "cat"], [-1, 0, 1], [2**60, 2**60 + 1, 2**60 + 2]]
)
def test_any_values_serve_as_classes(names):
    opinions, labels = cases.ensemble(0)
    names = np.array(names)
    coded, named = voting.run(opinions, 6, labels), voting.run(names[opinions], 6, names[labels])
    assert_array_equal(named.decisions, names[coded.decisions])
    assert_array_equal(named.weights, coded.weights)


def test_one_class_may_be_spelled_in_several_ways():
    frame = pd.DataFrame(
        {"a": [1, 2], "b": [1.0, np.nan], "c": ["1", "2.0"], "d": [None, "2"], "e": 1}
    )
    run = voting.run(frame, 2, labels=["1", 2.0])
    plain = voting.run([[1, 1, 1, None, 1], [2, None, 2, 2, 1]], 2, labels=[1, 2])
    assert run.decisions.tolist() == [1, 2]
    assert_array_equal(run.weights, plain.weights)


def test_labels_that_no_voter_ever_names_are_warned_of():
    with pytest.warns(PbayesWarning, match="the labels are '0', '1'"):
        voting.run([[True] * 5, [False] * 5], 2, labels=[1, 0])


def test_ordinal_text_follows_the_given_order():
    names = np.array(["low", "middle", "high"])
    opinions, _ = cases.ensemble(1)
    run = voting.run(names[opinions], 4, ordinal=True, classes=names)
    assert_allclose(run.disagreement, opinions.std(axis=1))


def test_rows_that_nobody_answered_change_nothing():
    opinions, labels = cases.ensemble(2, 20)
    gaps = [0, 5, 5, 20]
    gappy = np.insert(opinions.astype(float), gaps, np.nan, axis=0)
    silent = np.isnan(gappy).all(axis=1)
    for k in (3, 20):
        run = voting.run(gappy, k, np.insert(labels, gaps, 1), "original")
        plain = voting.run(opinions, k, labels, "original")
        assert np.isnan(run.decisions[silent]).all()
        assert_array_equal(run.decisions[~silent], plain.decisions)
        assert_array_equal(run.cluster[~silent], plain.cluster)
        assert_array_equal(run.weights, plain.weights)


def test_ties_can_go_to_the_lowest_class():
    rows = [[2, 2, 1, 1, 0], [2, 1, 0, None, None]]
    assert voting.run(rows, 1).decisions.tolist() == [2, 2]
    assert voting.run(rows, 1, ties="lowest-class").decisions.tolist() == [1, 0]


def test_many_voters_equal_the_plain_loop():
    opinions, _ = cases.ensemble(3, n_voters=20, n_classes=4, silence=0.5)
    rows = cases.as_rows(opinions)
    run = voting.run(opinions, 5)
    decisions, weights = plain_loop.dynamics(rows, run.cluster, 5, None, "bounded", range(4))
    assert run.decisions.tolist() == decisions
    assert_allclose(run.weights, weights, rtol=1e-12)


@pytest.mark.parametrize("rule", ["bounded", "dirichlet"])
def test_a_carried_state_continues_the_run(rule):
    opinions, labels = cases.ensemble(4)
    options = {"ordering": "original", "rule": rule, "classes": CLASSES}
    whole = voting.run(opinions, 30, labels, **options)
    first = voting.run(opinions[:12], 12, labels[:12], **options)
    second = voting.run(opinions[12:], 18, labels[12:], state=first.state, **options)
    assert_allclose(second.weights, whole.weights[12:], rtol=1e-12)
    assert_array_equal(second.decisions, whole.decisions[12:])
    with pytest.raises(InputError, match="same classes"):
        voting.run(opinions, 4, labels, rule="dirichlet", state=first.state)


def test_the_literal_rule_reports_leaving_its_range():
    opinions, labels = cases.ensemble(5)
    opinions[:, :2] = (labels[:, None] + 1) % 3
    with pytest.warns(PbayesWarning, match="left their range"):
        run = voting.run(opinions, 3, labels, rule="paper")
    assert not run.in_range
    assert run.weights.min() < 0
    assert voting.run(opinions, 3, labels).in_range


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rule", "labelled", "expected"),
    [
        ("dirichlet", False, "ascending"),
        (voting.DirichletConfusion(right=3.0), False, "ascending"),
        ("beta", False, "ascending"),
        ("dirichlet", True, "descending"),
        ("bounded", False, "descending"),
    ],
)
def test_the_default_order_suits_the_rule_and_a_given_one_is_kept(rule, labelled, expected):
    opinions, labels = cases.ensemble(0)
    rows, labels = cases.as_rows(opinions), labels if labelled else None
    for given_order in ({}, {"ordering": "descending"}):
        run = voting.run(opinions, 5, labels, rule=rule, **given_order)
        name = given_order.get("ordering", expected)
        assert run.order.tolist() == plain_loop.order(rows, name, ordinal=False)


def test_random_orderings_follow_their_seed():
    opinions, _ = cases.ensemble(0)
    first, again, other = (
        voting.run(opinions, 3, ordering="random", random_state=seed).order
        for seed in (1, jax.random.key(1), 2)
    )
    assert sorted(first) == list(range(30))
    assert first.tolist() == again.tolist() != other.tolist()


def test_an_outside_measure_ordering_and_rule():
    @jax.tree_util.register_dataclass
    @dataclass(frozen=True)
    class LastRate(voting.WeightRule):
        def init(self, n_members, n_classes):
            return jnp.ones(n_members)

        def update(self, state, tally):
            return 1 - tally.rates

        def weights(self, state):
            return state

    opinions, labels = cases.ensemble(6)
    run = voting.run(
        opinions,
        3,
        labels,
        ordering=lambda variance, key: jnp.arange(len(variance))[::-1],
        rule=LastRate(),
        disagreement=lambda opinions: jnp.ones(len(opinions)),
    )
    assert run.cluster.tolist() == [2] * 10 + [1] * 10 + [0] * 10
    assert_allclose(run.weights[1], (opinions == labels[:, None])[20:].mean(axis=0))


class Untraceable(voting.WeightRule):
    pass


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"opinions": [[1], [2]]}, "at least 2 voters"),
        ({"opinions": []}, "no examples"),
        ({"opinions": np.empty((0, 3))}, "no examples"),
        ({"opinions": [1, 2, 3]}, "a column for each voter"),
        ({"opinions": [[1, 2], [1]]}, "differ in length"),
        ({"opinions": [[None, None]]}, "Every opinion is missing"),
        ({"opinions": [["a", "b"]], "ordinal": True}, "order is unknown"),
        ({"n_clusters": 0}, "at least 1"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": 9, "max_clusters": 4}, "Raise max_clusters"),
        ({"labels": [1]}, "one label for each"),
        ({"ordering": "up"}, "Choose from 'descending'"),
        ({"ordering": [0, 0]}, "each index from 0 to 1 once"),
        ({"ordering": [0.3, 0.1]}, "argsort"),
        ({"rule": "best"}, "Choose from 'bounded'"),
        ({"rule": voting.Hedge}, "instance"),
        ({"rule": Untraceable()}, "register_dataclass"),
        ({"rule": voting.Bounded(step=2.5)}, r"step is 2.5.*\[0, 2\]"),
        ({"rule": voting.Bounded(initial=[1, 1, 1])}, "each of the 2 voters"),
        ({"rule": voting.WeightedMajority(beta=1)}, "beta is 1"),
        ({"cut": "even"}, "Unknown cut"),
        ({"ties": "coin"}, "Unknown tie rule"),
        ({"classes": [1]}, "hold '2'"),
        ({"classes": [1, 2, 2.0]}, "repeat"),
        ({"state": {"weights": np.ones(3)}}, "another number of voters"),
        ({"disagreement": lambda opinions: -jnp.ones(2)}, "zero or more"),
        ({"random_state": "seven"}, "random_state must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(InputError, match=message):
        voting.run(**{"opinions": [[1, 2], [2, 2]], "n_clusters": 2, **changes})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: voting.run(cases.OPINIONS, x[0, 0]), "max_clusters="),
        (lambda x: voting.run(x, 2, rule="beta"), "classes="),
        (lambda x: voting.run([["a", "b"]], 2), "must be numbers"),
    ],
)
def test_bad_input_under_jit(function, message):
    with pytest.raises(InputError, match=message):
        jax.jit(function)(cases.OPINIONS)
