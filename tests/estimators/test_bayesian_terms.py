import itertools

import numpy as np
import pandas as pd
import pytest

from pbayes import InputError, PbayesWarning
from pbayes.estimators import bayesian_terms
from pbayes.estimators.bayesian_terms import Terms
from pbayes.estimators.training import training_set


def terms_of(X):
    X = pd.DataFrame(X)
    return Terms(training_set(X, np.arange(len(X)) % 2, n_bins=3))


def in_words(terms):
    conditions = (terms.condition([term]) for term in range(1, len(terms.vocabulary.share)))
    return [str(condition) for condition in conditions if condition is not None]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "b"] * 3, ["x = a", "x = b"]),
        (
            ["a", "b", "c"] * 3,
            ["x = a", "x in {b, c}", "x = b", "x in {a, c}", "x = c", "x in {a, b}"],
        ),
        ([1, 2, 3] * 3, ["x = 1", "x >= 2", "x < 3", "x = 3", "x = 2"]),
        ([*range(12), None], ["x < 4", "x >= 4", "x < 8", "x >= 8", "x is missing"]),
        (["a", None] * 3, ["x is missing"]),
        (["a"] * 6, []),
    ],
)
def test_the_terms_of_a_column(values, expected):
    assert in_words(terms_of({"x": values})) == expected


def test_every_conjunction_means_the_rows_that_the_sampler_covers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "word": rng.choice(np.array(["a", "b", "c", None]), 400),
            "count": rng.choice([1, 2, 5, 9, np.nan], 400),
            "length": np.where(rng.uniform(size=400) < 0.2, np.nan, rng.normal(size=400)),
        }
    )
    terms = terms_of(X)
    sets, outer, inner, column, share = terms.vocabulary
    assert not (sets[inner] & ~sets[outer]).any()
    np.testing.assert_allclose(np.bincount(column, share), 1)
    meets = sets[outer] & ~sets[inner]
    for pair in itertools.combinations_with_replacement(range(len(meets)), 2):
        condition = terms.condition(pair)
        covered = np.zeros(400, bool) if condition is None else condition.covers(X)
        np.testing.assert_array_equal(covered, meets[list(pair)].all(axis=0))


def test_only_the_most_frequent_values_get_terms(monkeypatch):
    monkeypatch.setattr(bayesian_terms, "MAX_VALUES", 2)
    monkeypatch.setattr(bayesian_terms, "MAX_VALUES_TO_NEGATE", 2)
    with pytest.warns(PbayesWarning, match="2 most frequent values of 'x'"):
        assert in_words(terms_of({"x": list("abbbcddd")})) == ["x = b", "x = d"]


def test_too_large_a_table_is_refused_with_its_widest_column(monkeypatch):
    monkeypatch.setattr(bayesian_terms, "MAX_CELLS", 50)
    with pytest.raises(InputError, match=r"and 50 for their product.*are 'wide', 'narrow'"):
        terms_of({"narrow": list("ababababab"), "wide": list("abcdeabcde")})
