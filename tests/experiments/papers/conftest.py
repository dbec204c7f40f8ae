from urllib.error import URLError

import pytest


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    """No request leaves the process, no retry waits, and the cache of downloads starts empty."""

    def refuse(request):
        raise URLError("Name or service not known")

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", refuse)
    monkeypatch.setattr("sklearn.datasets._openml.time", type("Clock", (), {"sleep": id}))
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "downloads"))
