"""A vote in words and rows of text, the same in the terminal and in the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pbayes.errors import counted
from pbayes.tools.vote.combine import Vote

Table = tuple[list[str], list[list[str]]]


def describe(vote: Vote) -> list[str]:
    """What was voted on, and how."""
    settings, saved = vote.settings, vote.saved
    target = f"the column {vote.table.label!r}"
    if settings.feedback == "decisions":
        target = "the vote's own decisions"
    lines = [
        f"{counted(len(vote.ballots.opinions), 'example')}, {counted(len(vote.voters), 'voter')}, "
        f"{counted(len(vote.classes), 'class')}; "
        f"{counted(settings.n_clusters, 'cluster')} in {settings.ordering} order.",
        f"The {settings.rule} rule counts conflicts against {target}.",
    ]
    if saved is not None:
        lines.append(
            f"The weights carry on from {counted(saved.examples, 'example')} in "
            f"{counted(saved.batches, 'batch')}."
        )
    return lines


def voter_table(vote: Vote) -> Table:
    """Each voter's weight before and after the batch."""
    columns = {
        "Voter": vote.voters,
        "First weight": [f"{weight:#.4g}" for weight in vote.run.weights[0]],
        "Last weight": [f"{weight:#.4g}" for weight in vote.run.weights[-1]],
        "Answered": [f"{count:,}" for count in vote.answered],
    }
    if vote.voter_accuracy is not None:
        columns["Right"] = ["" if np.isnan(x) else f"{x:.1%}" for x in vote.voter_accuracy]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def accuracy_table(vote: Vote) -> Table | None:
    """The vote beside its baselines, where there are labels."""
    if (accuracy := vote.accuracy) is None:
        return None
    rows = {
        "Clustered vote": accuracy.clustered_vote,
        "Equal vote": accuracy.equal_vote,
        f"Best voter, in hindsight ({accuracy.best_voter_name})": accuracy.best_voter,
        f"Majority class ({accuracy.majority_class_name})": accuracy.majority_class,
    }
    headers = [f"On {counted(accuracy.labelled, 'labelled example')}", "Accuracy"]
    return headers, [[name, f"{share:.1%}"] for name, share in rows.items()]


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
