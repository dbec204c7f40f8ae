"""The report on a crowd: the decisions, the unreliable voters, and the items to ask about again."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes.crowds.answers import Answers
from pbayes.crowds.inference import Inference
from pbayes.errors import counted
from pbayes.report.plots import COLOURS
from pbayes.report.sections import Plot, Report, Section, Table
from pbayes.tables.values import spell
from pbayes.tools.vote.table import OpinionTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TERMINAL_ROWS, _PAGE_ROWS = 10, 50
#: An item is in doubt if its likeliest class has less than this probability.
_SURE = 0.9


def crowd_report(
    table: OpinionTable, found: Inference, source: str, with_decisions: bool
) -> Report:
    """What `infer` found in the file ``source``."""
    assert isinstance(table.opinions, Answers)
    n_answers = np.bincount(table.opinions.item, minlength=len(found.items))
    voters = found.voters.assign(voter=table.voters).reset_index(drop=True)
    typical = np.average(voters["accuracy"], weights=voters["answered"])
    is_silent = voters["answered"] == 0
    unreliable = voters[(voters["upper"] < typical) & ~is_silent].sort_values("accuracy")
    doubtful = np.lexsort((n_answers, found.proba.max(axis=1)))
    doubtful = doubtful[found.proba.max(axis=1)[doubtful] < _SURE]

    n_known = 0 if table.labels is None else sum(label is not None for label in table.labels)
    summary = [
        f"{counted(len(table.opinions), 'answer')} from {counted(len(voters), 'voter')} on "
        f"{counted(len(found.items), 'item')}, with {counted(len(found.classes), 'class')} and "
        f"{counted(n_known, 'known label')}.",
        table.describe_columns(),
        f"A typical answer is right {typical:.0%} of the time. The probabilities assume that "
        "voters err independently, and are too sure where they share their mistakes.",
        "" if found.converged else "The probabilities had not quite settled when the rounds ended.",
    ]
    sections = [
        Section("", summary),
        _voters_section(voters, unreliable, typical),
        Section("Voters who never answered", [", ".join(voters["voter"][is_silent][:_PAGE_ROWS])]),
        _doubts_section(table, found, doubtful, n_answers),
    ]
    if with_decisions:
        headers, *rows = islice(decision_rows(table, found), _TERMINAL_ROWS + 1)
        elsewhere = "Get them all with -o FILE.csv, or --json."
        rounded = [[*row[:2], *(f"{float(cell):.3f}" for cell in row[2:])] for row in rows]
        first = Table(headers, rounded, 2, total=len(found.items), elsewhere=elsewhere)
        sections.append(Section("Decisions", [first]))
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
    }
    return Report(f"The crowd in {source}", sections, data)


def decision_rows(table: OpinionTable, found: Inference) -> Iterator[list[str]]:
    """A header, then each item with its decision and the probability of each class."""
    names = [spell(name) or "" for name in found.classes]
    yield ["item", "decision", *(f"p_{name}" for name in names)]
    for item, proba in zip(table.ids["item"], found.proba, strict=True):
        yield [item, names[proba.argmax()], *(f"{value:.6g}" for value in proba)]


def _voters_section(voters: Any, unreliable: Any, typical: float) -> Section:
    formats = {
        "Voter": "{voter}",
        "Answers": "{answered:,}",
        "Accuracy": "{accuracy:.0%}",
        "90% interval": "{lower:.0%} to {upper:.0%}",
    }
    listing = Table.of_frame(
        unreliable.head(_PAGE_ROWS),
        formats,
        terminal_rows=_TERMINAL_ROWS,
        total=len(unreliable),
        elsewhere="Get them all with --json.",
    )
    plot = Plot(
        "voters",
        "Each voter's accuracy against its number of answers",
        partial(_draw_voters, voters[voters["answered"] > 0], unreliable, typical),
        "Voters with few answers are drawn towards the crowd.",
    )
    lead = f"Surely less accurate than the typical answer: {counted(len(unreliable), 'voter')}."
    return Section("Unreliable voters", [lead, listing, plot])


def _doubts_section(
    table: OpinionTable, found: Inference, doubtful: Any, n_answers: Any
) -> Section:
    def row(item: int) -> list[str]:
        likeliest = np.argsort(-found.proba[item], kind="stable")[:2]
        classes = [f"{spell(found.classes[k])} ({found.proba[item, k]:.0%})" for k in likeliest]
        return [table.ids["item"][item], *classes, f"{n_answers[item]:,}"]

    listing = Table(
        ["Item", "Likeliest", "Next", "Answers"],
        [row(item) for item in doubtful[:_PAGE_ROWS]],
        text_columns=3,
        terminal_rows=_TERMINAL_ROWS,
        total=len(doubtful),
        elsewhere="Get them all with --json.",
    )
    lead = f"Less than {_SURE:.0%} sure, the least sure first: {counted(len(doubtful), 'item')}."
    return Section("Items that most need another opinion", [lead, listing])


def _draw_voters(voters: Any, unreliable: Any, typical: float, figure: "Figure") -> None:
    figure.set_size_inches(7, 3.6)
    axes = figure.subplots()
    others = voters.drop(unreliable.index)
    for label, group, colour in (
        ("Others", others, COLOURS[0]),
        ("Unreliable", unreliable, COLOURS[1]),
    ):
        axes.scatter(group["answered"], 100 * group["accuracy"], 14, colour, label=label)
    axes.axhline(100 * typical, color="grey", linestyle=":", label="The typical answer")
    axes.set(xscale="log", xlabel="Answers given", ylabel="Accuracy, %")
    figure.legend(loc="outside upper center", ncols=3)
