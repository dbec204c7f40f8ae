import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_importing_and_fitting_change_no_jax_setting():
    script = """
import os, jax
before = dict(jax.config.values), dict(os.environ)
import pbayes
from pbayes import *
PatchClassifier().fit([["a"], ["b"]], [0, 1])
assert dict(jax.config.values) == before[0]
assert os.environ.get("XLA_FLAGS") == before[1].get("XLA_FLAGS")
assert jax.numpy.ones(1).dtype == "float32"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_ci_runs_the_readmes_test_command():
    [command] = [
        line for line in (ROOT / "README.md").read_text().splitlines() if "bin/pytest" in line
    ]
    assert command in (ROOT / ".ci/run").read_text()
