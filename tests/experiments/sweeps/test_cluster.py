"""A Dask cluster gives what this process gives. Everything listens on loopback only."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import dask
import jax
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import pbayes
from pbayes.experiments.sweeps import cluster
from pbayes.experiments.sweeps.grid import CellByCell, plain_grid
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import Spec, read_spec
from pbayes.experiments.sweeps.store import Store
from tests.experiments.sweeps.specs import voting_spec

ROOT = Path(__file__).parents[3]

pytestmark = pytest.mark.filterwarnings("ignore:A single cell may take more memory")


@pytest.fixture
def scheduler():
    """A real scheduler, without workers, that is reached over TCP."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **loopback, scheduler_kwargs={"dashboard": False}) as running:
        yield running.scheduler_address


@pytest.fixture
def start_worker(scheduler, tmp_path):
    started = []

    def start(folder=ROOT):
        options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        options += ["--no-nanny", "--nthreads", "1", "--local-directory", tmp_path / "dask"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, *options]
        started.append(subprocess.Popen(command, cwd=folder))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        worker.wait()


def test_dask_equals_local_though_a_worker_is_killed(
    scheduler, start_worker, tmp_path, monkeypatch
):
    def by_value(variance, key):  # which the workers cannot import
        return (variance + 0.1 * jax.random.uniform(key, variance.shape)).argsort()

    spec = read_spec(voting_spec(ordering=by_value) | {"seeds": 30})
    workers = {worker.pid: worker for worker in (start_worker(), start_worker())}
    saved, at_risk, save = [], [], Store.save

    with Client(scheduler, set_as_default=False) as watcher:
        watcher.wait_for_workers(2, timeout=300)
        pids = watcher.run(os.getpid)

        def save_and_kill(store, batch):
            save(store, batch)
            saved.extend(batch.numbers)
            if len(saved) == 1:
                address, tasks = max(watcher.processing().items(), key=lambda pair: len(pair[1]))
                workers[pids[address]].kill()
                at_risk.extend(tasks)

        monkeypatch.setattr(Store, "save", save_and_kill)
        results = run_sweep(spec, tmp_path / "out", scheduler=scheduler, memory=1)
        assert len(watcher.nthreads()) == 1

    assert at_risk
    assert sorted(saved) == list(range(90))
    pd.testing.assert_frame_equal(results.table, run_sweep(spec, memory=1).table, check_exact=True)
    assert results.table["error"].nunique() > 3


@pytest.fixture
def nanny(tmp_path, monkeypatch):
    """A worker that is restarted at a new address when it dies. Two deaths fail a task."""
    monkeypatch.setattr(cluster, "_SECONDS_BETWEEN_CHECKS", 0.2)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    options |= {"scheduler_kwargs": {"dashboard": False}, "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=1, processes=True, **options) as running,
    ):
        yield running.scheduler_address


def mishaps(folder, *fates):
    """A sweep of one cell, whose attempts in turn "die" or "fail", and then give their number."""
    tries = folder / "tries"
    tries.write_text("")

    def score(shared):
        tries.write_text(tries.read_text() + ".")
        count = len(tries.read_text())
        if fates[count - 1 : count] == ("die",):
            os._exit(1)
        if fates[count - 1 : count] == ("fail",):
            raise pbayes.InputError("Not this time.")
        return {"tries": count}

    return Spec("mishaps", plain_grid(["x"], seed=[0]), [CellByCell(dict, score)], {"tries": "int"})


def test_a_batch_that_kills_its_workers_does_not_hang(nanny, tmp_path, monkeypatch):
    """After a failure a retry is tied to the workers that have pbayes, and one of those dies."""
    results = run_sweep(mishaps(tmp_path, "fail", "die"), scheduler=nanny)
    assert results.table["tries"].tolist() == [3]
    monkeypatch.setattr(cluster, "_RETRIES", 0)
    with pytest.raises(pbayes.InputError, match="Workers died again and again"):
        run_sweep(mishaps(tmp_path, "die", "die"), scheduler=nanny)


def test_a_scheduler_without_workers_is_reported(scheduler, tmp_path):
    def stop(line):
        raise KeyboardInterrupt(line)

    with pytest.raises(KeyboardInterrupt, match="no workers"):
        pbayes.sweep(voting_spec(), tmp_path / "out", scheduler=scheduler, progress=stop)


def test_an_absent_scheduler_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as held:  # ours, and not listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(pbayes.InputError, match="Cannot reach a Dask scheduler"):
            pbayes.sweep(voting_spec(), tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_a_late_worker_without_pbayes_costs_only_a_retry(scheduler, start_worker, tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/pbayes.py").write_text("raise ImportError('not installed here')")
    lines = []
    with Client(scheduler, set_as_default=False) as watcher:

        def let_it_join(line):
            lines.append(line)
            if line.startswith("Running"):
                start_worker(tmp_path / "bare")
                watcher.wait_for_workers(2, timeout=300)

        start_worker()
        spec = read_spec(voting_spec() | {"seeds": 6})
        results = run_sweep(spec, scheduler=scheduler, memory=1, progress=let_it_join)
    assert any("tried again" in line for line in lines)
    assert results.table["error"].notna().all()


def test_a_scheduler_needs_no_numpy_and_its_loss_keeps_the_batches(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise ImportError('not installed here')")
    address_file = tmp_path / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    shared = [*loopback, "--scheduler-file", address_file]
    bare = subprocess.Popen(
        [sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", "0", *shared],
        cwd=tmp_path,
    )
    options = ["--no-nanny", "--nthreads", "1", "--local-directory", tmp_path / "dask"]
    worker = subprocess.Popen(
        [sys.executable, "-m", "distributed.cli.dask_worker", *shared, *options], cwd=ROOT
    )
    spec, save = read_spec(voting_spec() | {"seeds": 30}), Store.save

    def save_and_kill(store, batch):
        save(store, batch)
        bare.kill()

    monkeypatch.setattr(Store, "save", save_and_kill)
    try:
        with Client(scheduler_file=str(address_file), set_as_default=False) as watcher:
            address = watcher.scheduler.address
        with pytest.raises(ConnectionError, match="The scheduler was lost"):
            run_sweep(spec, tmp_path / "out", scheduler=address, memory=1)
    finally:
        for process in (bare, worker):
            process.kill()
            process.wait()
    with pytest.warns(pbayes.PbayesWarning, match="of 90 cells are done"):
        assert len(pbayes.load_sweep(tmp_path / "out").table) > 0
