import json
import os
from dataclasses import dataclass
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from pbayes.cli import runtime
from pbayes.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

#: Programs read these, so every test that asks a command for JSON checks that none has gone.
JSON_KEYS = dict(
    line.split(": ")
    for line in (Path(__file__).parent / "fixtures/json-keys.txt").read_text().splitlines()
)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of UCI files. Where it is named, a missing folder is a failure, not a skip."""
    if not os.environ.get("PBAYES_DATA_DIR"):
        pytest.skip("set PBAYES_DATA_DIR to a folder with the UCI data sets as ARFF files")
    folder = Path(os.environ["PBAYES_DATA_DIR"]).resolve()
    assert (folder / "vote.arff").is_file(), f"PBAYES_DATA_DIR: no UCI data sets in {folder}"
    return folder


def objects_in(value, path):
    """Each object in some JSON, with the path to it."""
    if isinstance(value, dict):
        yield path, value
        for key, item in value.items():
            yield from objects_in(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value[:1]:
            yield from objects_in(item, path)


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process, without its process-wide compilation cache."""
    monkeypatch.setattr(runtime, "start_jax", lambda: None)

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        done = Finished(stop.value.code or 0, *capsys.readouterr())
        if "--json" in args and not done.code:
            command = " ".join(args[: 2 if args[0] == "reproduce" else 1])
            for path, keys in objects_in(json.loads(done.out), command):
                assert set(JSON_KEYS.get(path, "").split()) <= set(keys), f"{path} lost a key"
        return done

    return run


@pytest.fixture
def compilations():
    """The names of the functions that JAX compiles during the test."""
    names = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
