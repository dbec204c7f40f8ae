import re

import jax
import numpy as np

from pbayes.sampler import effects


def test_lapack_gets_no_large_batch_on_a_cpu():
    """With such a batch, fits in several threads can wait for each other for ever."""

    def solve(design):
        factor = effects._mass_factor(design, design[0], design[:, 0])
        return effects._solve(factor, design[:, 0], transpose=False)

    traced = jax.jit(jax.vmap(solve)).trace(np.ones((4, 200, 8), np.float32))
    calls = re.findall("custom_call @lapack.*", traced.lower(lowering_platforms=("cpu",)).as_text())
    assert len(calls) == 2
    assert not any("tensor<4x" in call for call in calls)
