"""Means, standard errors and paired differences, against arithmetic on the whole array."""

import numpy as np
import pytest

from pbayes import InputError
from pbayes.experiments.sweeps.results import METRICS, Finished, Manifest, gather

GRID = {"data": ["x"], "a": ["p", "q", "r"], "b": [True, False], "c": [4], "seed": [0, 1, 2]}


def results_of(method, grid, error):
    metrics = dict.fromkeys(METRICS[method], np.zeros(error.size)) | {"error": error.ravel()}
    backwards = {name: values[::-1] for name, values in metrics.items()}
    batch = Finished(np.arange(error.size)[::-1], backwards, {})
    return gather(Manifest(method, grid, {}, METRICS[method]), [batch, batch])


@pytest.mark.parametrize(
    ("method", "grid", "n_runs", "factor"),
    [("voting", GRID, 3, 1 / 3), ("patches", GRID | {"fold": [0, 1, 2, 3, 4]}, 15, 1 / 15 + 1 / 4)],
)
def test_means_and_standard_errors(method, grid, n_runs, factor):
    error = np.random.default_rng(0).random((3, 2, n_runs))
    results = results_of(method, grid, error)

    for found, runs in [
        (results.summary(), error.reshape(6, -1)),
        (results.summary("b"), error.mean(axis=0)),
        (results.compare("a", "q"), (error[[0, 2]] - error[1]).reshape(4, -1)),
        (results.compare("b", "false", by="data"), (error[:, 0] - error[:, 1]).mean(0)[None]),
    ]:
        np.testing.assert_allclose(found["error"], runs.mean(axis=1))
        np.testing.assert_allclose(found["error_se"], np.sqrt(runs.var(axis=1, ddof=1) * factor))
        assert (found["n_runs"] == n_runs).all()
    assert results.compare("a")[["a", "b"]].to_numpy().tolist() == [
        [a, b] for a in "qr" for b in (True, False)
    ]
    assert results.environments == [{"n_cells": error.size}]


def test_a_missing_number_is_not_averaged_away():
    error = np.ones((3, 2, 3))
    error[1, 0, 2] = np.nan
    assert results_of("voting", GRID, error).summary("a")["error"].isna().tolist() == [0, 1, 0]


def test_wrong_names():
    results = results_of("voting", GRID, np.ones((3, 2, 3)))
    with pytest.raises(InputError, match=r"'c' is not a setting with values .* 'a', 'b'"):
        results.compare("c")
    with pytest.raises(InputError, match="a has no value 's'"):
        results.compare("a", "s")
    with pytest.raises(InputError, match="by is 'seed'"):
        results.summary("seed")
