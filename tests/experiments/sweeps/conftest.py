import jax
import pytest

_FLAG = "jax_disable_most_optimizations"


@pytest.fixture(autouse=True)
def quick_compilation(monkeypatch):
    """These kernels compile for seconds and run for milliseconds, here and in subprocesses."""
    before = jax.config.values[_FLAG]
    monkeypatch.setenv(_FLAG.upper(), "1")
    jax.config.update(_FLAG, True)
    yield
    jax.config.update(_FLAG, before)
