"""The report of a vote, with the paper's Figure 2 and its Figures 4 to 6."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes.errors import PbayesWarning, counted
from pbayes.report.plots import COLOURS
from pbayes.report.sections import PageOnly, Plot, Report, Section, Table, shortened
from pbayes.tools.vote.result import Accuracy, Vote
from pbayes.voting.ordering import PAPERS_ORDERINGS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DECISIONS = 20
_MOST_VOTERS = 100
_MOST_BARS = 2_000
_MOST_NUMBERED_CLUSTERS = 25


def vote_report(vote: Vote, source: str, with_decisions: bool = True) -> Report:
    """A vote on the file ``source``. ``with_decisions`` lists the first decisions too."""
    sections: list[Section | PageOnly] = [Section("", _describe(vote)), _voters_section(vote)]
    if vote.accuracy:
        sections.append(_accuracy_section(vote.accuracy))
    sections += [_clusters_section(vote), PageOnly(lambda: _orderings_section(vote))]
    if with_decisions:
        sections.append(_decisions_section(vote))
    data = {
        "columns": vote.table.columns,
        "settings": vote.settings,
        "voters": vote.voters,
        "label": vote.table.label,
        "classes": vote.classes,
        "weights": vote.run.weights[-1],
        "in_range": vote.run.in_range,
        "accuracy": vote.accuracy,
        "answered": vote.answered,
        "never_answered": np.array(vote.voters, object)[vote.is_unheard],
        "voter_accuracy": vote.voter_accuracy,
        "ids": vote.table.ids,
        "decisions": vote.decisions,
        "cluster": vote.run.cluster,
        "disagreement": vote.run.disagreement,
        "weight_history": vote.run.weights,
    }
    return Report(f"Clustered vote on {source}", sections, data)


def decision_rows(vote: Vote) -> Iterator[list[str]]:
    """A header, then each example's names (or number from 1), decision, label and cluster."""
    columns: list[tuple[str, Any]] = list(vote.table.ids.items())
    columns = columns or [("row", range(1, len(vote.ballots.opinions) + 1))]
    columns.append(("decision", vote.decisions))
    if vote.table.labels is not None:
        columns.append(("label", vote.table.labels))
    columns.append(("cluster", vote.run.cluster))
    yield [name for name, _ in columns]
    for row in zip(*(cells for _, cells in columns), strict=True):
        yield ["" if cell is None else str(cell) for cell in row]


def _describe(vote: Vote) -> list[str]:
    """Say what was voted on, and how."""
    settings, saved = vote.settings, vote.saved
    target = f"the column {vote.table.label!r}"
    if settings.feedback == "decisions":
        target = "the vote's own decisions"
    lines = [
        f"{counted(len(vote.ballots.opinions), 'example')}, {counted(len(vote.voters), 'voter')}, "
        f"{counted(len(vote.classes), 'class')}; "
        f"{counted(settings.n_clusters, 'cluster')} in {settings.ordering} order.",
        vote.table.describe_columns(),
        f"The {settings.rule} rule counts conflicts against {target}.",
    ]
    if saved is not None:
        lines.append(
            f"The weights carry on from {counted(saved.examples, 'example')} in "
            f"{counted(saved.batches, 'batch')}."
        )
    return lines


def _voters_section(vote: Vote) -> Section:
    last = [f"{weight:#.4g}" for weight in vote.run.weights[-1]]
    columns = {
        "Voter": vote.voters,
        "First weight": [f"{weight:#.4g}" for weight in vote.run.weights[0]],
        "Last weight": np.where(vote.is_unheard, "never answered", last).tolist(),
        "Answered": [f"{count:,}" for count in vote.answered],
    }
    remark = "Without labels, weight goes to those who agree with the vote, be it right or wrong."
    if vote.voter_accuracy is not None:
        columns["Right"] = ["" if np.isnan(x) else f"{x:.1%}" for x in vote.voter_accuracy]
        remark = "'Right' is a share of the labelled examples that the voter answered."
    table = replace(Table.of_columns(columns), terminal_rows=_MOST_VOTERS, total=len(vote.voters))
    return Section("Voters", [replace(table, elsewhere="Get them all with --json."), remark])


def _accuracy_section(accuracy: Accuracy) -> Section:
    shares = {
        "Clustered vote": accuracy.clustered_vote,
        "Equal vote": accuracy.equal_vote,
        f"Best voter, in hindsight ({accuracy.best_voter_name})": accuracy.best_voter,
        f"Majority class ({accuracy.majority_class_name})": accuracy.majority_class,
    }
    headers = [f"On {counted(accuracy.labelled, 'labelled example')}", "Accuracy"]
    rows = [[name, f"{share:.1%}"] for name, share in shares.items()]
    remark = (
        "Each decision was made before its own label was seen. The best voter and the majority "
        "class are chosen on these same examples, and an abstention is not a right answer."
    )
    return Section("Accuracy", [Table(headers, rows), remark])


def _decisions_section(vote: Vote) -> Section:
    headers, *rows = islice(decision_rows(vote), _MOST_DECISIONS + 1)
    total, elsewhere = len(vote.ballots.opinions), "Get them all with -o FILE.csv, or --json."
    table = Table(headers, rows, len(headers) - 1, total=total, elsewhere=elsewhere)
    return Section("Decisions", [table])


def _clusters_section(vote: Vote) -> Section:
    measure = "the square root of the chance that two opinions, drawn at random, differ"
    if vote.settings.ordinal:
        measure = "the standard deviation of the opinions"
    plot = Plot(
        "clusters",
        "The disagreement on each example in voting order, coloured by cluster",
        partial(draw_clusters, vote),
        f"Disagreement is {measure}. The cut aims at an equal area for each cluster, and the "
        "weights are recalculated where the colour changes. After Figure 2 of Puuronen, Terziyan "
        "and Omelayenko.",
    )
    return Section("Order and clusters", [plot])


def _orderings_section(vote: Vote) -> Section:
    """Repeat the vote in the paper's other orders, and set the weights side by side."""
    others = [name for name in PAPERS_ORDERINGS if name != vote.settings.ordering]
    votes = [vote, *(vote.with_settings(ordering=name) for name in others)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PbayesWarning)  # the page says which left their range
        strayed = [each.settings.ordering for each in votes if not each.run.in_range]
    caption = (
        "The first panel is this vote. The others repeat it from the same start in another order, "
        "after the paper's Figures 4 to 6."
    )
    if len(vote.voters) > len(COLOURS):
        caption += " Only the heaviest voters are coloured."
    description = "Each voter's weight after each cluster, with a panel for each ordering"
    parts: list[str | Plot] = [Plot("weights", description, partial(draw_weights, votes), caption)]
    if strayed:
        parts.append(
            f"The weights left their range in {', '.join(strayed)} order, so later decisions mean "
            "little, and the plot clips them. The bounded rule keeps them inside it."
        )
    return Section("Weights under each ordering", parts)


def draw_clusters(vote: Vote, figure: "Figure") -> None:
    """Draw disagreement along the sequence, the clusters in alternating colours (Figure 2)."""
    run = vote.run
    n_examples = len(run.order)
    edges = np.linspace(0, n_examples, min(n_examples, _MOST_BARS) + 1).astype(int)
    heights = np.add.reduceat(run.disagreement[run.order], edges[:-1]) / np.diff(edges)
    clusters, first, turn = np.unique(
        run.cluster[run.order], return_index=True, return_inverse=True
    )

    figure.set_size_inches(9, 3)
    axes = figure.subplots()
    for parity, colour in enumerate((COLOURS[0], COLOURS[4])):
        bars = np.where(turn[edges[:-1]] % 2 == parity, heights, 0)
        axes.stairs(bars, edges + 0.5, fill=True, color=colour, linewidth=0)
    if len(clusters) <= _MOST_NUMBERED_CLUSTERS:
        top = axes.secondary_xaxis("top")
        top.set_xticks((first + np.append(first[1:], n_examples) + 1) / 2, map(str, clusters))
        top.set_xlabel("Cluster")
        top.tick_params(length=0, labelsize=8)
        top.spines["top"].set_visible(False)
    axes.set_xlabel(f"Examples, in {vote.settings.ordering} order")
    axes.set(ylabel="Disagreement", xlim=(0.5, n_examples + 0.5))
    axes.locator_params("x", integer=True)


def draw_weights(votes: list[Vote], figure: "Figure") -> None:
    """Draw the weights after each cluster, with a panel for each ordering (Figures 4 to 6)."""
    voters = votes[0].voters
    heaviest = sorted(np.argsort(-votes[0].run.weights[-1], stable=True)[: len(COLOURS)].tolist())
    figure.set_size_inches(9, 3.8)
    panels = figure.subplots(1, len(votes), sharey=True)
    for axes, vote in zip(panels, votes, strict=True):
        weights = np.asarray(vote.run.weights)
        if not vote.run.in_range:
            weights = weights.clip(-len(voters), 2 * len(voters))
        if len(voters) > len(heaviest):
            axes.plot(np.delete(weights, heaviest, axis=1), color="#c8c8c8", linewidth=0.8)
        axes.set_prop_cycle(color=COLOURS)
        lines = axes.plot(weights[:, heaviest])
        title = f"{vote.settings.ordering.capitalize()} order"
        if vote.clustered_accuracy is not None:
            title += f": {vote.clustered_accuracy:.1%} right"
        axes.set(title=title, xlabel="Clusters done")
        axes.locator_params("x", nbins=5, integer=True, steps=[1, 2, 5, 10])
    panels[0].set_ylabel("Weight")
    names = [shortened(voters[voter], 24) for voter in heaviest]
    figure.legend(lines, names, loc="outside lower center", ncols=5 if len(names) <= 5 else 4)
