"""One table and one model for all commands, since each new shape compiles for seconds."""

from pathlib import Path

import numpy as np
import pytest

import pbayes
from tests.cli.helpers import SEQUENTIAL, assert_refused
from tests.oracles import simulated


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table in data.csv, in a working directory of its own."""
    monkeypatch.chdir(tmp_path)
    X, y = simulated()
    table = X.assign(size=np.arange(200) % 37 / 2, answer=y)
    table.insert(0, "id", [f"{i:04}" for i in range(200)])
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture(scope="session")
def model_files():
    """The text of each model file that was fitted so far, by its options."""
    return {}


@pytest.fixture
def model(cli, table, model_files):
    """The table's sequential model, in model.json. It is fitted once for all tests."""
    path = Path("model.json")
    if SEQUENTIAL not in model_files:
        assert cli("fit", "data.csv", "-o", path, *SEQUENTIAL).code == 0
        model_files[SEQUENTIAL] = path.read_text()
    path.write_text(model_files[SEQUENTIAL])
    return pbayes.load(path)


@pytest.fixture
def refuses(cli, model, tmp_path):
    """Assert that a command line ends with one message, and changes no file."""

    def check(command, message):
        (tmp_path / "out").write_text("precious")
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert_refused(cli(*command.split()), message)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    return check
