import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pbayes import InputError, voting
from pbayes.voting._fast.cut import MOST_CLUSTERS, _scaled_floor
from tests.voting import cases


def test_the_threshold_cut_fills_a_cluster_until_it_passes_its_share():
    run = voting.run(cases.OPINIONS, 4, ordinal=True, cut="threshold")
    cluster, total, expected = 0, 0, []
    for s in sorted(cases.DISAGREEMENT, reverse=True):
        expected.append(min(cluster, 3))
        total += s
        if total > sum(cases.DISAGREEMENT) / 4:
            cluster, total = cluster + 1, 0
    assert run.cluster[run.order].tolist() == expected
    assert run.cluster.tolist() != cases.CLUSTER


def test_a_midpoint_on_a_boundary_goes_to_the_later_cluster():
    assert voting.run([[0, 1, 1, 2, 2]] * 3, 2).cluster.tolist() == [0, 1, 1]


def test_the_scaled_floor_is_exact_where_the_product_overflows():
    rng = np.random.default_rng(0)
    scale = rng.integers(1, MOST_CLUSTERS + 1, 50_000)
    whole = rng.integers(1, 2**30 + 1, 50_000)
    near_a_boundary = rng.integers(scale + 1) * whole // scale + rng.integers(-1, 2, 50_000)
    part = np.clip(near_a_boundary, 0, whole)
    assert_array_equal(jax.jit(_scaled_floor)(scale, part, whole), scale * part // whole)


def test_both_precisions_cut_alike():
    opinions, _ = cases.ensemble(0, 5_000, n_classes=9, silence=0.2)
    single = jax.jit(lambda x: voting.run(x, 700, ordinal=True).cluster)(opinions)
    assert_array_equal(single, voting.run(opinions, 700, ordinal=True).cluster)


@pytest.mark.parametrize(
    ("budget", "cost", "expected"),
    [(7, 1, 7), (7.9, 2, 3), (0.3, 0.1, 3), (99, 1, 15), (math.inf, 1, 15)],
)
def test_a_budget_chooses_k(budget, cost, expected):
    assert voting.clusters_for_budget(15, budget, cost) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 5), "no examples"),
        ((9, 0.5), "at least 1"),
        ((9, math.nan), "pays for no"),
        ((9, 5, 0), "positive"),
    ],
)
def test_a_useless_budget_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        voting.clusters_for_budget(*arguments)
