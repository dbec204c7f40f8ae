"""Naive Bayes, AODE and ten folds as Weka makes them, since the patch paper used that program.

Every probability gets Laplace's correction, that of the class too. A missing value is no level:
it is left out of the counts, and of the product for a row that has it.

The classifiers take ``train`` and ``test`` as rows-by-columns codes with -1 for a missing value,
the number of values in each column, the training rows' classes, and the number of classes.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from pbayes._arrays import Floats, Integers
from pbayes.outcomes.classes import softmax


def naive_bayes(
    train: Integers, test: Integers, n_values: Integers, labels: Integers, n_classes: int
) -> Floats:
    """Class probabilities in proportion to P(c) Πⱼ P(xⱼ | c)."""
    in_class = np.eye(n_classes)[labels]
    counts = in_class.T @ _one_hot(train, n_values) + 1
    log_likelihood = np.log(counts / (counts @ _same_column(n_values)))
    return softmax(np.log(in_class.sum(axis=0) + 1) + _one_hot(test, n_values) @ log_likelihood.T)


def aode(
    train: Integers, test: Integers, n_values: Integers, labels: Integers, n_classes: int
) -> Floats:
    """Averaged one-dependence estimators (Webb, Boughton and Wang, 2005, *Not So Naive Bayes*).

    Class probabilities in proportion to Σᵢ P(c, xᵢ) Πⱼ P(xⱼ | c, xᵢ), where the parent xᵢ runs
    over the row's values that occur in training. A row with no such value gets `naive_bayes`.
    """
    seen, asked, same = _one_hot(train, n_values), _one_hot(test, n_values), _same_column(n_values)
    frequency = seen.sum(axis=0)
    is_parent = (asked > 0) & (frequency > 0)
    scores = np.empty((len(test), n_classes))
    for c in range(n_classes):
        pairs = seen[labels == c].T @ seen[labels == c] + 1  # by parent value and child value
        log_parent = np.log(pairs.diagonal() / ((frequency + n_classes) @ same))
        log_child = np.log(pairs / (pairs @ same)) * (1 - same)
        scores[:, c] = logsumexp(np.where(is_parent, log_parent + asked @ log_child.T, -np.inf), 1)
    orphans = ~is_parent.any(axis=1)
    scores[orphans] = np.log(naive_bayes(train, test[orphans], n_values, labels, n_classes))
    return softmax(scores)


def default_folds(labels: Integers) -> list[tuple[Integers, Integers]]:
    """The (training rows, test rows) of Weka's ten folds with its default seed, 1.

    The rows are shuffled, gathered by class through swaps, and dealt to the folds in turn.
    """
    rows, bits = list(range(len(labels))), _java_random(1)
    for n in range(len(rows), 1, -1):
        other = _below(n, bits)
        rows[n - 1], rows[other] = rows[other], rows[n - 1]
    done = 0
    while done < len(rows):
        label = labels[rows[done]]
        for i in range(done, len(rows)):
            if labels[rows[i]] == label:
                rows[done], rows[i] = rows[i], rows[done]
                done += 1
    return [(np.setdiff1d(rows, rows[i::10]), np.array(rows[i::10])) for i in range(10)]


def _java_random(seed: int) -> Iterator[int]:
    """31 bits at a time, from the congruential generator that java.util.Random specifies."""
    multiplier = 0x5DEECE66D
    state = seed ^ multiplier
    while True:
        state = (state * multiplier + 11) % 2**48
        yield state >> 17


def _below(n: int, bits: Iterator[int]) -> int:
    if n.bit_count() == 1:
        return next(bits) * n >> 31
    return next(draw for draw in bits if draw < 2**31 // n * n) % n


def _one_hot(codes: Integers, n_values: Integers) -> Floats:
    """Rows by the values of all columns, side by side."""
    values = np.concatenate([np.arange(n) for n in n_values])
    return (np.repeat(codes, n_values, axis=1) == values).astype(np.float64)


def _same_column(n_values: Integers) -> Floats:
    """Multiplying by this puts the total of its column in each value's place."""
    column = np.repeat(np.arange(len(n_values)), n_values)
    return np.equal.outer(column, column).astype(np.float64)
