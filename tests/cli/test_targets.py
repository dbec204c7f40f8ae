"""What the commands take a target for. Nothing here fits a model."""

import numpy as np
import pandas as pd
import pytest

from pbayes import InputError, PbayesWarning
from pbayes.cli.targets import read_task

N = 1000
GENERATOR = np.random.default_rng(0)
PRICES = GENERATOR.integers(500, 5000, N)
VISITS = GENERATOR.geometric(0.05, N) - 1
CLAIMS = GENERATOR.poisson(0.3, N)


def task(y, *needs_classes, years=None, **options):
    table = pd.DataFrame({"x": np.arange(N) % 3, "y": y})
    if years is not None:
        table["years"] = years
    return read_task(table, None, None, *needs_classes, **options)


def with_cell(cells, row, value):
    return [value if i == row - 1 else cell for i, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (CLAIMS, "classes"),
        (np.arange(N) % 10 / 2, "classes"),
        (np.arange(N) % 100 + 1, "classes"),
        ([f"{i % 70 * 3:04}" for i in range(N)], "classes"),
        (pd.Categorical(np.arange(N) % 70 * 3), "classes"),
        (PRICES, "normal"),
        (np.arange(N) % 70 + 18, "normal"),
        (np.sin(np.arange(N)), "normal"),
        (VISITS, "negative-binomial"),
    ],
)
def test_the_default_follows_the_target(y, expected):
    assert task(y).likelihood == expected


def test_options_overrule_the_default():
    assert task(CLAIMS, likelihood="poisson").y.tolist() == CLAIMS.tolist()
    assert task(np.arange(N) % 300 * 2, likelihood="classes").y.nunique() == 300
    assert task(np.arange(N) % 70 + 18, "--spread").likelihood == "classes"
    assert task(CLAIMS, years=2, exposure="YEARS").likelihood == "negative-binomial"
    assert task(PRICES / 7, years=2, exposure="years").likelihood == "gamma"
    assert task(CLAIMS, years=-2, offset="years").base["offset"].tolist() == [-2] * N


def test_displayed_amounts_are_numbers_and_gaps_are_left_out():
    with pytest.warns(PbayesWarning, match="missing in 1 of"):
        found = task(with_cell([f"${price:,}" for price in PRICES], 1, None))
    assert (found.likelihood, found.y.tolist()) == ("normal", PRICES[1:].tolist())


def test_rows_without_exposure_are_left_out():
    with pytest.warns(PbayesWarning, match="1 row in which the exposure 'years' is 0"):
        found = task(with_cell(CLAIMS, 3, 0), years=with_cell([2] * N, 3, 0), exposure="years")
    np.testing.assert_allclose(found.base["offset"], np.log([2] * (N - 1)))


@pytest.mark.filterwarnings("ignore:The target 'y' is missing")
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (with_cell(PRICES, 7, "ask"), {}, "row 7 has 'ask'.*--missing"),
        (with_cell(PRICES, 7, np.inf), {}, "row 7 has"),
        (with_cell([f"${price}" for price in PRICES], 7, "€9"), {}, "mixes"),
        (pd.date_range("2020", periods=N), {}, "holds dates"),
        ([None, 1, -1, *CLAIMS[3:]], {"likelihood": "poisson"}, "-1 in row 3"),
        (CLAIMS, {"likelihood": "gamma"}, "above zero"),
        (CLAIMS, {"likelihood": "poison"}, "Did you mean 'poisson'"),
        ([1] * N, {"years": with_cell([1] * N, 4, 0), "exposure": "years"}, "row 4.* is 0, but"),
        (CLAIMS, {"years": with_cell([1] * N, 4, -1), "exposure": "years"}, "row 4.*not negative"),
        (CLAIMS, {"years": with_cell([1] * N, 4, None), "offset": "years"}, "row 4.* is missing"),
        (CLAIMS, {"years": 1, "exposure": "years", "likelihood": "normal"}, "can only add"),
        (CLAIMS, {"years": 1, "exposure": "years", "likelihood": "classes"}, "not classes"),
        (CLAIMS, {"years": 1, "exposure": "years", "offset": "x"}, "only one"),
        (PRICES, {"years": 1, "offset": "years"}, "needs --likelihood"),
    ],
)
def test_what_cannot_be_meant_is_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        task(y, **options)
