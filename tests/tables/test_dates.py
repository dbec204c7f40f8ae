import io

import numpy as np
import pandas as pd
import pytest

import pbayes
from pbayes import InputError
from pbayes.conditions import AtLeast
from pbayes.tables.dates import find_dates, read_dates
from pbayes.tables.values import factorize

DAYS = pd.date_range("2024-01-01", periods=40, freq="9D")
MOMENTS = DAYS + pd.to_timedelta(np.arange(40) * 97 % 1440, "min")
LATE = np.arange(40) >= 20


def found(cells):
    return find_dates(factorize(list(cells)), "at")


def days_since_1970(moments):
    return ((moments - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)).to_numpy()


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
        *("%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y", "%Y-%b-%d"),
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", ", %I:%M:%S %p", " %H:%M:%S.000 UTC"])
def test_dates_are_read_as_they_were_written(format, clock):
    moments = MOMENTS if clock else DAYS
    values = found([*moments.strftime(format + clock), "NA", "00/00/0000"])
    np.testing.assert_allclose(values.row_numbers[:-2], days_since_1970(moments), rtol=1e-12)
    assert values.codes[-2:].tolist() == [-1, -1]


def test_one_column_may_mix_forms_that_agree():
    cells = ["6/30/24", "06/30/2024", "2024-06-30", "Sunday, June 30th, 2024", "30 JUNE 2024"]
    assert found(cells).levels == ["2024-06-30"]
    assert found(["Sept. 2024", "09/2024"]).levels == ["2024-09-01"]
    [days] = found(["Fri, 02 Jan 1970 14:00:00 +0200"]).numbers
    assert days == 1.5


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "3.11.12", "10.15.24", "2024.1.15"],
        [f"1.{minor}.{patch}" for minor in range(1, 9) for patch in range(10, 20)],
        ["10-20-10", "20-10-10", "10-10-10"],
        [f"{code}-{code * 7 % 90 + 10}-{code * 3 % 90 + 10}" for code in range(10, 99)],
        ["1/2", "3/4", "16:9", "NA"],
        ["may", "june", "March"],
        ["Jun-24", "Jul-24", "now", "today"],
        ["20240630", "20240701"],
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2014)],
        ["06/30/2024", "soon", "never", "NA"],
    ],
    ids=lambda cells: cells[0],
)
def test_what_only_looks_like_a_date_stays_as_it_is(cells):
    assert found(cells).levels == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' may be 2024-02-01 or 2024-01-02.*date-order"),
        (DAYS.strftime("%y-%m-%d"), "ambiguous.*dmy or ymd"),
        (["30/06/2024", "29/06/2024", "06/28/2024"], "order d/m/y, but also '06/28/2024'"),
        ([*DAYS.strftime("%m/%d/%Y"), "TBD", "02/30/2024"], "'02/30/2024', 'TBD'.*--missing"),
        ([f"6/30/{year}" for year in range(50, 90)], "century of '6/30/68'"),
    ],
)
def test_unclear_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        found(cells)


def test_the_order_from_training_settles_only_dates_with_its_separator():
    assert read_dates(factorize(["1/2/24"]), "at", "m/d/y").levels == ["2024-01-02"]
    assert read_dates(factorize(["30.06.2024"]), "at", "m/d/y").levels == ["2024-06-30"]
    with pytest.raises(InputError, match="ambiguous"):
        read_dates(factorize(["01.02.2024"]), "at", "m/d/y")
    with pytest.raises(InputError, match="m/d/y in training, but also '30/06/2024'"):
        read_dates(factorize(["01/02/2024", "30/06/2024"]), "at", "m/d/y")


def test_a_saved_model_reads_each_row_alone_as_it_did_in_training(cli, tmp_path):
    typed = pd.DataFrame({"joined": [*DAYS[:-1].strftime("%d/%m/%Y"), "NA"]})
    clean = pd.DataFrame({"joined": [*DAYS[:-1], pd.NaT]})
    expected = pbayes.PatchClassifier().fit(clean, LATE).predict_proba(clean)
    pbayes.PatchClassifier().fit(typed, LATE).save(tmp_path / "model.json")
    model = pbayes.load(tmp_path / "model.json")
    alone = [model.predict_proba(typed[row : row + 1])[0] for row in range(40)]
    np.testing.assert_allclose(alone, expected)
    np.testing.assert_allclose(model.predict_proba(clean), expected)
    assert AtLeast("joined", DAYS[20]).covers(typed)[:-1].tolist() == LATE[:-1].tolist()

    (tmp_path / "new.csv").write_text("joined\n09/01/2024\n")
    for options, day in ([], "2024-01-09"), (["--date-order", "mdy"], "2024-09-01"):
        done = cli("predict", tmp_path / "model.json", tmp_path / "new.csv", *options)
        written = pd.read_csv(io.StringIO(done.out)).iloc[:, 1:]
        np.testing.assert_allclose(written, model.predict_proba({"joined": [day]}))


def test_dates_that_are_set_to_be_nominal_stay_as_typed():
    X = pd.DataFrame({"batch": np.where(LATE, "01/02/2024", "03/04/2024")})
    model = pbayes.PatchClassifier(column_types={"batch": "nominal"}).fit(X, LATE)
    assert model.model_.columns[0].levels == ("01/02/2024", "03/04/2024")
    assert model.score(X, LATE) == 1


def test_a_file_has_gaps_among_dates_and_amounts_and_takes_a_stated_order():
    text = "at,fee,land\n01/02/2024,$5,DE\nNA,NA,NA\n03/04/2024 10:00,$7,FR\n"
    table = pbayes.read_table(io.StringIO(text), date_order="dmy").fillna("gap")
    assert table.to_dict("list") == {
        "at": ["2024-02-01", "gap", "2024-04-03 10:00"],
        "fee": ["$5", "gap", "$7"],
        "land": ["DE", "NA", "FR"],
    }
