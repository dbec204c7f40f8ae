"""A vote over a table of opinions, set beside the baselines that it has to beat."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes import voting
from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.tables.values import factorize, spell
from pbayes.tools.vote.table import Column, OpinionTable
from pbayes.tools.vote.weights import SavedWeights
from pbayes.voting.ballots import Ballots, class_order, read_ballots
from pbayes.voting.settings import FEEDBACK, check_choice


@dataclass(frozen=True)
class VoteSettings:
    """The arguments of `pbayes.voting.run`, and what conflicts are counted against."""

    n_clusters: int
    ordering: str
    ordinal: bool
    rule: str
    cut: str
    ties: str
    feedback: str | None
    seed: int


@dataclass(frozen=True)
class Accuracy:
    """Shares of the labelled rows that are answered rightly; an abstention is not right.

    The best voter and the majority class are chosen with hindsight, on these same rows.
    """

    labelled: int
    clustered_vote: float
    equal_vote: float
    best_voter: float
    best_voter_name: str
    majority_class: float
    majority_class_name: str


@dataclass(frozen=True)
class Vote:
    """One batch's vote. Its results are computed when first asked for.

    Attributes
    ----------
    voters, classes
        Those of the table, and any more that the saved weights know.
    saved
        What earlier batches left.
    """

    table: OpinionTable
    settings: VoteSettings
    voters: list[str]
    classes: list[str]
    ballots: Ballots
    saved: SavedWeights | None

    @cached_property
    def run(self) -> voting.Run:
        """The pass over the batch, with classes as the numbers in `ballots`."""
        settings, ballots = self.settings, self.ballots
        labels = (
            np.full(len(ballots.opinions), np.nan) if ballots.labels is None else ballots.labels
        )
        return voting.run(
            ballots.opinions,
            settings.n_clusters,
            labels if settings.feedback == "labels" else None,
            settings.ordering,
            settings.ordinal,
            settings.rule,
            classes=ballots.classes,
            cut=settings.cut,
            ties=settings.ties,
            state=self.saved and self.saved.state_for(self.voters, self.classes),
            random_state=settings.seed,
        )

    @property
    def decisions(self) -> Column:
        """The class decided for each row, or None where nobody answered."""
        return self.ballots.decode(self.run.decisions)

    @property
    def answered(self) -> NDArray[np.integer]:
        """How many rows each voter answered."""
        return (~np.isnan(self.ballots.opinions)).sum(axis=0)

    @cached_property
    def voter_accuracy(self) -> NDArray[np.float64] | None:
        """Each voter's accuracy on the labelled rows that it answered; NaN if there are none."""
        opinions, labels = self.ballots.opinions, self.ballots.labels
        if labels is None:
            return None
        tried = (~np.isnan(opinions[~np.isnan(labels)])).sum(axis=0)
        return (opinions == labels[:, None]).sum(axis=0) / np.where(tried > 0, tried, np.nan)

    @cached_property
    def clustered_accuracy(self) -> float | None:
        """The share of the labelled rows that the vote decided rightly."""
        labels = self.ballots.labels
        if labels is None:
            return None
        return float(np.mean((self.run.decisions == labels)[~np.isnan(labels)]))

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """The vote's accuracy and the baselines', where there are labels."""
        equal = replace(self.with_settings(n_clusters=1, rule="bounded"), saved=None)
        if self.clustered_accuracy is None or equal.clustered_accuracy is None:
            return None
        truth = factorize(self.table.labels)
        counts = np.bincount(truth.codes[truth.codes >= 0])
        hits = (self.ballots.opinions == self.ballots.labels[:, None]).sum(axis=0)
        return Accuracy(
            labelled=int(counts.sum()),
            clustered_vote=self.clustered_accuracy,
            equal_vote=equal.clustered_accuracy,
            best_voter=hits.max() / counts.sum(),
            best_voter_name=self.voters[hits.argmax()],
            majority_class=counts.max() / counts.sum(),
            majority_class_name=truth.levels[counts.argmax()],
        )

    def with_settings(self, **changes: Any) -> "Vote":
        """The same batch, from the same start, under other settings."""
        return replace(self, settings=replace(self.settings, **changes))

    def carried_on(self) -> SavedWeights:
        """What the next batch should start from."""
        examples, batches = (self.saved.examples, self.saved.batches) if self.saved else (0, 0)
        counts = examples + len(self.ballots.opinions), batches + 1
        return SavedWeights(self.settings.rule, self.voters, self.classes, self.run.state, *counts)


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
    voters = list(table.opinions) if saved is None else _match_voters(table, settings, saved)
    seen = list(table.named_classes.union(saved.classes if saved else ()))
    names = [spell(name) or "" for name in classes] or [seen[i] for i in class_order(seen)]
    if saved and not classes and len(seen) == len(saved.classes):
        names = saved.classes  # in the order that an earlier batch gave them
    if unlisted := sorted(set(seen).difference(names)):
        raise InputError(f"Voters have also named {listed(unlisted)}. Add each with --class.")

    n_rows = len(next(iter(table.opinions.values())))
    silent = np.full(n_rows, None)
    opinions = np.column_stack([table.opinions.get(name, silent) for name in voters])
    if settings.ordinal and not classes and not np.isfinite(factorize(names).numbers).all():
        raise InputError(
            f"The classes {listed(names)} are not all numbers, so their order is unknown. "
            "List them from lowest to highest, as in --class low --class high."
        )
    ballots = read_ballots(opinions, table.labels, names, settings.ordinal)
    if ballots.labels is not None and np.isnan(ballots.labels).all():
        ballots = replace(ballots, labels=None)
        warnings.warn(
            f"The column {table.label!r} is empty, so it can neither score the vote nor teach it.",
            PbayesWarning,
            stacklevel=2,
        )
    settings = replace(settings, n_clusters=min(settings.n_clusters, n_rows), feedback=feedback)
    return Vote(table, settings, voters, names, ballots, saved)


def _choose_feedback(table: OpinionTable, given: str | None, saved: SavedWeights | None) -> str:
    """By default the labels, or the vote's own decisions if there is no column of labels."""
    if given is None and table.label is None and saved:
        warnings.warn(
            "There are no labels, so the saved weights now learn from the vote's own decisions. "
            "Confirm that with --feedback decisions, or keep the file as it is with --no-save.",
            PbayesWarning,
            stacklevel=3,
        )
    feedback = given or ("decisions" if table.label is None else "labels")
    check_choice("feedback", feedback, FEEDBACK)
    if feedback == "labels" and table.label is None:
        raise InputError("--feedback labels needs a column of labels. Name it with --label.")
    return feedback


def _match_voters(table: OpinionTable, settings: VoteSettings, saved: SavedWeights) -> list[str]:
    if settings.rule != saved.rule:
        raise InputError(
            f"The saved weights follow the rule {saved.rule!r}, not {settings.rule!r}. "
            "Leave out --rule, or name a new weights file."
        )
    absent = [name for name in saved.voters if name not in table.opinions]
    new = [name for name in table.opinions if name not in saved.voters]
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
            warnings.warn(f"{what}: {listed(names)}.", PbayesWarning, stacklevel=3)
    return [*saved.voters, *new]
