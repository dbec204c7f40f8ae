import jax
import numpy as np
import pytest

from pbayes.sampler.sums import set_sums


@pytest.mark.parametrize(("n_thresholds", "n_nests"), [((3, 5), 0), ((20, 4, 47), 2)])
def test_sums_equal_a_plain_product(n_thresholds, n_nests):
    rng = np.random.default_rng(0)
    columns = [rng.uniform(size=200) < np.linspace(0.1, 0.9, n)[:, None] for n in n_thresholds]
    sets = np.vstack([rng.uniform(size=(3, 200)) < 0.5, *columns])
    values = rng.normal(size=(3, 200)).astype(np.float32)

    sums, position = set_sums(sets, 256)

    assert sums.rank.shape == (256, n_nests)
    padded = np.pad(values, ((0, 0), (0, 56)))
    np.testing.assert_allclose(sums(padded[0])[position], sets @ values[0], atol=1e-4)
    np.testing.assert_allclose(jax.vmap(sums)(padded)[:, position], values @ sets.T, atol=1e-4)
