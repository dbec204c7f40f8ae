import math
from fractions import Fraction

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from pbayes.experiments.papers import datasets, weka
from pbayes.experiments.papers.patch_experiment import NOMINAL_SETS, on_wekas_folds
from pbayes.experiments.papers.printed import ERRORS


def laplace(values, value, n_values):
    return Fraction(values.count(value) + 1, len(values) + n_values)


def given(rows, row, n_values, skip=None):
    """Πⱼ P(xⱼ) among some rows, over the columns that the row has."""
    return math.prod(
        laplace([r[j] for r in rows if r[j] >= 0], x, n_values[j])
        for j, x in enumerate(row)
        if x >= 0 and j != skip
    )


def naive_joint(train, labels, row, c, n_values, n_classes):
    own = [r for r, label in zip(train, labels, strict=True) if label == c]
    return laplace(labels, c, n_classes) * given(own, row, n_values)


def aode_joint(train, labels, row, c, n_values, n_classes):
    terms = []
    for i, x in enumerate(row):
        known = [(r, label) for r, label in zip(train, labels, strict=True) if r[i] >= 0]
        if any(r[i] == x for r, _ in known):
            parent = laplace([(r[i], label) for r, label in known], (x, c), n_classes * n_values[i])
            own = [r for r, label in known if (r[i], label) == (x, c)]
            terms.append(parent * given(own, row, n_values, skip=i))
    return sum(terms) if terms else naive_joint(train, labels, row, c, n_values, n_classes)


@pytest.mark.parametrize(
    ("classifier", "joint"), [(weka.naive_bayes, naive_joint), (weka.aode, aode_joint)]
)
def test_probabilities_equal_a_count_in_exact_fractions(classifier, joint):
    rng = np.random.default_rng(0)
    n_values = np.array([2, 3, 5, 1, 0, 4])
    train = rng.integers(-1, np.minimum(n_values, 3), size=(40, 6))  # 3 and 4 stay unseen
    labels = rng.integers(3, size=40)  # and so does the fourth class
    no_parent = [[-1] * 6, [-1, -1, 4, -1, -1, 3]]
    test = np.vstack([rng.integers(-1, n_values, size=(30, 6)), no_parent])

    joints = [
        [joint(train.tolist(), labels.tolist(), row, c, n_values.tolist(), 4) for c in range(4)]
        for row in test.tolist()
    ]
    expected = [[float(p / sum(row)) for p in row] for row in joints]
    np.testing.assert_allclose(classifier(train, test, n_values, labels, 4), expected, rtol=1e-12)


def test_a_wide_table_does_not_underflow():
    labels = np.arange(20) % 2
    train = np.tile(labels[:, None], 300)
    assert weka.aode(train, train, np.full(300, 4), labels, 2).argmax(1).tolist() == [*labels]


@pytest.mark.parametrize("name", NOMINAL_SETS)
def test_on_wekas_folds_the_errors_are_the_printed_ones(name, data_dir):
    with threadpool_limits(1):
        found = on_wekas_folds(datasets.load([name], data_dir, print)[name])
    assert found == pytest.approx({m: ERRORS[name][m] for m in ("NB", "AODE")}, abs=0.15)
