import numpy as np

from pbayes.sampler._fast.bits import BitLayout


def test_both_sums_equal_plain_products():
    rng, bits = np.random.default_rng(0), BitLayout.for_rows(5000)
    shape = bits.shape
    codes, values = rng.integers(-1, 5, shape), rng.normal(size=shape).astype(np.float32)
    sets, masks = bits.sets_by_code(codes, 5), codes == np.arange(5).reshape(-1, 1, 1, 1)
    theta = rng.normal(size=5).astype(np.float32)

    np.testing.assert_array_equal(bits.members(sets[3]), masks[3])
    np.testing.assert_allclose(bits.sum_by_set(sets, values), np.tensordot(masks, values, 3), 1e-4)
    np.testing.assert_allclose(bits.sum_by_row(sets, theta), np.tensordot(theta, masks, 1))
