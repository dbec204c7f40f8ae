import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pbayes._jax import eager_float64
from pbayes.voting.disagreement import nominal_variance, ordinal_variance
from tests.voting import cases, plain_loop


@pytest.mark.parametrize("n_members", [3, 70])
@pytest.mark.parametrize(
    ("measure", "ordinal"), [(nominal_variance, False), (ordinal_variance, True)]
)
def test_variances_equal_exact_fractions(measure, ordinal, n_members):
    opinions = cases.ensemble(0, 100, n_members, n_classes=6, silence=0.4)[0] + 10**9
    rows = [[None if np.isnan(x) else int(x) for x in row] for row in opinions]
    expected = [float(plain_loop.variance(row, ordinal)) for row in rows]
    assert_allclose(eager_float64(jax.jit(measure))(opinions), expected, rtol=0, atol=0)
