import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from pbayes import InputError, voting
from tests.voting import cases


def distance(soft, hard, classes):
    return max(
        np.abs(soft.membership - (hard.cluster[:, None] == np.arange(len(hard.weights) - 1))).max(),
        np.abs(soft.probabilities - (hard.decisions[:, None] == classes)).max(),
        np.abs(soft.weights - hard.weights).max(),
    )


@pytest.mark.parametrize("ties", ["first-member", "lowest-class"])
def test_it_tends_to_the_worked_example_with_its_ties(ties):
    hard = voting.run(cases.OPINIONS, 4, ordinal=True, ties=ties)
    gaps = [
        distance(
            voting.relax(cases.OPINIONS, 4, ordinal=True, temperature=t, ties=ties),
            hard,
            np.unique(cases.OPINIONS),
        )
        for t in (1e-1, 1e-3, 1e-4, 1e-8)
    ]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] > 0.1
    assert gaps[-1] < 1e-12


@pytest.mark.parametrize(
    ("rule", "labelled", "k"),
    [
        ("bounded", True, 40),
        ("hedge", True, 12),
        ("dirichlet", False, 12),
    ],
)
def test_it_tends_to_the_hard_run_with_abstentions_and_any_ordering(rule, labelled, k):
    for seed in range(5):
        opinions, labels = cases.ensemble(seed, silence=0.35)
        labels = labels if labelled else None
        hard = voting.run(opinions, k, labels, "random", rule=rule, random_state=seed)
        scores = voting.rank_scores(hard.order)
        soft = voting.relax(opinions, k, labels, scores, rule=rule, temperature=1e-11)
        assert distance(soft, hard, np.arange(3)) < 1e-9


def test_it_takes_the_default_order_of_the_hard_run():
    opinions, _ = cases.ensemble(0, silence=0.35)
    soft = voting.relax(opinions, 12, rule="dirichlet", temperature=1e-11)
    hard = voting.run(opinions, 12, ordering="ascending", rule="dirichlet")
    assert distance(soft, hard, np.arange(3)) < 1e-9


@pytest.mark.parametrize("labelled", [False, True])
def test_gradients_match_finite_differences(labelled):
    opinions, labels = cases.ensemble(0, silence=0.2)
    opinions[3] = np.nan
    scores = voting.rank_scores(voting.run(opinions, 4).order)

    with jax.enable_x64(True):
        start, unravel = ravel_pytree((voting.Bounded(0.9, jnp.full(5, 0.5)), scores))

        def hits(flat):
            rule, scores = unravel(flat)
            soft = voting.relax(opinions, 4, labels if labelled else None, scores, rule=rule)
            return soft.probabilities[np.arange(30), labels].sum()

        gradient, value = np.array(jax.jit(jax.grad(hits))(start)), jax.jit(hits)
        steps = 1e-6 * np.eye(len(start))
        differences = [float(value(start + h) - value(start - h)) / 2e-6 for h in steps]
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-7)
    for part in (gradient[:1], gradient[1:6], gradient[6:]):
        assert np.abs(part).max() > 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperature": 0}, "above 0"),
        ({"scores": [1.0]}, "each of the 15"),
        ({"n_clusters": 0}, "at least 1"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(InputError, match=message):
        voting.relax(**{"opinions": cases.OPINIONS, "n_clusters": 4, **changes})
