import jax
import numpy as np
from scipy.special import expit, log_expit

from pbayes.patches._fast.logarithms import log, log_sigmoids


def test_they_equal_numpys_and_scipys():
    x = np.linspace(-700, 700, 20_001)
    x = np.concatenate([x, x / 200])
    with jax.enable_x64(True):
        logs = jax.jit(log)(np.exp(x))
        values, slopes = jax.jit(lambda t: jax.jvp(log_sigmoids, (t,), (1 + 0 * t,)))(x)
    np.testing.assert_allclose(logs, x, rtol=1e-15, atol=2e-15)
    np.testing.assert_allclose(values, log_expit([x, -x]), rtol=1e-15, atol=2e-15)
    np.testing.assert_allclose(slopes, [expit(-x), -expit(x)], rtol=1e-14)
