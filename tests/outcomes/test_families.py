"""Each built-in distribution against SciPy, in all three of its forms."""

import jax
import numpy as np
import pytest
from scipy import integrate, optimize, stats

from pbayes.outcomes.families import FAMILIES
from pbayes.outcomes.family import SMALLEST_SPREAD
from pbayes.outcomes.likelihood import conditional


class SkewedT:
    """By integration of its density, whose mean is found by integration too."""

    def __init__(self, mean, spread, freedom, skew):
        self._spread, self._freedom, self._skew, self._mode = spread, freedom, skew, 0
        halves = [
            integrate.quad(lambda y: y * self.pdf(y), *ends)[0]
            for ends in [(-np.inf, 0), (0, np.inf)]
        ]
        self._mode = mean - sum(halves)

    def pdf(self, y):
        noise = (y - self._mode) / self._spread
        size = np.where(noise > 0, noise / self._skew, noise * self._skew)
        return 2 * stats.t.pdf(size, self._freedom) / (self._skew + 1 / self._skew) / self._spread

    def logpdf(self, y):
        return np.log(self.pdf(y))

    def cdf(self, y):
        return 1 / (1 + self._skew**2) + integrate.quad(self.pdf, self._mode, y)[0]


def case(kind, heteroscedastic, level):
    """An outcome, one draw of the sampler on one row with an offset, and the truth there."""
    is_log = kind not in ("normal", "student-t")
    family = FAMILIES[kind]
    outcome = family(
        origin=np.log(level) if is_log else level,
        unit=1.0 if is_log else 3.0,
        heteroscedastic=heteroscedastic and family.spread_can_vary,
        needs_base=True,
    )
    sampled = np.array([[0.3, -1.6]])[:, : outcome.n_lists]  # the spread's unit is a half
    parameters = np.array([-0.4, 0.2, 0.7])[: outcome.n_parameters]
    mean = level * np.exp(0.3 + 0.5) if is_log else level + 0.9 + 0.5
    spread = outcome.unit * (np.exp(-0.8) + SMALLEST_SPREAD)
    truth = {
        "normal": lambda: stats.norm(mean, spread),
        "student-t": lambda: SkewedT(
            mean, spread, 2 + 4 * np.exp(parameters[-2]), np.exp(parameters[-1] / 2)
        ),
        "gamma": lambda: stats.gamma(spread**-2, scale=mean * spread**2),
        "poisson": lambda: stats.poisson(mean),
        "negative-binomial": lambda: stats.nbinom(spread**-2, 1 / (1 + mean * spread**2)),
    }[kind]()
    return outcome, np.array([[0.5]]), sampled, parameters, mean, truth


CASES = [
    *((kind, True, 2.0) for kind in FAMILIES),
    ("normal", False, 1e9),
    ("gamma", False, 1e-6),
    ("poisson", False, 1e6),
    ("negative-binomial", False, 1e6),
]


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_the_densities_of_the_sampler_and_of_numpyro(settings):
    outcome, start, sampled, parameters, mean, truth = case(*settings)
    scores = outcome.scores_of(sampled)
    assert outcome.expected(start, scores, parameters).item() == pytest.approx(mean)
    y = outcome.simulate(start, np.tile(scores, (6, 1)), parameters, np.random.default_rng(0)) * 1.0
    expected = (truth.logpmf if hasattr(truth, "logpmf") else truth.logpdf)(y)
    start, sampled = np.tile(start, (6, 1)), np.tile(sampled, (6, 1))
    found = outcome.log_density(start, outcome.scores_of(sampled), parameters, y)
    np.testing.assert_allclose(found, expected, atol=1e-5)

    likelihood, standard, _ = outcome.observed(y, start)
    in_float32 = np.float32(sampled.T), standard, np.float32(parameters)
    found = np.float64(jax.jit(likelihood.log_density)(*in_float32)) + outcome.log_constant(y)
    # Large counts are known to a thousandth, and a float32 score to its last few digits.
    tolerance = 0.05 if settings[2] == 1e6 else 1e-3
    np.testing.assert_allclose(found, expected, atol=tolerance)
    moved = in_float32[0].copy()
    moved[0] += 0.2
    of_first = conditional(likelihood, *in_float32, 0)
    gain = likelihood.log_density(moved, *in_float32[1:]) - likelihood.log_density(*in_float32)
    np.testing.assert_allclose(of_first(moved[0]) - of_first(in_float32[0][0]), gain, 1e-4, 1e-3)


@pytest.mark.parametrize("settings", CASES[:5], ids=str)
def test_simulated_outcomes_and_quantiles(settings):
    outcome, start, sampled, parameters, mean, truth = case(*settings)
    scores, levels = outcome.scores_of(sampled), np.array([0.05, 0.5, 0.9])
    y = outcome.simulate(start, np.tile(scores, (40_000, 1)), parameters, np.random.default_rng(1))
    from_numpyro = outcome.distribution(start, sampled.T, parameters).sample(
        jax.random.key(0), (40_000,)
    )
    for outcomes in (y, np.ravel(from_numpyro).astype(float)):
        assert outcomes.mean() == pytest.approx(mean, abs=4 * outcomes.std() / 200)
        assert truth.cdf(mean) == pytest.approx(np.mean(outcomes <= mean), abs=0.01)

    [found] = outcome.quantiles(start, scores[None], parameters[None], levels)
    if hasattr(truth, "logpmf"):
        np.testing.assert_array_equal(found, truth.ppf(levels))
    else:
        np.testing.assert_allclose(list(map(truth.cdf, found)), levels, atol=0.012)


def test_the_quantiles_of_a_mixture_of_normals_are_nearly_exact():
    rng, outcome = np.random.default_rng(0), FAMILIES["normal"](heteroscedastic=True)
    scores = rng.normal(0, [0.3, 0.1], (200, 1, 2))
    parts = stats.norm(scores[:, 0, 0], np.exp(scores[:, 0, 1]) + SMALLEST_SPREAD)
    expected = [
        optimize.brentq(lambda y, p=p: parts.cdf(y).mean() - p, -9, 9) for p in (0.05, 0.95)
    ]
    found = outcome.quantiles(np.zeros((1, 1)), scores, np.zeros((200, 0)), np.array([0.05, 0.95]))
    np.testing.assert_allclose(found[0], expected, atol=0.025)
