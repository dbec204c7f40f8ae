import itertools

import numpy as np
import pandas as pd
import pytest

from pbayes import BayesianPatchClassifier, InputError
from pbayes.estimators import bayesian_posterior
from pbayes.estimators.bayesian_draws import _Words
from pbayes.exact.lists import posterior_of
from pbayes.sampler import Kernel


def prepared(X, **settings):
    X = pd.DataFrame(X)
    estimator = BayesianPatchClassifier(n_bins=3, **settings)
    data, posterior = posterior_of(estimator, X, np.arange(len(X)) % 2, None, None)
    return posterior, _Words(posterior, data.used)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "b"] * 3, {"x = a", "x = b"}),
        (
            ["a", "b", "c"] * 3,
            {"x = a", "x in {b, c}", "x = b", "x in {a, c}", "x = c", "x in {a, b}"},
        ),
        ([1, 2, 3] * 3, {"x = 1", "x >= 2", "x < 3", "x = 3", "x = 2"}),
        ([*range(12), None], {"x < 4", "x >= 4", "x < 8", "x >= 8", "x is missing"}),
        (["a", None] * 3, {"x is missing"}),
        (["a"] * 6, set()),
    ],
)
def test_the_terms_of_a_column(values, expected):
    posterior, words = prepared({"x": values})
    terms = range(1, len(posterior.design.terms.share))
    assert {str(words.rule([term])) for term in terms} == expected


def test_words_and_bits_both_mean_the_rows_of_the_definition():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "word": rng.choice(np.array(["a", "b", "c", None]), 400),
            "count": rng.choice([1, 2, 5, 9, np.nan], 400),
            "length": np.where(rng.uniform(size=400) < 0.2, np.nan, rng.normal(size=400)),
        }
    )
    posterior, words = prepared(X)
    meets, terms = posterior.design.meets(), posterior.design.terms
    np.testing.assert_allclose(np.bincount(terms.column, terms.share), 1)
    np.testing.assert_allclose(terms.covered, meets.mean(axis=1))
    data = Kernel(posterior).data
    for expected, rows in zip(meets, np.asarray(data.terms.rows), strict=False):
        np.testing.assert_array_equal(np.ravel(data.layout.members(rows))[:400], expected)
    for pair in itertools.combinations_with_replacement(range(len(meets)), 2):
        condition = words.rule(pair)
        covered = np.zeros(400, bool) if condition is None else condition.covers(X)
        np.testing.assert_array_equal(covered, meets[list(pair)].all(axis=0))


def test_every_one_of_many_levels_has_an_effect():
    posterior, _ = prepared({"x": [f"level {i % 600}" for i in range(6000)]})
    assert posterior.design.effects.n_cells.tolist() == [600]


def test_too_large_a_table_is_refused_with_its_widest_column(monkeypatch):
    monkeypatch.setattr(bayesian_posterior, "MAX_BITS", 50)
    with pytest.raises(InputError, match=r"limit of 50\..*are 'wide', 'narrow'"):
        prepared({"narrow": list("ababababab"), "wide": list("abcdeabcde")})
