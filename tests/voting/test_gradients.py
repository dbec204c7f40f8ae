import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pbayes import voting
from pbayes._jax import pytree
from tests.voting import cases

OPINIONS, LABELS = cases.ensemble(0, silence=0.2)
UNEVEN = np.array([0.41, 0.53, 0.67, 0.79, 0.97])  # no vote is near a tie, where the weights jump


def finite_differences(function, point):
    """Central differences of eager calls, which are in float64, along the last axis."""
    steps = 1e-6 * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / 2e-6 for h in steps], axis=-1)


@pytest.mark.parametrize(
    ("make_rule", "settings", "make_state", "labels"),
    [
        (voting.Bounded, [0.8], lambda x: {"weights": x}, None),
        (voting.WeightedMajority, [0.7], lambda x: {"log_weights": x}, LABELS),
        (
            voting.BetaAccuracy,
            [2.5, 1.5],
            lambda x: {"right": x, "wrong": x**2, "rivals": 2},
            LABELS,
        ),
    ],
)
def test_both_modes_equal_finite_differences(make_rule, settings, make_state, labels):
    def last_weights(point):
        rule, state = make_rule(*point[:-5]), make_state(point[-5:])
        run = voting.run(OPINIONS, 4, labels, rule=rule, state=state, classes=range(3))
        return run.weights[-1]

    point, mix = np.append(settings, UNEVEN), np.arange(1.0, 6)
    expected = finite_differences(last_weights, point)
    assert np.abs(mix @ expected).min() > 1e-3
    assert_allclose(jax.jit(jax.jacfwd(last_weights))(point), expected, rtol=1e-3, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda point: last_weights(point) @ mix))(point)
    assert_allclose(gradient, mix @ expected, rtol=1e-3)


@pytree
class Dividing(voting.WeightRule):
    """Its update on an empty cluster, which a run discards, is 0 / 0."""

    step: float

    def init(self, n_members, n_classes):
        return jnp.asarray(UNEVEN)

    def update(self, state, tally):
        return state * jnp.exp(-self.step * tally.conflicts / tally.size)

    def weights(self, state):
        return state


def test_gradients_pass_through_vmap_empty_clusters_and_text():
    names = np.array(["ant", "bee", "cat"])
    opinions, labels = (names[codes] for codes in cases.ensemble(1))
    orders = np.stack([np.arange(30), np.arange(30)[::-1]])

    def total(step, order):
        return voting.run(opinions, 25, labels, order, rule=Dividing(step[0])).weights.sum()

    step = np.array([0.3])
    expected = sum(finite_differences(functools.partial(total, order=o), step) for o in orders)
    gradient = jax.grad(lambda step: jax.vmap(total, (None, 0))(step, orders).sum())(step)
    assert_allclose(gradient, expected, rtol=1e-3)
