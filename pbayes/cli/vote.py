"""``pbayes vote``: combine a table of opinions by ordered, clustered voting."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer

from pbayes._files import atomic_write
from pbayes.cli import runtime
from pbayes.cli.options import AsJson, Page, Seed, check_outputs, given, option_group, optional
from pbayes.cli.output import csv_cell, deliver, note
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError
from pbayes.tables.names import find_column

_COLUMN_OPTIONS = {
    "label": optional(
        str,
        "--label --target",
        "COLUMN",
        "The true classes. Default: a column named label, if any.",
    ),
    "voters": optional(list[str], "--voter", "COLUMN", "A voter; repeatable. Default: all others."),
    "ids": optional(list[str], "--id", "COLUMN", "A column that names the rows; repeatable."),
    "classes": optional(list[str], "--class", "VALUE", "Each class, from lowest to highest."),
}
_METHOD_OPTIONS = {
    "n_clusters": optional(
        int, "--clusters -k", "K", "The budget of weight recalculations. Default: 20."
    ),
    "ordering": optional(
        str,
        "--ordering",
        "NAME",
        "descending (default) or ascending disagreement, original or random.",
    ),
    "rule": optional(
        str,
        "--rule",
        "NAME",
        "bounded, paper, weighted-majority, hedge, beta or dirichlet. Default: that of the saved "
        "weights, or bounded.",
    ),
    "feedback": optional(
        str,
        "--feedback",
        "NAME",
        "Count conflicts against the 'labels', or the vote's own 'decisions'. Default: labels, if "
        "there is such a column.",
    ),
    "ordinal": optional(bool, "--ordinal", None, "The classes lie on a scale."),
    "cut": optional(str, "--cut", "NAME", "midpoint (default) or threshold."),
    "ties": optional(str, "--ties", "NAME", "first-member (default) or lowest-class."),
}


@reads_table
@option_group("method", given, _METHOD_OPTIONS)
@option_group("columns", given, _COLUMN_OPTIONS)
def vote(
    opinions: Annotated[
        str,
        typer.Argument(
            metavar="OPINIONS",
            help="A table with a row for each example and a column for each voter, or - for "
            "standard input. An empty cell is an abstention.",
        ),
    ],
    seed: Seed = 0,
    weights: Annotated[
        Path | None,
        typer.Option(
            "--weights",
            metavar="FILE.json",
            help="Resume from this file, if it exists, and save to it.",
        ),
    ] = None,
    no_save: Annotated[
        bool, typer.Option("--no-save", help="Leave the weights file as it is.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.csv", help="Write all the decisions."),
    ] = None,
    page: Page = None,
    as_json: AsJson = False,
    *,
    columns: dict[str, Any],
    method: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Weigh and combine the opinions of voters, be they people or programs."""
    if (clusters := method.get("n_clusters", 1)) < 1:
        raise InputError(f"--clusters is {clusters}. Give at least 1, which is the equal vote.")
    if no_save and (weights is None or not weights.exists()):
        raise InputError("--no-save needs saved weights. Name an existing file with --weights.")
    check_outputs(weights, output, page, inputs=(opinions,))
    runtime.start_jax()
    from pbayes.io.read import read_whole
    from pbayes.report.vote import decision_rows, vote_report
    from pbayes.tools.vote.combine import hold_vote
    from pbayes.tools.vote.result import VoteSettings
    from pbayes.tools.vote.table import IdNames, read_opinions
    from pbayes.tools.vote.weights import load_weights

    label, voters, ids = columns.get("label"), columns.get("voters", ()), columns.get("ids", ())
    frame = read_whole(opinions, reading, IdNames(ids, [*voters, label or ""]))
    table = read_opinions(
        frame,
        None if label is None else find_column(frame.columns, label, "--label"),
        [find_column(frame.columns, name, "--voter") for name in voters],
        [find_column(frame.columns, name, "--id") for name in ids],
    )
    saved = load_weights(weights) if weights is not None and weights.exists() else None
    defaults: dict[str, Any] = {"rule": saved.rule} if saved else {}
    settings = VoteSettings(**(defaults | method), seed=seed)
    result = hold_vote(table, settings, columns.get("classes", ()), saved)

    if output is not None:
        rows = ([csv_cell(cell) for cell in row] for row in decision_rows(result))
        with atomic_write(output) as stream:
            csv.writer(stream, lineterminator="\n").writerows(rows)
    deliver(vote_report(result, Path(opinions).name, with_decisions=not output), as_json, page)
    # Last of all, so that a run that failed can be repeated without counting its batch twice.
    if weights is not None and not no_save:
        result.carried_on().save(weights)
        note(f"{'Updated the' if saved else 'Saved new'} weights in {weights}.")
