import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pbayes import InputError, voting
from tests.voting import cases


def test_what_is_learned_helps_the_hard_dynamics_on_other_ensembles():
    opinions, labels = map(np.stack, zip(*map(cases.ensemble, range(60)), strict=True))
    learned = voting.learn(opinions[:20], 4, labels[:20], feedback="decisions", n_steps=60)

    assert learned.loss[-10:].mean() < learned.loss[:10].mean()
    assert learned.rule.initial.argmax() == 4  # the best voter
    assert 0 < learned.rule.step <= 5 / 4
    assert learned.rule.step != pytest.approx(1)
    assert learned.ordering.knots != pytest.approx(np.linspace(0, 1, 9), abs=0.01)

    def accuracy(**settings):
        decisions = [voting.run(other, 4, **settings).decisions for other in opinions[20:]]
        return np.mean(decisions == labels[20:])

    assert accuracy(rule=learned.rule, ordering=learned.ordering) > accuracy() + 0.03


@pytest.mark.parametrize(("knots", "name"), [([0.0, 1.0], "descending"), ([1.0, 0.0], "ascending")])
def test_straight_knots_give_the_papers_orderings(knots, name):
    opinions, _ = cases.ensemble(0)
    learned = voting.run(opinions, 4, ordering=voting.LearnedOrdering(np.array(knots)))
    named = voting.run(opinions, 4, ordering=name)
    assert_array_equal(learned.disagreement[learned.order], named.disagreement[named.order])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"opinions": np.zeros((3, 2))}, r"\(ensembles, examples, voters\)"),
        ({"labels": [None] * 3}, "Every label is missing"),
        ({"feedback": "none"}, "Choose from 'labels'"),
        ({"n_steps": 0}, "at least 1"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"opinions": np.zeros((2, 3, 2)), "n_clusters": 2, "labels": [0, 0, 1]}
    with pytest.raises(InputError, match=message):
        voting.learn(**{**arguments, **changes})
