import subprocess
import sys

import numpy as np
import pytest

from pbayes._arviz import arviz
from pbayes._convergence import diagnose

DRAWS = np.random.default_rng(0).random((4, 500))


@pytest.mark.parametrize("shrinkage", [1, 0.3, 0], ids=["mixed", "narrow", "frozen"])
def test_a_chain_of_another_width_gets_arvizs_r_hat(shrinkage):
    draws = 0.5 + (DRAWS - 0.5) * [[1], [1], [1], [shrinkage]]
    found = diagnose(np.stack([DRAWS, draws], axis=-1))
    assert found.r_hat == pytest.approx(float(arviz().rhat(draws)))
    assert found.ess == pytest.approx(min(float(arviz().ess(each)) for each in (DRAWS, draws)))
    assert found.converged == (shrinkage == 1)


def test_chains_that_cannot_be_compared_as_usual():
    assert diagnose(DRAWS.reshape(1, -1)[:, 1:]).converged
    assert not diagnose(np.sort(DRAWS.reshape(1, -1))).converged
    assert not diagnose(np.repeat([[0.25], [0.75]], 500, axis=1)).converged
    assert diagnose(np.full((4, 500), 0.5)).converged
    assert np.isnan(diagnose(DRAWS[:, :3]).r_hat)


def test_diagnosing_loads_no_plotting_library():
    # Under ArviZ 0.x, its import takes seconds, warns and writes a file.
    code = "import sys, pbayes._convergence; print({'arviz', 'matplotlib'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
