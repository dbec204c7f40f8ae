"""The report of a vote: the paper's Figure 2, and its Figures 4 to 6."""

import os
import warnings

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pbayes.errors import PbayesWarning
from pbayes.report.page import COLOURS, picture, plot_style, shortened, write_page
from pbayes.tools.vote import summary as vote_summary
from pbayes.tools.vote.combine import Vote

_PAPERS_ORDERINGS = ("descending", "ascending", "original")
_MOST_BARS = 2_000
_MOST_NUMBERED_CLUSTERS = 25


def write_vote_report(vote: Vote, path: str | os.PathLike[str], source: str) -> None:
    """Write one self-contained page. ``source`` names the table."""
    shown = {vote.settings.ordering: vote}
    with plot_style():
        clusters = picture(cluster_figure(vote))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PbayesWarning)  # the page says which left their range
            for ordering in _PAPERS_ORDERINGS:
                shown.setdefault(ordering, vote.with_settings(ordering=ordering))
            weights = picture(weight_figure(list(shown.values())))
    write_page(
        path,
        "vote.html",
        source=source,
        lines=vote_summary.describe(vote),
        voters=vote_summary.voter_table(vote),
        accuracy=vote_summary.accuracy_table(vote),
        ordinal=vote.settings.ordinal,
        clusters=clusters,
        weights=weights,
        strayed=[ordering for ordering, other in shown.items() if not other.run.in_range],
        many_voters=len(vote.voters) > len(COLOURS),
    )


def cluster_figure(vote: Vote) -> Figure:
    """Disagreement along the sequence, with the clusters in alternating colours (Figure 2)."""
    run = vote.run
    n_examples = len(run.order)
    edges = np.linspace(0, n_examples, min(n_examples, _MOST_BARS) + 1).astype(int)
    heights = np.add.reduceat(run.disagreement[run.order], edges[:-1]) / np.diff(edges)
    clusters, first, turn = np.unique(
        run.cluster[run.order], return_index=True, return_inverse=True
    )

    figure = Figure(figsize=(9, 3))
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
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def weight_figure(votes: list[Vote]) -> Figure:
    """Each voter's weight after each cluster, with a panel for each ordering (Figures 4 to 6)."""
    voters = votes[0].voters
    heaviest = sorted(np.argsort(-votes[0].run.weights[-1], stable=True)[: len(COLOURS)].tolist())
    figure = Figure(figsize=(9, 3.8))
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
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    panels[0].set_ylabel("Weight")
    names = [shortened(voters[voter], 24) for voter in heaviest]
    figure.legend(lines, names, loc="outside lower center", ncols=5 if len(names) <= 5 else 4)
    return figure
