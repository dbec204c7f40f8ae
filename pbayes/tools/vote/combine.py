"""Set up a vote: match a table's voters and classes to those of the saved weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pbayes.errors import InputError, check_choice, listed, warn
from pbayes.tables.classes import class_values, named_classes
from pbayes.tables.values import factorize, spell
from pbayes.tools.vote.result import Vote, VoteSettings
from pbayes.tools.vote.table import OpinionTable
from pbayes.tools.vote.weights import SavedWeights
from pbayes.voting.ballots import read_ballots
from pbayes.voting.ordering import choose_ordering
from pbayes.voting.rules import find_rule
from pbayes.voting.settings import FEEDBACK


def hold_vote(
    table: OpinionTable,
    settings: VoteSettings,
    classes: Sequence[str] = (),
    saved: SavedWeights | None = None,
) -> Vote:
    """Match a table to the saved weights by name, and set up its vote.

    Parameters
    ----------
    table, settings, saved
        See `Vote`. More clusters than rows become one for each row.
    classes
        All the classes, from lowest to highest. By default, those that voters have named.
    """
    feedback = _choose_feedback(table, settings.feedback, saved)
    voters = table.voters if saved is None else _match_voters(table, settings, saved)
    seen = np.array(list(table.named_classes.union(saved.classes if saved else ())), object)
    names = [spell(name) or "" for name in classes] or list(named_classes(seen, factorize(seen)))
    if saved and not classes and len(seen) == len(saved.classes):
        names = saved.classes  # in the order that an earlier batch gave them
    if unlisted := sorted(set(seen).difference(names)):
        raise InputError(f"Voters have also named {listed(unlisted)}. Add each with --class.")

    class_values(np.array(names, object), must_be_numbers=settings.ordinal and not classes)
    ballots = read_ballots(table.among(voters), table.labels, names, settings.ordinal)
    if ballots.labels is not None and np.isnan(ballots.labels).all():
        ballots = replace(ballots, labels=None)
        warn(f"The column {table.label!r} is empty, so it can neither score the vote nor teach it.")
    n_clusters = min(settings.n_clusters, len(ballots.opinions))
    ordering = choose_ordering(settings.ordering, find_rule(settings.rule), feedback == "labels")
    settings = replace(settings, n_clusters=n_clusters, ordering=ordering, feedback=feedback)
    return Vote(table, settings, voters, names, ballots, saved)


def _choose_feedback(table: OpinionTable, given: str | None, saved: SavedWeights | None) -> str:
    """What conflicts are counted against: by default the labels, or else the vote's decisions."""
    if given is None and table.label is None and saved:
        warn(
            "There are no labels, so the saved weights now learn from the vote's own decisions. "
            "Confirm that with --feedback decisions, or keep the file as it is with --no-save."
        )
    feedback = given or ("decisions" if table.label is None else "labels")
    check_choice("feedback", feedback, FEEDBACK)
    if feedback == "labels" and table.label is None:
        raise InputError(
            "--feedback labels needs a column of labels. Name it with --label, or give --labels."
        )
    return feedback


def _match_voters(table: OpinionTable, settings: VoteSettings, saved: SavedWeights) -> list[str]:
    """The voters of the saved weights, followed by those that are new in the table."""
    if settings.rule != saved.rule:
        raise InputError(
            f"The saved weights follow the rule {saved.rule!r}, not {settings.rule!r}. "
            "Leave out --rule, or name a new weights file."
        )
    present, known = set(table.voters), set(saved.voters)
    absent = [name for name in saved.voters if name not in present]
    new = [name for name in table.voters if name not in known]
    if absent == saved.voters:
        raise InputError(
            f"The saved weights are for {listed(absent)}, but the table's voters are "
            f"{listed(new)}. Rename the columns, or name a new weights file."
        )
    for names, what in (
        (absent, "Not in this table, and so abstaining"),
        (new, "Not in the saved weights, and so starting afresh"),
    ):
        if names:
            warn(f"{what}: {listed(names)}.")
    return [*saved.voters, *new]
