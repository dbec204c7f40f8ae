"""The definition against the paper's own form in α, and the tuned path against the definition."""

from itertools import combinations

import jax
import numpy as np
import pytest
from scipy.special import expit, logit

import pbayes
from pbayes.patches import equations
from pbayes.patches.priors import BetaPrior
from tests.oracles import CASES, simulated

THETA = np.linspace(-40, 40, 8001)


@jax.jit
def by_definition(base, is_class, weight, prior):
    """The average on each row, the log evidence, and the summed divergence of every θ."""
    theta = THETA[:, None]
    log_prior = prior.log_density(THETA) + np.log(THETA[1] - THETA[0])
    log_product = equations.log_likelihood(base, is_class, theta) @ weight
    log_mass, log_evidence = equations.posterior(log_prior, log_product)
    of_class, of_rest = equations.average(base, theta, log_mass[:, None])
    return of_class, log_evidence, equations.divergence(of_class - of_rest, base, theta) @ weight


def test_equation_1_is_the_papers_in_alpha():
    q, alpha = np.random.default_rng(0).random((2, 50))
    of_class, of_rest = equations.patched(logit(q), logit(alpha))
    expected = alpha * q / (alpha * q + (1 - alpha) * (1 - q))
    np.testing.assert_allclose(np.exp([of_class, of_rest]), [expected, 1 - expected], rtol=1e-5)


@pytest.mark.parametrize("case", CASES[:8], ids=[case["name"] for case in CASES[:8]])
def test_equations_2_and_3_give_the_thirty_digit_integrals(case):
    n_rows = len(case["q"])
    base, is_class, weight = (
        np.pad(np.array(column, float), (0, 5 - n_rows))
        for column in (logit(case["q"]), case["is_class"], case["weight"])
    )
    with jax.enable_x64(True):
        prior = BetaPrior(*map(float, case["prior"]))
        found = jax.device_get(by_definition(base, is_class, weight, prior))
    log_average, log_evidence, divergence = found
    without_patch = weight @ np.log(expit((2 * is_class - 1) * base))
    np.testing.assert_allclose(np.exp(log_average[:n_rows]), case["bma"], rtol=1e-6)
    assert log_evidence - without_patch == pytest.approx(case["log_bayes_factor"], abs=1e-6)
    assert THETA[divergence.argmin()] == pytest.approx(case["projected_theta"], abs=0.006)


@pytest.mark.parametrize(("degree", "n_classes"), [(1, 2), (2, 3)])
def test_the_tuned_fit_is_section_3(degree, n_classes):
    X, y = simulated(60, n_classes)
    estimator = pbayes.PatchClassifier(degree, prior=(8, 8), order="given").fit(X, y)
    classes = y.value_counts().index  # in the order of their patches
    cells = [
        rows
        for size in range(1, degree + 1)
        for names in combinations(X, size)
        for rows in X.groupby(list(names)).indices.values()
    ]
    covers = np.array([np.isin(np.arange(len(y)), rows) for rows in cells], float).T
    nodes = np.linspace(-8, 8, 321)
    with jax.enable_x64(True):
        log_prior = BetaPrior(8.0, 8.0).log_density(nodes)
        theta = equations.learn(covers, classes.get_indexer(y), n_classes, nodes, log_prior)
        condition, target = np.indices(theta.shape).reshape(2, -1)
        proba = equations.classifier(covers[:, condition], target, theta.ravel(), n_classes)
        expected = np.asarray(proba)[:, np.argsort(classes)]
    np.testing.assert_allclose(estimator.predict_proba(X), expected, atol=1e-4)
    np.testing.assert_allclose(
        np.sort(estimator.model_.patches.theta), np.sort(theta, None), atol=1e-4
    )
