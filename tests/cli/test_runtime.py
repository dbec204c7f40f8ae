import os
import stat
import subprocess
import sys

import pytest

from pbayes.cli import runtime
from tests.oracles import simulated

COUNTING = """
import collections, sys
import jax.monitoring
from pbayes.cli.app import main

events = collections.Counter()
jax.monitoring.register_event_listener(lambda event, **_: events.update([event.split("/")[-1]]))
try:
    main(sys.argv[1:])
finally:
    print(events["cache_misses"], events["cache_hits"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_a_later_run_compiles_nothing_though_an_entry_was_damaged(tmp_path):
    X, y = simulated()
    X.assign(answer=y).to_csv(tmp_path / "data.csv", index=False)
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    env.pop("JAX_COMPILATION_CACHE_DIR", None)

    def misses_and_hits():
        command = [sys.executable, "-c", COUNTING, "fit", "data.csv", "--degree", "1", "-o", "m"]
        return [*map(int, subprocess.check_output(command, cwd=tmp_path, env=env).split()[-2:])]

    misses, hits = misses_and_hits()
    assert (misses > 0, hits) == (True, 0)
    largest = max((tmp_path / "cache/pbayes/jax").glob("*-cache"), key=lambda x: x.stat().st_size)
    whole = largest.stat().st_size
    os.truncate(largest, 100)
    misses_and_hits()
    assert largest.stat().st_size > whole / 2
    assert misses_and_hits() == [0, misses]
    assert stat.S_IMODE((tmp_path / "cache/pbayes/jax").stat().st_mode) == 0o700


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    for age, name in enumerate("abc"):
        (tmp_path / f"{name}-cache").write_bytes(bytes(10))
        os.utime(tmp_path / f"{name}-cache", (1000 - age, 1000 - age))
    monkeypatch.setattr(runtime, "_MOST_CACHE_BYTES", 25)
    runtime._trim(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-cache", "b-cache"]
