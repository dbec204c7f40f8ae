"""``pbayes vote``: combine a table of opinions, or a crowd's answers."""

import csv
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes._files import atomic_write
from pbayes._text import csv_cell
from pbayes.cli import runtime
from pbayes.cli.options import AsJson, Page, Seed, check_outputs, given, option_group, optional
from pbayes.cli.output import deliver, note
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    from pbayes.tools.vote.table import OpinionTable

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
    "item": optional(str, "--item", "COLUMN", "With a row for each answer: the item."),
    "answer": optional(str, "--answer", "COLUMN", "With a row for each answer: the class named."),
    "known": optional(
        str, "--labels", "FILE", "With a row for each answer: a table of items and known classes."
    ),
}
_METHOD_OPTIONS = {
    "n_clusters": optional(
        int, "--clusters -k", "K", "The budget of weight recalculations. Default: 20."
    ),
    "ordering": optional(
        str,
        "--ordering",
        "NAME",
        "descending or ascending disagreement, original or random. Default: descending, but "
        "ascending where the rule beta or dirichlet learns without labels.",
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
            "standard input. An empty cell is an abstention. Or a crowd's answers, with the "
            "columns item, voter and answer: these are inferred, unless an option of the paper's "
            "method is given.",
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
    review: Annotated[
        int | None,
        typer.Option(
            "--review",
            metavar="N",
            help="For a crowd: list the N items where another opinion is worth most.",
        ),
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
    if review is not None and review < 1:
        raise InputError(f"--review is {review}. Give the number of items to list, at least 1.")
    if no_save and (weights is None or not weights.exists()):
        raise InputError("--no-save needs saved weights. Name an existing file with --weights.")
    check_outputs(weights, output, page, inputs=(opinions, columns.get("known")))
    runtime.start_jax()
    from pbayes import voting
    from pbayes.report import crowd
    from pbayes.report.vote import decision_rows, vote_report
    from pbayes.tools.vote.combine import hold_vote
    from pbayes.tools.vote.result import VoteSettings
    from pbayes.tools.vote.weights import load_weights

    table, source = _read(opinions, columns, reading), Path(opinions).name
    if isinstance(table.opinions, voting.Answers) and not method and weights is None:
        found = voting.infer(table.opinions, table.labels)
        _write(output, crowd.decision_rows(table, found, review))
        deliver(crowd.crowd_report(table, found, source, not output, review), as_json, page)
        return
    if review is not None:
        raise InputError(
            "--review needs a crowd's answers, with a row for each, and no option of the paper's "
            "method such as --rule or --weights."
        )

    with nullcontext() if weights is None or no_save else _turn_at(weights):
        saved = load_weights(weights) if weights is not None and weights.exists() else None
        defaults: dict[str, Any] = {"rule": saved.rule} if saved else {}
        settings = VoteSettings(**(defaults | method), seed=seed)
        result = hold_vote(table, settings, columns.get("classes", ()), saved)
        _write(output, decision_rows(result))
        deliver(vote_report(result, source, with_decisions=not output), as_json, page)
        # Last of all, so that a run that failed can be repeated without counting its batch twice.
        if weights is not None and not no_save:
            result.carried_on().save(weights)
            note(f"{'Updated the' if saved else 'Saved new'} weights in {weights}.")


def _read(opinions: str, columns: dict[str, Any], reading: ReadOptions) -> "OpinionTable":
    """Read the opinions, in whichever of the two layouts they are."""
    from pbayes.io.read import read_whole
    from pbayes.tools.vote.crowd import looks_long, read_crowd, read_known
    from pbayes.tools.vote.table import IdNames, read_opinions

    label, voters, ids = columns.get("label"), columns.get("voters", ()), columns.get("ids", ())
    item, answer = columns.get("item"), columns.get("answer")
    is_long = bool(columns.keys() & {"item", "answer", "known"})
    if is_long and (label or ids):
        raise InputError(
            "--label and --id are for a table with a column for each voter. With a row for each "
            "answer, name the columns by --item, --voter and --answer, and give --labels FILE."
        )
    as_written = [item, *voters] if is_long else ids
    frame = read_whole(opinions, reading, IdNames(as_written, [*voters, label or "", answer or ""]))
    if is_long or (len(voters) < 2 and not (label or ids) and looks_long(frame)):
        known = read_known(columns["known"], reading.missing) if "known" in columns else None
        return read_crowd(frame, item, voters, answer, columns.get("classes", ()), known)
    return read_opinions(
        frame,
        None if label is None else find_column(frame.columns, label, "--label"),
        [find_column(frame.columns, name, "--voter") for name in voters],
        [find_column(frame.columns, name, "--id") for name in ids],
    )


def _write(output: Path | None, rows: Iterable[list[str]]) -> None:
    if output is not None:
        with atomic_write(output) as stream:
            csv.writer(stream, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)


def _turn_at(weights: Path) -> AbstractContextManager[Any]:
    """Wait until no other run is between reading and saving these weights, and return the lock."""
    import filelock

    target = weights.resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        note(f"Waiting for another run that is updating {weights}.")
        return lock.acquire()
