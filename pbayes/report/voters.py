"""The sections on a crowd's voters: the unreliable ones, and each one's interval and confusions."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.crowds.inference import Inference
from pbayes.errors import counted
from pbayes.report.plots import COLOURS, kept_apart
from pbayes.report.sections import Plot, Section, Table, shortened
from pbayes.tables.values import spell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TERMINAL_ROWS, PAGE_ROWS = 10, 50
ELSEWHERE = "Get them all with --json."
_MOST_LISTED, _MOST_DRAWN, _MOST_CLASSES = 500, 16, 6
_FORMATS = {
    "Voter": "{voter}",
    "Answers": "{answered:,}",
    "Accuracy": "{accuracy:.0%}",
    "90% interval": "{lower:.0%} to {upper:.0%}",
}


def unreliable_section(voters: Any, unreliable: Any, typical: float) -> Section:
    """The voters who are surely worse than the typical answer, and a plot of them all."""
    listing = Table.of_frame(
        unreliable.head(PAGE_ROWS),
        _FORMATS,
        terminal_rows=TERMINAL_ROWS,
        total=len(unreliable),
        elsewhere=ELSEWHERE,
    )
    plot = Plot(
        "voters",
        "Each voter's accuracy and its interval, against its number of answers",
        partial(_draw_accuracy, voters, unreliable, typical),
        "Lines are 90% intervals. Voters with few answers are drawn towards the crowd.",
    )
    lead = f"Surely less accurate than the typical answer: {counted(len(unreliable), 'voter')}."
    return Section("Unreliable voters", [lead, listing, plot])


def each_voter_section(voters: Any, found: Inference) -> Section:
    """Each voter's interval and confusion matrix. ``voters`` is indexed by position."""
    busiest = voters.sort_values("answered", ascending=False, kind="stable").head(_MOST_LISTED)
    names = [spell(name) or "" for name in found.classes]
    shown = np.sort(np.argsort(-found.frequencies, kind="stable")[:_MOST_CLASSES])

    def answers_to(row: Floats) -> str:
        likeliest = np.argsort(-row, kind="stable")[:_MOST_CLASSES]
        kept = [k for k in likeliest if row[k] >= 0.05 or k == likeliest[0]]
        return ", ".join(f"{shortened(names[k], 20)}\N{NO-BREAK SPACE}{row[k]:.0%}" for k in kept)

    table = Table.of_frame(busiest, _FORMATS)
    headers = [*table.headers, *(f"Says to {shortened(names[k], 20)}" for k in shown)]
    rows = [
        [*row, *map(answers_to, found.confusion[position, shown])]
        for row, position in zip(table.rows, busiest.index, strict=True)
    ]
    drawn = busiest.head(_MOST_DRAWN)
    matrices = found.confusion[np.ix_(drawn.index, shown, shown)]
    plot = Plot(
        "confusions",
        "The confusion matrices of the voters with the most answers",
        partial(_draw_confusions, drawn, matrices, [names[k] for k in shown]),
        "The voters with the most answers. Each row is a true class, and has the percentage of "
        "each answer.",
    )
    lead = "The busiest first, with what each says to each true class, down to 5% of the time."
    if len(shown) < len(names):
        lead += f" These are the {len(shown)} commonest of {len(names):,} classes."
    listing = Table(headers, rows, len(headers), total=len(voters), elsewhere=ELSEWHERE)
    return Section("Each voter", [plot, lead, listing])


def _draw_accuracy(voters: Any, unreliable: Any, typical: float, figure: "Figure") -> None:
    figure.set_size_inches(7, 3.6)
    axes = figure.subplots()
    groups = {"Others": voters.drop(unreliable.index), "Unreliable": unreliable}
    for (label, group), colour in zip(groups.items(), COLOURS, strict=False):
        ends = 100 * group["lower"], 100 * group["upper"]
        axes.vlines(group["answered"], *ends, colour, alpha=0.3, linewidth=1, rasterized=True)
        axes.scatter(group["answered"], 100 * group["accuracy"], 14, colour, label=label)
    axes.axhline(100 * typical, color="grey", linestyle=":", label="The typical answer")
    axes.set(xscale="log", xlabel="Answers given", ylabel="Accuracy, %")
    figure.legend(loc="outside upper center", ncols=3)


def _draw_confusions(voters: Any, matrices: Floats, names: list[str], figure: "Figure") -> None:
    n_rows, n_columns = -(-len(voters) // 4), min(len(voters), 4)
    figure.set_size_inches(1 + 1.7 * n_columns, 0.9 + 1.8 * n_rows)
    places, names = range(len(names)), kept_apart(names, 14)
    for number, (voter, matrix) in enumerate(zip(voters["voter"], matrices, strict=True)):
        axes = figure.add_subplot(n_rows, n_columns, number + 1)
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(matrix):
            style: dict[str, Any] = {"color": "white" if share > 0.6 else "black", "fontsize": 8}
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", **style)
        axes.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, names)
        is_lowest = number + n_columns >= len(voters)
        axes.tick_params(labelbottom=is_lowest, labelleft=number % n_columns == 0)
        axes.set_title(shortened(voter, 18), fontsize=9)
        axes.grid(False)
    figure.supxlabel("Answer", fontsize=10)
    figure.supylabel("True class", fontsize=10)
