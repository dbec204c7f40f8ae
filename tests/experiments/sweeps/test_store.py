"""Stopping, resuming, extending and loading, and what is noticed on the way."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import pbayes
from pbayes import voting
from pbayes.experiments.sweeps import workers
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import read_spec
from pbayes.experiments.sweeps.store import Store
from tests.experiments.sweeps.specs import opinion_table, patch_spec, voting_spec
from tests.experiments.sweeps.test_voting_cells import Forgetful

FIXTURES = Path(__file__).parents[2] / "fixtures/sweeps-v1"

pytestmark = pytest.mark.filterwarnings("ignore:A single cell may take more|Left out 'name'")


def run(spec, folder=None, **options):
    """With one cell in each batch, and without the plots."""
    return run_sweep(read_spec(spec), folder, memory=1, **options)


@pytest.fixture
def started(monkeypatch):
    """The number of every cell that is run."""
    numbers, prepare = [], workers.prepare

    def counting(spec, batch):
        numbers.extend(batch.numbers)
        return prepare(spec, batch)

    monkeypatch.setattr(workers, "prepare", counting)
    return numbers


def test_resumed_equals_uninterrupted(tmp_path, monkeypatch, started):
    whole = run_sweep(read_spec(voting_spec())).table
    save = Store.save

    def stop_after_five(store, batch):
        if len(store.finished()) == 5:
            raise KeyboardInterrupt
        save(store, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Store, "save", stop_after_five)
        run(voting_spec(), tmp_path)
    with pytest.warns(pbayes.PbayesWarning, match="Only 5 of 12 cells"):
        assert len(pbayes.load_sweep(tmp_path).table) == 5

    for n_left in (7, 0):  # and with batches of another size
        started.clear()
        resumed = run_sweep(read_spec(voting_spec()), tmp_path)
        assert len(started) == n_left
        pd.testing.assert_frame_equal(resumed.table, whole, check_exact=True)
    pd.testing.assert_frame_equal(pbayes.load_sweep(tmp_path).table, whole, check_exact=True)
    assert sum(found["n_cells"] for found in resumed.environments) == 12


@pytest.mark.parametrize("content", ['{"cells": {"da', "[]", '{"cells": {}}'])
def test_a_damaged_batch_is_run_again(content, tmp_path, started):
    whole = run(voting_spec(), tmp_path).table
    next((tmp_path / "batches").iterdir()).write_text(content)
    with pytest.warns(pbayes.PbayesWarning, match="cannot be read"):
        pd.testing.assert_frame_equal(run(voting_spec(), tmp_path).table, whole)
    assert len(started) == 13


def test_a_grid_grows_only_when_asked_to(tmp_path, started):
    run(voting_spec(n_clusters=[100, 2]) | {"seeds": 3}, tmp_path)
    with pytest.raises(pbayes.InputError, match=r"grid\.n_clusters did not have '7'.*--extend"):
        run(voting_spec(), tmp_path)
    grown = run(voting_spec(), tmp_path, extend=True)
    assert len(started) == 12
    pd.testing.assert_frame_equal(grown.table, run(voting_spec()).table)


def one_cell_changed():
    table = opinion_table()
    table.iloc[7, 0] = 5 if table.iloc[7, 0] != 5 else 1
    return table


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (voting_spec(), patch_spec(), "method was 'voting'"),
        (voting_spec(), voting_spec(n_clusters=[2, 7]), "grid.n_clusters had '100'"),
        (voting_spec(), voting_spec(ties="lowest-class"), "grid.ties had 'first-member'"),
        (voting_spec(), voting_spec() | {"seeds": 3}, "seeds had '3'"),
        (voting_spec(), voting_spec(one_cell_changed()), "In data, the content"),
        (patch_spec(), patch_spec() | {"folds": 4}, "folds was 3"),
        (patch_spec(prior={"p": (1, 1)}), patch_spec(prior={"p": (1, 2)}), "meaning of 'p'"),
        (voting_spec(rule=Forgetful(0.5)), voting_spec(rule=Forgetful(0.6)), "grid.rule, the mean"),
        (
            voting_spec(rule={"r": voting.Hedge(1)}),
            voting_spec(rule={"r": voting.Hedge(2)}),
            "meaning of 'r'",
        ),
    ],
)
def test_a_change_is_noticed_and_nothing_is_touched(before, after, message, tmp_path):
    Store(tmp_path, read_spec(before).manifest, extend=False).begin()
    written = (tmp_path / "sweep.json").read_bytes()
    Store(tmp_path, read_spec(before).manifest, extend=False)  # the same spec is known again
    with pytest.raises(pbayes.InputError, match=message):
        run(after, tmp_path, extend=True)
    assert (tmp_path / "sweep.json").read_bytes() == written


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("results.csv", "mine", "holds 'results.csv', which a sweep would replace"),
        ("sweep.json", "{", "is damaged"),
        ("sweep.json", '{"format": "pbayes-sweep", "version": 1}', "is damaged"),
        ("sweep.json", '{"format": "pbayes-sweep", "version": 2}', "Upgrade pbayes"),
    ],
)
def test_other_files_are_not_replaced(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(pbayes.InputError, match=message):
        pbayes.sweep(voting_spec(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("method", ["patches", "voting"])
def test_version_1_stays_readable_and_resumable(method, tmp_path, started):
    results = pbayes.load_sweep(FIXTURES / method)
    expected = pd.read_csv(FIXTURES / method / "results.csv")
    pd.testing.assert_frame_equal(results.table[expected.columns], expected)
    assert results.environments == json.loads((FIXTURES / method / "environments.json").read_text())

    shutil.copytree(FIXTURES / method, tmp_path / "out")
    assert len(run(FIXTURES / f"{method}.toml", tmp_path / "out").table) == len(expected)
    assert not started
