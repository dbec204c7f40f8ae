import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from pbayes.sampler import Softmax


@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize("theta", [-150, -3, 1e-3, 0.7, 95])
def test_a_gain_is_exact_even_where_exponentials_leave_float32(theta, n_scores):
    """Separable tables reach such scores."""
    scores = np.tile([-200, -90, -5, 0, 0.4, 85, 140], 2) * np.array([[1], [0.5], [-1]])[:n_scores]
    y, moved = np.repeat([0, 1], 7), scores + theta * np.eye(n_scores)[0, :, None]

    def plain(scores):
        whole = np.vstack([np.zeros((int(n_scores == 1), 14)), scores])
        return log_softmax(whole, axis=0)[y, np.arange(14)]

    of_first = Softmax().conditional(jnp.asarray(scores), y, None, 0)
    gain = of_first(moved[0]) - of_first(scores[0])
    np.testing.assert_allclose(gain, plain(moved) - plain(scores), rtol=1e-5, atol=1e-4)
