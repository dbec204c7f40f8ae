"""``pbayes vote``: combine a table of opinions by ordered, clustered voting."""

import csv
import itertools
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from pbayes._files import atomic_write
from pbayes.cli import runtime
from pbayes.cli.options import AsJson, Report, Seed, check_outputs
from pbayes.cli.output import csv_cell, note, say, show_json, show_table
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    from pbayes.tools.vote.combine import Vote

_DEFAULT_CLUSTERS = 20
_DECISIONS_SHOWN = 20


@reads_table
def vote(
    opinions: Annotated[
        str,
        typer.Argument(
            metavar="OPINIONS",
            help="A table with a row for each example and a column for each voter, or - for "
            "standard input. An empty cell is an abstention.",
        ),
    ],
    label: Annotated[
        str | None,
        Option(
            "--label",
            "--target",
            metavar="COLUMN",
            help="The true classes. Default: a column named label, if any.",
        ),
    ] = None,
    voters: Annotated[
        list[str] | None,
        Option(
            "--voter",
            metavar="COLUMN",
            help="A voter; may be repeated. Default: all other columns.",
        ),
    ] = None,
    ids: Annotated[
        list[str] | None,
        Option("--id", metavar="COLUMN", help="A column that names the rows; may be repeated."),
    ] = None,
    clusters: Annotated[
        int | None,
        Option(
            "--clusters",
            "-k",
            metavar="K",
            help=f"The budget of weight recalculations. Default: {_DEFAULT_CLUSTERS}.",
        ),
    ] = None,
    ordering: Annotated[
        str,
        Option(
            "--ordering",
            metavar="NAME",
            help="descending or ascending disagreement, original or random.",
        ),
    ] = "descending",
    rule: Annotated[
        str | None,
        Option(
            "--rule",
            metavar="NAME",
            help="bounded, paper, weighted-majority, hedge, beta or dirichlet. "
            "Default: that of the saved weights, or bounded.",
        ),
    ] = None,
    feedback: Annotated[
        str | None,
        Option(
            "--feedback",
            metavar="NAME",
            help="Count conflicts against the 'labels', or the vote's own 'decisions'. Default: "
            "labels, if there is such a column.",
        ),
    ] = None,
    ordinal: Annotated[bool, Option("--ordinal", help="The classes lie on a scale.")] = False,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="VALUE", help="Each class, repeated from lowest to highest."),
    ] = None,
    cut: Annotated[
        str, Option("--cut", metavar="NAME", help="midpoint or threshold.")
    ] = "midpoint",
    ties: Annotated[
        str, Option("--ties", metavar="NAME", help="first-member or lowest-class.")
    ] = "first-member",
    seed: Seed = 0,
    weights: Annotated[
        Path | None,
        Option(
            "--weights",
            metavar="FILE.json",
            help="Resume from this file, if it exists, and save to it.",
        ),
    ] = None,
    no_save: Annotated[bool, Option("--no-save", help="Leave the weights file as it is.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.csv", help="Write all the decisions.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Weigh and combine the opinions of classifiers, annotators or language models."""
    if clusters is not None and clusters < 1:
        raise InputError(f"--clusters is {clusters}. Give at least 1, which is the equal vote.")
    if no_save and (weights is None or not weights.exists()):
        raise InputError("--no-save needs saved weights. Name an existing file with --weights.")
    check_outputs(weights, output, report, inputs=(opinions,))
    runtime.start_jax()
    from pbayes.io.read import read_whole
    from pbayes.tools.vote.combine import VoteSettings, hold_vote
    from pbayes.tools.vote.table import IdNames, read_opinions
    from pbayes.tools.vote.weights import load_weights

    frame = read_whole(opinions, reading, IdNames(ids or (), [*(voters or ()), label or ""]))
    table = read_opinions(
        frame,
        None if label is None else find_column(frame.columns, label, "--label"),
        [find_column(frame.columns, name, "--voter") for name in voters or ()],
        [find_column(frame.columns, name, "--id") for name in ids or ()],
    )
    saved = load_weights(weights) if weights is not None and weights.exists() else None
    rule = rule or (saved.rule if saved else "bounded")
    n_clusters = clusters or _DEFAULT_CLUSTERS
    settings = VoteSettings(n_clusters, ordering, ordinal, rule, cut, ties, feedback, seed)
    result = hold_vote(table, settings, classes or (), saved)

    if output is not None:
        _write_decisions(result, output)
    if report is not None:
        from pbayes.report.vote import write_vote_report

        write_vote_report(result, report, Path(opinions).name)
    if as_json:
        show_json(_as_data(result))
    else:
        _show(result, has_output=output is not None)
    # Last of all, so that a run that failed can be repeated without counting its batch twice.
    if weights is not None and not no_save:
        result.carried_on().save(weights)
        note(f"{'Updated the' if saved else 'Saved new'} weights in {weights}.")


def _write_decisions(result: "Vote", path: Path) -> None:
    from pbayes.tools.vote.summary import decision_rows

    rows = ([csv_cell(cell) for cell in row] for row in decision_rows(result))
    with atomic_write(path) as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


def _show(result: "Vote", has_output: bool) -> None:
    from pbayes.tools.vote import summary as vote_summary

    tables = vote_summary.voter_table(result), vote_summary.accuracy_table(result)
    say("\n".join(vote_summary.describe(result)))
    for table in filter(None, tables):
        say()
        show_table(*table)
    if not has_output:
        headers, *rows = itertools.islice(vote_summary.decision_rows(result), _DECISIONS_SHOWN + 1)
        say()
        show_table(headers, rows, text_columns=len(headers) - 1)
        if more := len(result.ballots.opinions) - len(rows):
            say(f"… and {more:,} more. Get them all with -o FILE.csv, or --json.")


def _as_data(result: "Vote") -> dict[str, Any]:
    run, accuracy = result.run, result.accuracy
    return {
        "settings": asdict(result.settings),
        "voters": result.voters,
        "label": result.table.label,
        "classes": result.classes,
        "weights": run.weights[-1],
        "in_range": run.in_range,
        "accuracy": accuracy and asdict(accuracy),
        "answered": result.answered,
        "voter_accuracy": result.voter_accuracy,
        "ids": result.table.ids,
        "decisions": result.decisions,
        "cluster": run.cluster,
        "disagreement": run.disagreement,
        "weight_history": run.weights,
    }
