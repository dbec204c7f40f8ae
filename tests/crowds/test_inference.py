"""`infer` against planted truths, and on odd and bad input."""

import itertools
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

from pbayes import InputError, PbayesWarning, exact, voting
from pbayes.crowds import rounds
from tests.crowds.simulated import planted

pytestmark = pytest.mark.optimised


def majority_accuracy(crowd, truth):
    votes = pd.crosstab(crowd.item, crowd.answer).to_numpy()
    is_top = votes == votes.max(axis=1, keepdims=True)
    return np.mean(is_top[np.arange(len(truth)), truth] / is_top.sum(axis=1))


def test_it_recovers_planted_confusion_matrices_with_fair_intervals():
    crowd, truth, confusion = planted(400, 8, 5)
    found = voting.infer(crowd)
    assert found.converged
    assert np.abs(found.confusion - confusion).mean() < 0.05
    lower, upper = found.confusion_interval
    assert 0.7 < np.mean((lower < confusion) & (confusion < upper)) < 0.98
    accuracy = np.einsum("jkk->j", confusion) / 3
    assert np.mean((found.voters["lower"] < accuracy) & (accuracy < found.voters["upper"])) >= 0.6
    assert np.mean(found.decisions == truth) > majority_accuracy(crowd, truth)


def test_with_three_answers_a_voter_it_keeps_up_with_the_majority():
    crowd, truth, _ = planted(250, 250, 3)
    assert np.mean(voting.infer(crowd).decisions == truth) > majority_accuracy(crowd, truth) - 0.02


def test_classes_keep_their_names_unless_labels_show_that_most_voters_swap_them():
    sound = 0.1 + 0.7 * np.eye(3)
    swapping = np.stack([sound] * 3 + [sound[:, [1, 0, 2]]] * 5)
    crowd, truth, _ = planted(400, 8, 5, swapping[:, :, [1, 0, 2]])
    assert np.mean(voting.infer(crowd).decisions == truth) > 0.85
    crowd, truth, _ = planted(400, 8, 5, swapping)
    found = voting.infer(crowd, dict(enumerate(truth[:40])))
    assert np.mean(found.decisions[40:] == truth[40:]) > 0.85
    np.testing.assert_array_equal(found.proba[:40], np.eye(3)[truth[:40]])


def test_batches_of_items_give_what_one_batch_gives(monkeypatch):
    crowd, truth, _ = planted(400, 8, 5)
    shuffle = np.random.default_rng(0).permutation(len(crowd))
    silent_items = np.where(crowd.item % 50 == 0, np.nan, crowd.answer)
    crowd = voting.answers(crowd.item[shuffle], crowd.voter[shuffle], silent_items[shuffle])
    labels = dict(enumerate(truth[:40]))
    whole = voting.infer(crowd, labels)
    monkeypatch.setattr(rounds, "_CELLS_AT_ONCE", 1000)
    batched = voting.infer(crowd, labels)
    np.testing.assert_allclose(batched.proba, whole.proba, atol=1e-4)
    np.testing.assert_allclose(batched.confusion_interval, whole.confusion_interval, atol=1e-4)
    np.testing.assert_allclose(batched.correlation, whole.correlation, atol=1e-4)
    pd.testing.assert_frame_equal(batched.voters, whole.voters, atol=1e-4)


def test_a_round_with_a_thousand_classes_takes_little_memory(monkeypatch):
    start = rounds._start

    def measure(batches, n_voters):
        state, routes = jax.eval_shape(partial(start, n_voters=n_voters), batches)
        for step, weight in ((rounds._round, [1.0]), (rounds._finish, [])):
            use = step.lower(state, batches, routes, *weight, n_voters).compile().memory_analysis()
            assert use.temp_size_in_bytes < 200e6  # an array of all answers by classes takes 120 MB
        raise StopIteration

    monkeypatch.setattr(rounds, "_start", measure)
    item, voter = np.divmod(np.arange(30_000), 3)
    with pytest.raises(StopIteration):
        voting.infer(voting.answers(item, voter, item % 1000))


def test_an_interrupt_ends_the_rounds(monkeypatch):
    one_round, n_rounds = rounds._round, itertools.count()

    def interrupted_in_the_third(*arguments):
        if next(n_rounds) == 2:
            raise KeyboardInterrupt
        return one_round(*arguments)

    monkeypatch.setattr(rounds, "_round", interrupted_in_the_third)
    with pytest.raises(KeyboardInterrupt):
        voting.infer(planted(400, 8, 5)[0])


def test_any_ids_repeats_silence_and_every_form_of_labels():
    item, voter = ["007", "7", "7", "7", "x"], [1.5, 1.5, 2, 2, 3]
    crowd = voting.answers(item, voter, ["no", "yes", "yes", "yes", None])
    assert (crowd.items.tolist(), len(crowd)) == (["007", "7", "x"], 4)
    found = voting.infer(crowd, {"007": "yes"})
    assert found.voters["answered"].to_dict() == {1.5: 2, 2: 1, 3: 0}
    np.testing.assert_allclose(found.proba[2], found.frequencies, atol=0.1)
    table = pd.DataFrame({"item": ["007"], "truth": ["yes"]})
    for labels in (table, table.set_index("item")["truth"], ["yes", None, None]):
        np.testing.assert_array_equal(voting.infer(crowd, labels).proba, found.proba)
    with pytest.warns(PbayesWarning, match="unknown items: 'z'"):
        voting.infer(crowd, {"z": "no"})
    assert voting.infer(voting.answers([1, 2], [1, 1], ["a", "a"])).proba.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("item", "voter", "answer", "message"),
    [
        (["a", "b"], [1, 1], ["yes", "N/A"], "'N/A' counts as a class"),
        (["a", "b"], [1, 1], ["yes", "Yes"], "'Yes', 'yes' count as different classes"),
        (["a", "#N/A"], [1, 1], ["yes", "no"], "item '#N/A' looks like a missing id"),
        (["a", "b"], ["NULL", "ann"], ["yes", "no"], "voter 'NULL' looks like a missing id"),
    ],
)
def test_doubtful_classes_and_ids_are_kept_with_a_warning(item, voter, answer, message):
    with pytest.warns(PbayesWarning, match=message):
        assert len(voting.answers(item, voter, answer)) == 2


@pytest.mark.filterwarnings("error")
def test_a_declared_class_may_look_like_an_abstention():
    crowd = voting.answers([1, 2], [1, 1], ["none", "some"], classes=["none", "some"])
    assert crowd.answer.tolist() == [0, 1]


CROWD = voting.answers([0, 0, 0, 1, 1, 2, 2, 3], [0, 1, 2, 0, 1, 0, 2, 1], [0, 0, 1, 1, 1, 0, 1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voting.answers([1, 2], [1], [0, 0]), "differ in length"),
        (lambda: voting.answers([1, None], [1, 2], [0, 0]), "item is missing in 1 of 2"),
        (lambda: voting.answers([1], [1], [None]), "no answers"),
        (lambda: voting.infer([[0, 1]]), "voting.answers"),
        (lambda: voting.infer(CROWD, {0: "maybe"}), "labels hold 'maybe'"),
        (lambda: voting.infer(CROWD, [0, 1]), "2 labels for 4 items"),
        (lambda: voting.infer(CROWD, ([0, 0], [0, 1])), "more than one class"),
        (lambda: voting.infer(CROWD).review(-1), "n must"),
        (lambda: exact.voting.average(voting.answers([1], [1], [0])), "at least 2 classes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
