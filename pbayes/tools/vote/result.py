"""A vote over a table of opinions, set beside the baselines that it has to beat."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes import voting
from pbayes._arrays import Floats, Integers
from pbayes.crowds.sparse import SparseOpinions, as_sparse
from pbayes.tables.values import factorize
from pbayes.tools.vote.table import OpinionTable, Spellings
from pbayes.tools.vote.weights import SavedWeights
from pbayes.voting.ballots import Ballots


@dataclass(frozen=True)
class VoteSettings:
    """The arguments of `pbayes.voting.run`, and what conflicts are counted against."""

    n_clusters: int = 20
    ordering: str = "auto"
    ordinal: bool = False
    rule: str = "bounded"
    cut: str = "midpoint"
    ties: str = "first-member"
    feedback: str | None = None
    seed: int = 0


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
        The names in the table, and any more that the saved weights know.
    saved
        The weights that earlier batches left, or None for a first batch.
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
        settings, ballots, labels = self.settings, self.ballots, self.ballots.labels
        if labels is None:  # an empty column of labels teaches nothing
            labels = np.full(len(ballots.opinions), np.nan)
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
    def decisions(self) -> Spellings:
        """The class decided for each row, or None where nobody answered."""
        return self.ballots.decode(self.run.decisions)

    @cached_property
    def _answers(self) -> SparseOpinions:
        return as_sparse(self.ballots.opinions)

    def _by_voter(self, is_counted: Any = slice(None)) -> Integers:
        return np.bincount(self._answers.voter[is_counted], minlength=len(self.voters))

    @property
    def answered(self) -> Integers:
        """How many answers each voter gave."""
        return self._by_voter()

    @property
    def is_unheard(self) -> NDArray[np.bool_]:
        """Whether a voter has not answered, neither here nor, as far as is known, before."""
        return (self.answered == 0) & ~np.isin(self.voters, self.saved.voters if self.saved else [])

    @property
    def _hits(self) -> Integers:
        return self._by_voter(self._answers.said == self.ballots.labels[self._answers.example])

    @cached_property
    def voter_accuracy(self) -> Floats | None:
        """Each voter's accuracy on the labelled rows that it answered; NaN if there are none."""
        if self.ballots.labels is None:
            return None
        tried = self._by_voter(~np.isnan(self.ballots.labels[self._answers.example]))
        return self._hits / np.where(tried > 0, tried, np.nan)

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
        counts = truth.totals(None)
        hits = self._hits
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
        """The weights that the next batch should start from."""
        examples = len(self.ballots.opinions) + (self.saved.examples if self.saved else 0)
        batches = 1 + (self.saved.batches if self.saved else 0)
        rule, state = self.settings.rule, self.run.state
        return SavedWeights(rule, self.voters, self.classes, state, examples, batches)
