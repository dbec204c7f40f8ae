import jax
import pytest


@pytest.fixture(autouse=True)
def cleared(monkeypatch):
    """Lists the calls to clear JAX's caches, and keeps the compilations that the tests share."""
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(True))
    return calls
