"""The report on a crowd: the decisions, the unreliable voters, and the items to ask about again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from pbayes._arrays import Integers
from pbayes.crowds.answers import Answers, without_repeats
from pbayes.crowds.inference import Inference
from pbayes.errors import counted
from pbayes.report.predictions import Predictions, draw_reliability
from pbayes.report.sections import PageOnly, Plot, Report, Section, Table
from pbayes.report.voters import (
    ELSEWHERE,
    PAGE_ROWS,
    TERMINAL_ROWS,
    each_voter_section,
    unreliable_section,
)
from pbayes.tables.values import spell
from pbayes.tools.vote.table import OpinionTable

#: An item is in doubt if its likeliest class has less than this probability.
_SURE = 0.9


def crowd_report(
    table: OpinionTable, found: Inference, source: str, with_decisions: bool, n_review: int | None
) -> Report:
    """What `infer` found in the file ``source``, with ``n_review`` items to ask about again."""
    assert isinstance(table.opinions, Answers)
    n_answers = np.bincount(without_repeats(table.opinions).item, minlength=len(found.items))
    voters = found.voters.assign(voter=table.voters).reset_index(drop=True)
    typical = np.average(voters["accuracy"], weights=voters["answered"])
    is_silent = voters["answered"] == 0
    unreliable = voters[(voters["upper"] < typical) & ~is_silent].sort_values("accuracy")
    sureness = found.proba.max(axis=1)
    doubtful = np.lexsort((n_answers, sureness))[: (sureness < _SURE).sum()]
    review = found.review(n_review or 0)

    n_repeats = len(table.opinions) - n_answers.sum()
    summary = [
        f"{counted(n_answers.sum(), 'answer')} from {counted(len(voters), 'voter')} on "
        f"{counted(len(found.items), 'item')}, with {counted(len(found.classes), 'class')} and "
        f"{counted(len(found.held_out), 'known label')}.",
        table.describe_columns(),
        f"Left out: {counted(n_repeats, 'row')} where a voter answered an item again."
        if n_repeats
        else "",
        f"A typical answer is right {typical:.0%} of the time, and the decisions are expected to "
        f"be right on {sureness.mean():.0%} of the items.",
        "" if found.converged else "The probabilities had not quite settled when the rounds ended.",
    ]
    sections: list[Section | PageOnly] = [
        Section("", summary),
        _calibration_section(table, found),
        unreliable_section(voters[~is_silent], unreliable, typical),
        Section("Voters who never answered", [", ".join(voters["voter"][is_silent][:PAGE_ROWS])]),
    ]
    if n_review is None:
        lead = (
            f"Less than {_SURE:.0%} sure, the least sure first: {counted(len(doubtful), 'item')}."
        )
        listing = _items_table(table, found, doubtful[:PAGE_ROWS], n_answers)
        listing = replace(listing, terminal_rows=TERMINAL_ROWS, total=len(doubtful))
    else:
        lead = f"Where one more answer would tell most: {counted(len(review), 'item')}."
        listing = _items_table(table, found, review, n_answers)
    sections.append(Section("Items that most need another opinion", [lead, listing]))
    if with_decisions:
        headers, *rows = islice(decision_rows(table, found), TERMINAL_ROWS + 1)
        elsewhere = "Get them all with -o FILE.csv, or --json."
        rounded = [[*row[:2], *(f"{float(cell):.3f}" for cell in row[2:])] for row in rows]
        first = Table(headers, rounded, 2, total=len(found.items), elsewhere=elsewhere)
        sections.append(Section("Decisions", [first]))
    sections.append(PageOnly(partial(each_voter_section, voters[~is_silent], found)))
    data = {
        "columns": table.columns,
        "classes": list(map(spell, found.classes)),
        "items": table.ids["item"],
        "decisions": list(map(spell, found.decisions)),
        "proba": found.proba,
        "voters": voters.assign(accuracy=voters["accuracy"].mask(is_silent)),
        "confusion": found.confusion,
        "unreliable": unreliable["voter"].tolist(),
        "never_answered": voters["voter"][is_silent].tolist(),
        "doubtful": table.ids["item"][doubtful],
        "converged": found.converged,
        "difficulty": found.difficulty,
        "correlation": found.correlation,
        "review": table.ids["item"][review],
    }
    return Report(f"The crowd in {source}", sections, data)


def decision_rows(
    table: OpinionTable, found: Inference, n_review: int | None = None
) -> Iterator[list[str]]:
    """A header, then each item with its decision, its probabilities, and any place in a review."""
    names = [spell(name) or "" for name in found.classes]
    places = {item: str(place) for place, item in enumerate(found.review(n_review or 0), 1)}
    has_review = n_review is not None
    yield ["item", "decision", *(f"p_{name}" for name in names), *["review"] * has_review]
    for position, (item, proba) in enumerate(zip(table.ids["item"], found.proba, strict=True)):
        place = [places.get(position, "")] * has_review
        yield [item, names[proba.argmax()], *(f"{value:.6g}" for value in proba), *place]


def _calibration_section(table: OpinionTable, found: Inference) -> Section:
    """How the labelled items would have been decided, each without its own label."""
    if table.labels is None or found.held_out.empty:
        advice = (
            "A mistake that all voters share cannot be seen in their answers, so the probabilities "
            "allow for a usual share of those. Give --labels to calibrate them for this crowd."
        )
        return Section("", [advice])
    proba = found.held_out.to_numpy()
    labels = found.proba[[label is not None for label in table.labels]].argmax(axis=1)
    lead = (
        f"Each without its own label, the labelled items are {proba.max(axis=1).mean():.0%} sure "
        f"in the mean, and {np.mean(proba.argmax(axis=1) == labels):.0%} are decided rightly."
    )
    classes = list(map(spell, found.classes))
    held_out = Predictions({"the crowd": proba}, classes, labels, np.ones(len(labels)), "")
    plot = Plot(
        "calibration",
        "How often the labelled items are right, against their probability",
        partial(draw_reliability, held_out),
        "Dots on the dashed line mean that the probabilities can be taken at their word. A larger "
        "dot holds more items.",
    )
    return Section("Calibration", [lead, plot])


def _items_table(table: OpinionTable, found: Inference, items: Integers, n_answers: Any) -> Table:
    def row(item: int) -> list[str]:
        likeliest = np.argsort(-found.proba[item], kind="stable")[:2]
        classes = [f"{spell(found.classes[k])} ({found.proba[item, k]:.0%})" for k in likeliest]
        numbers = f"{n_answers[item]:,}", f"{found.difficulty[item]:.0%}"
        return [table.ids["item"][item], *[*classes, ""][:2], *numbers]

    headers = ["Item", "Likeliest", "Next", "Answers", "Difficulty"]
    return Table(headers, list(map(row, items)), text_columns=3, elsewhere=ELSEWHERE)
