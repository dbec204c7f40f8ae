import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pbayes._jax import in_float64


def test_float64_work_survives_a_callers_jit_and_vmap_in_float32():
    def tiny_gain(x):  # which float32 rounds to zero
        return 1e10 * (jax.nn.sigmoid(x + 1e-10) - jax.nn.sigmoid(x)) * jnp.frexp(x)[0]

    x = np.float32([[0.5, 0.75], [-0.625, 0.875]])
    found = jax.jit(jax.vmap(jax.vmap(in_float64(tiny_gain, np.float32))))(x)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, x / (2 + 2 * np.cosh(x)), rtol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the memory maps")
def test_new_shapes_do_not_pile_up_memory_maps():
    script = """
import jax, numpy as np
from pbayes import _jax

kernel = _jax.eager_float64(jax.jit(lambda x: jax.numpy.tanh(x) + 1))

def most_maps(sizes):
    return max((kernel(np.ones(size)), _jax._count_maps())[1] for size in sizes)

first = most_maps(range(1, 5))
_jax._budget.most_maps = (most_maps(range(5, 15)) - first) * 2  # room for 20 shapes
assert _jax._budget.most_maps > 0
assert most_maps(range(15, 115)) < first + 2 * _jax._budget.most_maps
"""
    subprocess.run([sys.executable, "-c", script], check=True)
