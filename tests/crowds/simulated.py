"""Crowds with known truths. All are small enough to share a compilation."""

import numpy as np

from pbayes import voting


def planted(n_items, n_voters, per_item, confusion=None, seed=0):
    """Independent voters, each with its own confusions among three classes."""
    rng = np.random.default_rng(seed)
    if confusion is None:
        confusion = np.array(
            [[rng.dirichlet(row) for row in 1 + 5 * np.eye(3)] for _ in range(n_voters)]
        )
    truth, item = rng.integers(3, size=n_items), np.arange(n_items * per_item) // per_item
    voter = rng.random((n_items, n_voters)).argsort(axis=1)[:, :per_item].ravel()
    answer = (rng.random((len(item), 1)) > confusion[voter, truth[item]].cumsum(axis=1)).sum(axis=1)
    return voting.answers(item, voter, answer), truth, confusion


def uneven_items(n_items=220, n_voters=9, seed=0):
    """Each item has its own appeal of each class, which all voters follow, and each one's error."""
    rng = np.random.default_rng(seed)
    truth, (item, voter) = rng.integers(3, size=n_items), np.indices((n_items, n_voters))
    appeal = 2 * np.eye(3)[truth] + rng.normal(size=(n_items, 3))
    answer = (appeal[item] + rng.gumbel(size=(n_items, n_voters, 3))).argmax(axis=2)
    right = np.exp(appeal[np.arange(n_items), truth]) / np.exp(appeal).sum(axis=1)
    return voting.answers(item.ravel(), voter.ravel(), answer.ravel()), truth, 1 - right


def teams(n_classes, purity, accuracy, per_item=3):
    """A team of five for each class, which gets this share of its items."""
    rng = np.random.default_rng(0)
    truth, item = rng.integers(n_classes, size=600), np.repeat(np.arange(600), per_item)
    team = _slipped(rng, truth, purity, n_classes)
    voter = 5 * team[item] + rng.random((600, 5)).argsort(axis=1)[:, :per_item].ravel()
    return voting.answers(item, voter, _slipped(rng, truth[item], accuracy, n_classes)), truth


def rules(named, hit, miss, frequencies):
    """Rules that each name one class, with one chance on its items and another elsewhere."""
    rng, named = np.random.default_rng(0), np.array(named)
    truth = rng.choice(len(frequencies), 600, p=frequencies)
    chance = np.where(truth[:, None] == named, hit, miss)
    item, voter = np.nonzero(rng.random(chance.shape) < chance)
    return voting.answers(item, voter, named[voter]), truth[np.unique(item)]


def _slipped(rng, classes, accuracy, n_classes):
    slip = rng.integers(1, n_classes, len(classes)) * (rng.random(len(classes)) > accuracy)
    return (classes + slip) % n_classes
