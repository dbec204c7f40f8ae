import pytest
from numpy.testing import assert_allclose

from pbayes._jax import eager_float64
from pbayes.voting._fast.variance import built_in_variance
from tests.voting import cases, plain_loop


@pytest.mark.parametrize("n_voters", [3, 70])
@pytest.mark.parametrize("ordinal", [False, True])
def test_variances_equal_exact_fractions(ordinal, n_voters):
    opinions = cases.ensemble(0, 100, n_voters, n_classes=6, silence=0.4)[0] + 10**9
    rows = cases.as_rows(opinions)
    expected = [float(plain_loop.variance(row, ordinal)) for row in rows]
    assert_allclose(eager_float64(built_in_variance)(opinions, ordinal), expected, rtol=0, atol=0)
