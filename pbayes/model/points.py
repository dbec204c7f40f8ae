"""Turn a model's mean score into a scorecard: a table for each column, and conjunctions apart."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model.conditions import (
    And,
    AtLeast,
    Below,
    Condition,
    Equals,
    In,
    Missing,
    amount_text,
    conjunction,
    number_terms,
    terms,
)
from pbayes.model.matching import Masks
from pbayes.model.scorecard import MOST_CONJUNCTIONS, Entry, Scorecard
from pbayes.outcomes.base import Outcome
from pbayes.tables.encoding import Column
from pbayes.tables.frames import Frame, as_frame
from pbayes.tables.values import Values, number

if TYPE_CHECKING:
    from pbayes.model.score_model import ScoreModel

#: Thousands of small conjunctions add up to much, but would each round to no whole point.
_DECIMALS_OF_A_LONG_CARD = 3
#: An amount is rounded to a power of ten, at most this share of the outcome's standard deviation.
_PRECISION_OF_AMOUNTS = 0.01


class _Line(NamedTuple):
    """An entry in steps of the rounding, and what its condition adds in the card's plain sum."""

    kind: Any
    column: str
    value: str
    steps: Floats
    condition: Condition | None
    added: Floats


def make_scorecard(
    model: "ScoreModel[Any]", points_to_double: float, rows: Frame | None
) -> Scorecard:
    """Return the model's card, which is measured on ``rows`` if there are any."""
    outcome = _checked_outcome(model)
    if not 0 < points_to_double < 1e9:
        raise InputError(f"points_to_double must be a positive number, not {points_to_double!r}.")
    scale, is_pair = outcome.scale(0), outcome.opposite(0) is not None
    n_joint = sum(len({term.column for term in terms(each)}) > 1 for each in model.conditions)
    is_long = n_joint > (MOST_CONJUNCTIONS if model.draws is None else 0)
    decimals = _DECIMALS_OF_A_LONG_CARD * is_long
    if not scale.multiplies:
        decimals -= math.floor(math.log10(_PRECISION_OF_AMOUNTS * outcome.units[0]))
    step = 10.0**-decimals * (math.log(2) / points_to_double if scale.multiplies else 1)

    def as_points(steps: float) -> float:
        return int(steps) / 10**decimals if decimals > 0 else int(steps) * 10**-decimals

    # The first row is what every row starts from, such as the weights of the classes.
    theta = np.vstack([outcome.offset(outcome.start(None, as_frame({"any": [0]}))), model._theta])
    theta = theta[:, 1:] - theta[:, :1] if is_pair else theta[:, : outcome.n_main_scores]
    lines, errors = _lines(model, theta / step)

    labels = outcome.names.tolist()[is_pair:][: theta.shape[1]]
    meaning = _meaning(outcome, points_to_double, model.needs_base)
    lines[0] = lines[0]._replace(value=f"Base score. {meaning}")
    # A column's entries exclude each other, so the worst case takes one error from each group.
    worst = np.max([sum((sign * each).max(axis=0) for each in errors) for sign in (1, -1)])
    largest_shift = None
    if scale.of is not None:
        # Scores whose errors span s change a probability by at most tanh(s / 4).
        by_class = (np.pad(each, ((0, 0), (int(is_pair), 0))) for each in errors)
        span = np.max(sum((each[:, :, None] - each[:, None]).max(axis=0) for each in by_class))
        largest_shift = math.tanh(step * span / 4)
    gaps = _gaps(model, outcome, lines, step, rows) if rows is not None and rows.n_rows else None
    return Scorecard(
        entries=tuple(Entry(*line[:3], tuple(map(as_points, line.steps))) for line in lines),
        labels=tuple(labels),
        lines=tuple(
            (line.condition, label, as_points(added))
            for line in lines
            for label, added in zip(labels, line.added, strict=True)
            if added and line.condition is not None
        ),
        points_to_double=points_to_double if scale.multiplies else None,
        decimals=max(decimals, 0),
        is_mean_of_draws=model.draws is not None,
        largest_error=float(worst) * 10.0**-decimals,
        largest_shift=largest_shift,
        mean_gap=None if gaps is None else float(gaps.mean()),
        largest_gap=None if gaps is None else float(gaps.max()),
    )


def _checked_outcome(model: "ScoreModel[Any]") -> Outcome:
    """The model's outcome without any offset, if points can stand for its scores."""
    if not model.outcome.has_plain_link:
        raise InputError(
            "Points cannot say what a score means under your own likelihood. "
            "pbayes.compact(model, X).model imitates this model, and has a scorecard."
        )
    if model.needs_base and model.outcome.scale(0).of is not None:
        raise InputError(
            "This model corrects another one's probabilities, which a scorecard cannot hold."
        )
    return replace(model.outcome, needs_base=False)


def _meaning(outcome: Outcome, points_to_double: float, has_offset: bool) -> str:
    """What a total stands for."""
    scale, points = outcome.scale(0), f"{points_to_double:g}"
    if outcome.opposite(0) is not None:
        return f"A total of 0 is even odds, and {points} points double the {outcome.scale(1)}."
    if scale.of is not None:
        return f"A lead of {points} points doubles a class's odds against another."
    if scale.multiplies:
        return f"The {scale} is 2^(total / {points}){', times the exposure' * has_offset}."
    return f"The {scale} is the total{', plus the offset' * has_offset}."


def _lines(model: "ScoreModel[Any]", steps: Floats) -> tuple[list[_Line], list[Floats]]:
    """The card's lines, and the errors of rounding that a row can get from each group of them.

    ``steps`` has the constant and then each condition's θ, by label, in steps of the rounding.
    """
    constant, steps = steps[0], steps[1:]
    by_column, by_terms = defaultdict(list), defaultdict(list)
    for position, condition in enumerate(model.conditions):
        names = {term.column for term in terms(condition)}
        if len(names) == 1:
            by_column[names.pop()].append(position)
        else:
            by_terms[frozenset(terms(condition))].append(position)
    constant = constant + steps[by_terms.pop(frozenset(), [])].sum(axis=0)
    base = plain_base = np.rint(constant)
    lines, errors = [], [(base - constant)[None]]

    shares = np.zeros(len(steps))
    if model._profile is not None:
        shares = model._explainer.conjunctions.shares(model._profile.frequencies)
    for column in (column for column in model.columns if column.name in by_column):
        own = by_column[column.name]
        of_column, error = _of_column(column, [model.conditions[i] for i in own], steps[own])
        # The column's mean goes to the base score, so that points compare with the typical row.
        mean = np.rint(shares[own] @ steps[own])
        lines += [line._replace(steps=line.steps - mean) for line in of_column]
        base = base + mean
        errors.append(error)

    conjunctions = []
    for own in by_terms.values():
        condition, exact = model.conditions[own[0]], steps[own].sum(axis=0)
        errors.append(np.stack([np.rint(exact) - exact, 0 * exact]))
        if (rounded := np.rint(exact)).any():
            conjunctions.append(
                _Line("conjunction", "", str(condition), rounded, condition, rounded)
            )
    conjunctions.sort(key=lambda line: -np.abs(line.steps).max())
    return [_Line("base", "", "", base, And(), plain_base), *lines, *conjunctions], errors


def _of_column(
    column: Column, conditions: Sequence[Condition], steps: Floats
) -> tuple[list[_Line], Floats]:
    """One column's lines and their errors. A value that meets no condition gets zero."""
    used = number_terms(conditions)[0]
    cuts = sorted({term.threshold for term in used if isinstance(term, Below | AtLeast)})
    named = {term.value for term in used if isinstance(term, Equals)}
    named.update(*(term.values for term in used if isinstance(term, In)))
    levels = [
        level
        for level in dict.fromkeys([*column.levels, *sorted(named)])
        if level in named or not cuts or math.isnan(number(level))
    ]
    # An interval is tried at its lower end, in a spelling that no level has.
    lower_ends = ["-1e999", *(f"{cut:.17e}" for cut in cuts)] if cuts else []
    cells = Values(np.append(np.arange(len(levels + lower_ends)), -1), levels + lower_ends)
    frame = Frame((column.name,), True, len(cells.codes), lambda _: cells)
    exact = np.vstack([*_totals(conditions, steps, frame), 0 * steps[:1]])
    rounded = np.rint(exact)
    *of_levels, of_gap, of_other = rounded[[*range(len(levels)), -2, -1]]
    of_intervals = rounded[len(levels) : -2]

    lines = []
    for level, own in zip(levels, of_levels, strict=True):
        is_in_interval = cuts and not math.isnan(number(level))
        shared = (
            of_intervals[np.searchsorted(cuts, number(level), "right")] if is_in_interval else 0
        )
        lines.append(
            _Line("level", column.name, level, own, Equals(column.name, level), own - shared)
        )
    lines += _intervals(column, cuts, of_intervals)
    lines.append(_Line("missing", column.name, "missing", of_gap, Missing(column.name), of_gap))
    lines.append(_Line("other", column.name, "any other value", of_other, None, of_other))
    return lines, rounded - exact


def _intervals(column: Column, cuts: Sequence[float], steps: Floats) -> Iterator[_Line]:
    """A line for each run of intervals with the same points."""
    firsts = [next(run) for _, run in groupby(range(len(steps)), lambda i: tuple(steps[i]))]
    for first, end in pairwise([*firsts, len(steps)]):
        ends: dict[str, Any] = {}
        if first > 0:
            ends["from"] = AtLeast(column.name, cuts[first - 1], column.unit)
        if end <= len(cuts):
            ends["below"] = Below(column.name, cuts[end - 1], column.unit)
        words = (
            f"{word} {amount_text(term.threshold, column.unit)}" for word, term in ends.items()
        )
        condition = conjunction(ends.values() or [AtLeast(column.name, np.finfo(float).min)])
        value = " to ".join(words) or f"any {column.unit or 'number'}"
        yield _Line("interval", column.name, value, steps[first], condition, steps[first])


def _totals(conditions: Sequence[Condition], steps: Floats, frame: Frame) -> Floats:
    """For each row, the sum of the steps of the conditions that it meets."""
    return np.vstack([met.T @ steps for _, met in Masks(conditions).chunks(frame, len(steps))])


def _gaps(
    model: "ScoreModel[Any]", outcome: Outcome, lines: Sequence[_Line], step: float, rows: Frame
) -> Floats:
    """For each row, the largest difference between the card's and the model's predictions."""
    added = [(line.condition, line.added) for line in lines if line.condition is not None]
    totals = _totals([each[0] for each in added], np.array([each[1] for each in added]), rows)
    scores = np.pad(step * totals, ((0, 0), (outcome.n_main_scores - totals.shape[1], 0)))
    start = outcome.start(None, rows)
    by_card = outcome.expected(0 * start, scores, model.parameters[0])
    return np.abs(by_card - model._expected(rows, start)).max(axis=1)
