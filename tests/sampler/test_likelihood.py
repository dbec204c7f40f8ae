import numpy as np
import pytest
from scipy.special import log_expit

from pbayes.sampler.likelihood import OneAgainstRest


@pytest.mark.parametrize("theta", [-150, -3, 1e-3, 0.7, 95])
def test_the_gain_is_exact_even_where_exponentials_leave_float32(theta):
    """Separable tables reach such scores."""
    score = np.tile([-200, -90, -5, 0, 0.4, 85, 140], 2)
    sign, offset, weight = np.repeat([1.0, -1.0], 7), np.full(14, 0.25), np.linspace(1, 2, 14)
    expected = log_expit(sign * (score + offset + theta)) - log_expit(sign * (score + offset))
    found = OneAgainstRest(sign, offset, weight).gain(score, theta)
    np.testing.assert_allclose(found, weight * expected, rtol=1e-5, atol=1e-4)
