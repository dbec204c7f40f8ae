"""The sampler against a sum over every list of two patches on a table of four cells."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from pbayes import sampler
from pbayes.sampler import prior

# Rows are the cells (a, b) = 00, 01, 10, 11, once for each class.
A, B = np.array([0, 0, 1, 1] * 2, bool), np.array([0, 1, 0, 1] * 2, bool)
LABELS = np.repeat([0, 1], 4)
WEIGHT = np.array([4, 3, 2.5, 0.5, 1, 1, 2, 5])
START = np.tile([[0.0, 0.5], [0.3, 0.0], [0.0, 0.0], [0.2, -0.4]], (2, 1))
MEETS = np.array([A | ~A, A, ~A, B, ~B])
COLUMN, SHARE = np.array([0, 0, 0, 1, 1]), np.array([0, 0.5, 0.5, 0.8, 0.2])
N_CHAINS = 32


def cells_covered(terms):
    """The cells that each conjunction covers, as four bits."""
    return MEETS[terms][..., :4].all(axis=-2) @ (1 << np.arange(4))


@pytest.fixture(scope="module")
def exact():
    """Sum over the six terms, with the shares in closed form and the rest by quasi-Monte Carlo."""
    terms = np.array(list(itertools.product(range(5), repeat=6)))
    uses = [((terms > 0) & (COLUMN[terms] == column)).sum(axis=1) for column in (0, 1)]
    each_place = np.where(terms > 0, (1 - prior.EMPTY_RATE) * SHARE[terms], prior.EMPTY_RATE)
    chance = each_place.prod(axis=1) * special.beta(1 + uses[0], 1 + uses[1])
    assert chance.sum() == pytest.approx(1)
    by_cover = Counter()
    for pair, value in zip(cells_covered(terms.reshape(-1, 2, 3)).tolist(), chance, strict=True):
        by_cover[tuple(pair)] += value

    points = stats.qmc.Sobol(4, rng=0).random_base2(16).T
    scale = np.exp(prior.LOG_SCALE_MEAN + prior.LOG_SCALE_SD * special.ndtri(points[0]))
    theta = scale * special.ndtri(points[1:3])
    intercept = prior.INTERCEPT_SCALE * special.ndtri(points[3])
    total, sums = 0, {"cover": np.zeros(16), "proba": np.zeros(4), "scale": 0}
    for pair, value in by_cover.items():
        masks = (np.array(pair) >> np.arange(4)[:, None]) & 1
        logit = masks @ theta + intercept + np.diff(START[:4])
        fit = WEIGHT[:4] @ special.log_expit(-logit) + WEIGHT[4:] @ special.log_expit(logit)
        mass = value * np.exp(fit)
        total += mass.sum()
        sums["cover"][pair[0]] += mass.sum()
        sums["proba"] += special.expit(logit) @ mass
        sums["scale"] += scale @ mass
    return {name: value / total for name, value in sums.items()}


@pytest.fixture(scope="module")
def run():
    vocabulary = sampler.Vocabulary(
        sets=np.array([A | ~A, A & ~A, A, B]),
        outer=np.array([0, 2, 0, 3, 0]),
        inner=np.array([1, 1, 2, 1, 3]),
        column=COLUMN,
        share=SHARE,
    )
    problem = sampler.make_problem(vocabulary, LABELS, 2, WEIGHT, START)
    return sampler.sample(
        problem, 0, n_patches=2, n_chains=N_CHAINS, n_warmup=100, n_sweeps=4000, n_draws=1000
    )


def assert_matches(draws, expected, largest_error):
    """Within 4.5 standard errors, which must be small enough for that to mean something."""
    by_chain = draws.mean(axis=1)
    error = by_chain.std(axis=0, ddof=1) / np.sqrt(N_CHAINS)
    assert np.max(error) < largest_error
    assert np.all(np.abs(by_chain.mean(axis=0) - expected) <= 4.5 * error)


def test_conditions_have_their_exact_probabilities(run, exact):
    covered = cells_covered(run.terms[:, :, 0])
    assert_matches((covered[..., None] == np.arange(16)).mean(axis=2), exact["cover"], 0.004)


def test_predictions_are_the_exact_average(run, exact):
    masks = MEETS[run.terms[:, :, 0]][..., :4].all(axis=-2)
    score = np.einsum("cdp,cdpr->cdr", run.theta[:, :, 0], masks) + run.intercept
    assert_matches(special.expit(score + np.diff(START[:4]).T), exact["proba"], 0.002)


def test_the_scale_has_its_exact_mean(run, exact):
    assert_matches(run.scale, exact["scale"], 0.01)


def test_support_and_likelihood_belong_to_the_draw(run):
    masks = MEETS[run.terms[:, :, 0]].all(axis=-2)
    score = np.einsum("cdp,cdpr->cdr", run.theta[:, :, 0], masks) + run.intercept
    margin = (2 * LABELS - 1) * (score + np.diff(START).T)
    np.testing.assert_allclose(run.support[:, :, 0], masks @ WEIGHT)
    np.testing.assert_allclose(run.log_likelihood, special.log_expit(margin) @ WEIGHT, rtol=1e-4)
