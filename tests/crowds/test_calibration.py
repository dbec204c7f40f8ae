"""The probabilities of `infer` mean what they say, on crowds of many kinds."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import log_loss

from pbayes import voting
from pbayes.crowds.calibration import calibrate
from tests.crowds.simulated import planted, rules, teams, uneven_items

pytestmark = pytest.mark.optimised


def smoothed_majority(crowd):
    n_items, _, n_classes = crowd.shape
    votes = np.full((n_items, n_classes), 1 / n_classes)
    np.add.at(votes, (crowd.item, crowd.answer), 1)
    return votes / votes.sum(axis=1, keepdims=True)


def accuracy(proba, truth):
    is_top = proba == proba.max(axis=1, keepdims=True)
    return np.mean(is_top[np.arange(len(truth)), truth] / is_top.sum(axis=1))


@pytest.mark.parametrize(
    ("crowd", "truth"),
    [
        teams(2, 0.9, 0.9),
        teams(2, 1.0, 0.75, per_item=2),
        teams(3, 0.9, 0.8),
        rules([0, 1] * 4, 0.4, 0.04, [0.5, 0.5]),
        rules([0, 1] * 10, 0.2, 0.08, [0.5, 0.5]),
        rules([0, 1] * 100, 0.01, 0.003, [0.5, 0.5]),
        rules([0] * 6 + [1] * 2, 0.4, 0.04, [0.5, 0.5]),
        rules([0, 1] * 4, 0.4, 0.04, [0.85, 0.15]),
        rules([0, 1, 2], 0.7, 0.04, [0.4, 0.3, 0.3]),
    ],
)
def test_it_keeps_up_with_the_majority_where_who_answers_depends_on_the_class(crowd, truth):
    proba, majority = voting.infer(crowd).proba, smoothed_majority(crowd)
    assert accuracy(proba, truth) > accuracy(majority, truth) - 0.02
    assert log_loss(truth, proba) < log_loss(truth, majority) + 0.02


def test_voters_who_give_the_same_few_answers_by_leaning_are_not_taken_for_rules():
    rng, voter = np.random.default_rng(0), np.arange(600) // 3
    truth = rng.random(600) < 0.12
    answer = truth | (rng.random(600) < rng.choice([0.02, 0.6], 200, p=[0.7, 0.3])[voter])
    found = voting.infer(voting.answers(range(600), voter, answer))
    assert np.mean(found.decisions == truth) > np.mean(answer == truth) - 0.02


def test_a_lone_answer_is_believed_among_many_classes():
    found = voting.infer(voting.answers(range(200), np.arange(200) % 7, np.arange(200) % 20))
    assert found.proba.max(axis=1).min() > 0.35


def test_a_voter_who_always_says_the_same_is_still_seen_through():
    crowd, truth, _ = planted(400, 8, 5, np.stack([0.05 + 0.85 * np.eye(3)] * 8))
    crowd = voting.answers(crowd.item, crowd.voter, np.where(crowd.voter < 3, 0, crowd.answer))
    found = voting.infer(crowd)
    assert accuracy(found.proba, truth) > accuracy(smoothed_majority(crowd), truth) + 0.08
    assert found.voters["upper"][:3].max() < 0.5


def test_among_independent_voters_it_is_nearly_as_sure_as_the_true_model():
    crowd, truth, confusion = planted(400, 8, 5)
    best = np.ones((400, 3))
    np.multiply.at(best, crowd.item, confusion[crowd.voter, :, crowd.answer])
    found = voting.infer(crowd)
    assert found.correlation < 0.05
    assert log_loss(truth, found.proba) < 0.03 + log_loss(truth, best / best.sum(axis=1)[:, None])


def test_where_items_differ_it_is_as_sure_as_it_is_right_and_knows_which_are_hard():
    crowd, truth, difficulty = uneven_items()
    found = voting.infer(crowd)
    is_right = found.decisions == truth
    assert found.correlation > 0.08
    assert abs(found.proba.max(axis=1).mean() - is_right.mean()) < 0.05
    assert spearmanr(found.difficulty, difficulty).statistic > 0.6
    assert np.mean(~is_right[found.review(40)]) > 2 * np.mean(~is_right)
    actual = np.mean(crowd.answer == truth[crowd.item])  # the voters are all alike
    assert ((found.voters["lower"] < actual) & (actual < found.voters["upper"])).mean() > 0.8


def test_labels_reveal_a_mistake_that_all_voters_share():
    crowd, look, _ = planted(400, 8, 5, np.stack([0.02 + 0.94 * np.eye(3)] * 8))
    truth = np.where((look == 0) & (np.arange(400) % 5 < 2), 1, look)
    found = voting.infer(crowd, dict(enumerate(truth[:120])))
    assert (
        log_loss(truth[120:], found.proba[120:]) < 0.35 < log_loss(truth, voting.infer(crowd).proba)
    )
    assert 0.15 < found.proba[120:][look[120:] == 0, 1].mean() < 0.5
    assert found.proba[120:][look[120:] == 2, 2].mean() > 0.85
    assert found.held_out.index.tolist() == list(range(120))
    assert log_loss(truth[:120], found.held_out) == pytest.approx(0.28, abs=0.08)


def test_a_held_out_item_does_not_vouch_for_its_own_label():
    log_looks, labels = np.tile([9.0, 0, 0], (21, 1)), np.array([0] * 20 + [1])
    _, held_out = calibrate(log_looks, np.full(21, 3), labels, 0.0, np.full(3, 1 / 3))
    assert held_out[-1, 1] == pytest.approx(held_out[-1, 2])
    assert held_out[0, 1] > held_out[0, 2]
    np.testing.assert_allclose(held_out.sum(axis=1), 1)


def test_repeated_rows_change_nothing_and_a_voters_usual_answer_stands():
    crowd, _, _ = planted(400, 8, 5)
    rows = np.stack([crowd.item, crowd.voter, crowd.answer])
    slips = np.vstack([rows[:2, :50], (rows[2, :50] + 1) % 3])
    once = voting.infer(voting.answers(*rows))
    again = voting.infer(voting.answers(*np.hstack([rows, rows[:, 900::-1], slips])))
    np.testing.assert_allclose(again.proba, once.proba, atol=2e-3)
    assert again.voters["answered"].equals(once.voters["answered"])


def test_a_review_starts_with_few_answers_and_leaves_out_known_items():
    crowd, truth, _ = uneven_items()
    answer = np.where((crowd.item == 7) | (crowd.item == 8) & (crowd.voter > 0), None, crowd.answer)
    found = voting.infer(voting.answers(crowd.item, crowd.voter, answer), {0: truth[0]})
    assert found.review(2).tolist() == [7, 8]
    assert sorted(found.review(1000)) == list(range(1, 220))
