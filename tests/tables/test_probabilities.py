import numpy as np
import pandas as pd
import polars as pl
import pytest

import pbayes
from pbayes import InputError
from pbayes.cli import probabilities
from pbayes.tables.frames import as_frame
from pbayes.tables.probabilities import read_probabilities

P = np.array([0.2, 0.9, 0.4])
BOTH = np.column_stack([1 - P, P])
THREE = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2], [0.3, 0.6, 0.1]])


def read(given, classes=(0, 1), index=None):
    rows = as_frame(pd.DataFrame({"a": range(3)}, index=index))
    return read_probabilities(given, rows, np.array(classes), "proba")


@pytest.mark.parametrize(
    "given",
    [
        P,
        BOTH,
        pd.Series(P, name="score"),
        pd.Series(1 - P, name="p_0"),
        pd.Series(1 - P, name=".pred_0"),
        pd.DataFrame({1: P, 0: 1 - P}),
        pd.DataFrame({"1.0": P, "0.0": 1 - P}),
        pd.DataFrame({"X1": P, "X0": 1 - P}),
        pd.DataFrame({"P(1)": P, "P(0)": 1 - P}),
        pl.DataFrame({"p_1": P, "p_0": 1 - P}),
        pl.DataFrame({"p_1": P, "p_0": 1 - P}).to_arrow(),
    ],
)
def test_two_classes_are_read_in_every_form(given):
    np.testing.assert_allclose(read(given), BOTH)


@pytest.mark.parametrize("style", ["{}", ".pred_{}", "prob({})", "{}_score", "P(y = '{}')", "y{}"])
@pytest.mark.parametrize("case", [str, str.upper, lambda label: label.replace(" ", ".")])
def test_columns_are_matched_by_name_in_any_style(style, case):
    classes = ["low", "lower", "very low"]
    given = pd.DataFrame(THREE, columns=[style.format(case(label)) for label in classes])
    np.testing.assert_array_equal(read(given.iloc[:, [2, 0, 1]], classes), THREE)


@pytest.mark.parametrize("classes", [["a", "b", "c"], [1, 2, 3], [-1, 0, 1]])
def test_numbered_columns_are_taken_by_position(classes):
    np.testing.assert_allclose(read(pd.DataFrame(P), ["no", "yes"]), BOTH)
    for given in (pd.DataFrame(THREE), pl.DataFrame(THREE)):
        np.testing.assert_array_equal(read(given, classes), THREE)


def test_classes_that_differ_only_in_case_are_told_apart():
    np.testing.assert_array_equal(read(pd.DataFrame({"a": P, "A": 1 - P}), ["A", "a"]), BOTH)


@pytest.mark.parametrize(
    ("given", "classes"),
    [
        (pd.DataFrame({"yes": P, "other": 1 - P}), ["no", "yes"]),
        (pd.DataFrame({"good": P, "bad": 1 - P}), ["no", "yes"]),
        (pd.DataFrame({1: P, 0: 1 - P}), ["no", "yes"]),
        (pd.Series(P, name="chance of No"), ["no", "yes"]),
        (pd.Series(P, name="P(y=no)"), ["no", "yes"]),
        (pd.DataFrame(BOTH)[0], [0, 1]),
        (pd.DataFrame(BOTH)[0], ["no", "yes"]),
        (pd.DataFrame(BOTH)[1], [1, 2]),
        (pd.Series(P, name="p_no"), [False, True]),
        (pd.Series(P, name="p0"), [0, 1]),
    ],
)
def test_names_that_do_not_settle_the_classes_are_refused(given, classes):
    with pytest.raises(InputError, match="named"):
        read(given, classes)


@pytest.mark.parametrize("index", [None, [7, 3, 5], list("cab")])
def test_rows_are_paired_by_index(index):
    given = pd.DataFrame(BOTH, index=index).iloc[[2, 0, 1]]
    np.testing.assert_array_equal(read(given, index=index), BOTH)
    np.testing.assert_allclose(read(given[1], index=index), BOTH)


def test_an_index_that_names_no_rows_is_taken_by_position():
    np.testing.assert_array_equal(read(pd.DataFrame(BOTH), index=[7, 3, 5]), BOTH)
    np.testing.assert_array_equal(read(pd.DataFrame(BOTH, index=[1, 2, 3])), BOTH)


@pytest.mark.parametrize(
    ("given", "wanted"), [([0, 1, 2], [2, 0, 1]), ([4, 5, 6], [5, 6, 7]), ([4, 4, 5], [5, 4, 4])]
)
def test_an_index_that_does_not_settle_the_rows_is_refused(given, wanted):
    with pytest.raises(InputError, match="index of proba"):
        read(pd.DataFrame(BOTH, index=given), index=wanted)


def test_fit_prediction_and_audit_heed_names_and_index():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("xyz"), 200)}, index=rng.permutation(500)[:200])
    p = rng.uniform(0.05, 0.95, 200)
    y = np.where(rng.random(200) < p, "yes", "no")
    given = pd.DataFrame({".pred_Yes": p, ".pred_No": 1 - p}, index=X.index).sort_index()
    plain, named = (pbayes.PatchClassifier().fit(X, y, base_proba=base) for base in (p, given))
    np.testing.assert_allclose(named.predict_proba(X, given), plain.predict_proba(X, p))
    expected = pytest.approx(pbayes.audit(X, y, p).log_loss)
    assert pbayes.audit(X, y, given).log_loss == expected
    assert pbayes.audit(X.to_numpy(), pd.Series(y, X.index), given).log_loss == expected


def test_a_file_is_paired_by_its_names_and_a_shared_id():
    table = pd.DataFrame({"y": ["no", "yes", "no"], "id": [7, 8, 9]})
    file = table.assign(**{".pred_Yes": P, ".pred_No": 1 - P}).iloc[[1, 2, 0]]
    paired = probabilities.in_order_of(table, file, "file.csv")
    names = probabilities.match_classes(paired.columns, None, ["no", "yes"])
    np.testing.assert_array_equal(probabilities.take(paired, names), BOTH)
    with pytest.raises(InputError, match="'y' in another order"):
        probabilities.in_order_of(table, file.drop(columns="id"), "file.csv")
