"""Scorecards, read from their lines as a person would read them."""

import csv
import io
import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.special import expit, softmax

import pbayes
from pbayes import InputError
from pbayes.conditions import And, AtLeast, Below, Column, Equals, In, Missing
from pbayes.model.patches import make_patches
from pbayes.model.regression import model_of
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.families import FAMILIES
from tests.model.models import models, tables
from tests.oracles import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")

COLUMNS = (
    Column("home", "nominal", ("=1+1", "missing", "own", "rent")),
    Column("kids", "nominal", ("0", "1", "2", "3")),
    Column("income", "numeric", cuts=(-5.0, 100.0)),
)
NEW_VALUES = {"home": ["boat"], "kids": [-1, 1.5, 7, "many"], "income": [-np.inf, 1e9, "unknown"]}
TWO, THREE = np.array(["bad", "good"], object), np.array([1, 2, 3])
OUTCOMES = {
    "two": Classes(classes=TWO),
    "weighted": Classes(classes=TWO, log_class_weight=(1.1, 0.2)),
    "three": Classes(classes=THREE, log_class_weight=(0.0, 0.3, -1.0)),
    "rate": FAMILIES["poisson"](needs_base=True),
    "amount": FAMILIES["normal"](unit=3.0, heteroscedastic=True),
    "large amount": FAMILIES["normal"](unit=5e4, heteroscedastic=True),
}


def applicants(rng, n_rows=150):
    known = {"home": COLUMNS[0].levels, "kids": range(4), "income": [-9, -5, 0, 50, 100, 250]}
    return pd.DataFrame(
        {
            name: rng.choice(np.array([*values, *NEW_VALUES[name], None], object), n_rows)
            for name, values in known.items()
        },
        dtype=object,
    )


def random_model(outcome, rng, n_conditions=25):
    """Any kind of term on any kind of column, alone and in conjunctions."""
    pool = [Missing(column.name) for column in COLUMNS]
    pool += [Equals("home", "own"), In("home", ["=1+1", "missing"]), Equals("kids", 2)]
    pool += [Equals("income", 0), Equals("income", 100), Below("kids", 2), AtLeast("kids", 1)]
    pool += [side("income", cut) for side in (Below, AtLeast) for cut in (-5, 50, 100)]
    chosen = (rng.choice(pool, rng.choice([0, 1, 1, 1, 2, 3]), False) for _ in range(n_conditions))
    conditions = tuple(dict.fromkeys(And(*parts) for parts in chosen))
    target = rng.integers(len(outcome.names), size=len(conditions))
    theta = outcome.units[target] * rng.normal(0, 0.5, len(conditions))
    model = model_of(
        outcome,
        columns=COLUMNS,
        named=True,
        conditions=conditions,
        patches=make_patches(range(len(conditions)), target, theta=theta),
    )
    return replace(model, background=model._profile_of(applicants(rng)))


def is_number(value):
    return isinstance(value, int | float)


def fits(kind, text, value):
    if kind == "interval":
        lower, upper = (re.search(rf"{word} (\S+)", text) for word in ("from", "below"))
        return is_number(value) and not (
            (lower and value < float(lower[1])) or (upper and value >= float(upper[1]))
        )
    if kind == "level":
        return value is not None and text.removeprefix("'") == str(value)
    return kind == "other" or value is None


def meets(text, row):
    if interval := re.fullmatch(r"(\S+) <= (\w+) < (\S+)", text):
        return meets("{1} >= {0} and {1} < {2}".format(*interval.groups()), row)
    if " and " in text:
        return all(meets(part, row) for part in text.split(" and "))
    column, verb, rest = text.split(" ", 2)
    if verb in ("<", ">="):
        return fits("interval", f"{'below' if verb == '<' else 'from'} {rest}", row[column])
    if verb == "is":
        return row[column] is None
    return str(row[column]) in rest.strip("{}").split(", ")


def add_up(text, row):
    """The totals of one row, from nothing but the card's CSV."""
    _, base, *lines = csv.reader(io.StringIO(text))
    taken = [base]
    for column, own in groupby(lines, lambda line: line[1]):
        if column:
            taken.append(next(line for line in own if fits(line[0], line[2], row[column])))
        else:
            taken += [line for line in own if meets(line[2].removeprefix("'"), row)]
    return np.array([line[3:] for line in taken], float).sum(axis=0)


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_points_add_up_to_the_score_on_every_row(name):
    rng, outcome = np.random.default_rng(0), OUTCOMES[name]
    for points_to_double in (3, 20, 20, 1000):
        model, X = random_model(outcome, rng), applicants(rng)
        card = model.scorecard(X, points_to_double)
        text = card.to_csv()
        totals = np.array([add_up(text, row) for row in X.to_dict("records")])
        scores = model.scores(X, 0 if outcome.needs_base else None)
        per_point = 1 if "amount" in name else np.log(2) / points_to_double
        if name in ("two", "weighted"):
            scores = scores[:, 1:] - scores[:, :1]
        error = np.abs(totals - scores[:, : totals.shape[1]] / per_point).max()
        rounding = {"amount": 0.01, "large amount": 100}.get(name, 1)
        assert 0 < error <= card.largest_error + 1e-9 < rounding * len(model.conditions) / 2

        for label, total in zip(card.labels, totals.T, strict=True):
            plain = sum(n * each.covers(X) for each, whose, n in card.lines if whose == label)
            np.testing.assert_allclose(plain, total, atol=1e-9)
        if isinstance(outcome, Classes):
            padded = np.pad(totals, ((0, 0), (len(outcome.classes) - totals.shape[1], 0)))
            gaps = np.abs(softmax(padded * per_point, 1) - model.predict_proba(X)).max(axis=1)
            assert gaps.max() <= card.largest_shift + 1e-12
        elif name == "rate":
            gaps = np.abs(2 ** (totals[:, 0] / points_to_double) - model.predict(X, 0))
        else:
            gaps = np.abs(totals[:, 0] - model.predict(X))
        assert (card.mean_gap, card.largest_gap) == pytest.approx((gaps.mean(), gaps.max()))


@settings(max_examples=25)
@given(model=models(), table=tables)
def test_the_lines_of_any_model_add_up_to_its_mean_score(model, table):
    card, scores = model.scorecard(), model.scores(table) * 20 / np.log(2)
    scores = scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores
    for label, score in zip(card.labels, scores.T, strict=True):
        total = sum(n * each.covers(table) for each, whose, n in card.lines if whose == label)
        assert np.abs(total - score).max() <= card.largest_error + 1e-9


def by_hand(conditions, points, **more):
    return pbayes.PatchModel(
        outcome=OUTCOMES["two"],
        columns=COLUMNS,
        named=True,
        conditions=tuple(conditions),
        patches=make_patches(
            range(len(points)), [1] * len(points), theta=np.array(points) * np.log(2) / 20
        ),
        **more,
    )


def test_a_penalty_for_a_gap_is_shown_against_the_typical_row(tmp_path):
    conditions = [AtLeast("income", 100), Below("income", 100), Equals("home", "=1+1")]
    model = by_hand([*conditions, Missing("income") & Equals("kids", 0)], [44, 22, -8, 5])
    X = {"home": ["own", "own", "rent", "=1+1"], "kids": [0] * 4, "income": [1, 200, 300, 5]}
    card = replace(model, background=model._profile_of(X)).scorecard()
    assert str(card).split("\n\n")[:4] == [
        "good\n +31  Base score. A total of 0 is even odds, and 20 points double the odds of good.",
        "      home\n  -6    = =1+1\n  +2    = missing\n  +2    = own\n  +2    = rent\n"
        "  +2    missing\n  +2    any other value",
        "      income\n -11    below 100\n +11    from 100\n"
        " -33    missing\n -33    any other value",
        "      Conjunctions\n  +5    income is missing and kids = 0",
    ]
    card.to_csv(tmp_path / "card.csv")
    assert "level,home,'=1+1,-6" in (tmp_path / "card.csv").read_text().splitlines()


def test_many_small_conjunctions_keep_their_points():
    conditions = [AtLeast("income", cut) & Equals("home", "own") for cut in range(1001)]
    card = by_hand(conditions, [0.01] * 1001).scorecard()
    assert add_up(card.to_csv(), {"income": 2000, "home": "own"}) == pytest.approx(10.01)
    assert "… and 981 more" in str(card)


def test_an_additive_bayesian_model_has_a_card_in_whole_points():
    X = applicants(np.random.default_rng(0))
    model = by_hand([Below("income", 50), Equals("home", "own")], [10.2, -30])
    card = replace(model, draws=model.patches.as_one_draw()).scorecard(X)
    assert {type(entry.points[0]) for entry in card.entries} == {int}
    assert 0 < card.largest_gap <= expit(0.2 * np.log(2) / 20) - 0.5 + 1e-5
    assert "mean score" in str(card)


def test_what_has_no_card_is_refused():
    with pytest.raises(InputError, match="corrects another"):
        pbayes.load(FIXTURES / "models-v1/repair.json").scorecard()
    with pytest.raises(InputError, match="points_to_double must be a positive"):
        by_hand([], []).scorecard(points_to_double=0)
