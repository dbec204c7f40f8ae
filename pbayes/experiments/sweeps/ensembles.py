"""The opinions that a voting cell votes on: from a file, or from voters drawn for its seed."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import scale as standardised

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed
from pbayes.estimators.training import training_set
from pbayes.experiments.sweeps.sources import Source, labelled_table
from pbayes.experiments.voting_ensembles import draw_ensemble, rows_by_class
from pbayes.tables import limits
from pbayes.tools.vote.crowd import read_crowd
from pbayes.tools.vote.table import read_opinions
from pbayes.voting.ballots import read_ballots

_REMEMBERED_BYTES = 64 << 20


class GivenOpinions(NamedTuple):
    """Ensembles whose opinions and labels are at hand. The seeds take them in turn."""

    #: A dense or a sparse table for each ensemble.
    opinions: Any
    labels: Float[Any, "ensembles examples"]
    classes: Floats

    def shape(self, prototypes: tuple[int, ...]) -> tuple[int, int]:
        """The numbers of examples and of voters."""
        return self.opinions[0].shape

    def ballots(self, seed: int, prototypes: tuple[int, ...], scale: bool) -> tuple[Floats, Floats]:
        """The opinions and the labels."""
        return self.opinions[seed % len(self.labels)], self.labels[seed % len(self.labels)]


def read_given_opinions(source: Source, ordinal: bool) -> GivenOpinions:
    """The one ensemble in a table with a column for each voter, or with a row for each answer."""
    if source.form == "answers":
        known = source.table[["item", "label"]].drop_duplicates()
        table = read_crowd(
            source.table.drop(columns="label"), None, (), None, source.classes, known
        )
    else:
        table = read_opinions(source.table, source.target, source.voters, list(source.types))
    if table.labels is None or all(label is None for label in table.labels):
        raise InputError("A sweep needs labels to score by. Name their column with target.")
    ballots = read_ballots(table.among(table.voters), table.labels, source.classes or None, ordinal)
    return GivenOpinions([ballots.opinions], ballots.labels[None], ballots.classes)


class PrototypeVoters:
    """The paper's nearest-neighbour voters, drawn afresh from a table for each seed."""

    def __init__(self, source: Source, ordinal: bool) -> None:
        frame, labels, types = labelled_table(source)
        data = training_set(frame, labels, n_bins=2, column_types=types)
        names = np.column_stack([data.classes] * 2)  # as two voters who name every class
        with_order = read_ballots(names, None, source.classes or None, ordinal)
        self.classes: Floats = with_order.classes
        self._labels, self._as_number = data.labels, with_order.opinions[:, 0]

        parts = []
        for column, codes in zip(data.used, data.codes, strict=True):
            values = frame[column.name]
            is_quantity = not values.categorical and np.isfinite(values.numbers).all()
            if is_quantity and types.get(column.name) != "nominal" and len(values.distinct):
                numbers = values.row_numbers
                parts.append(np.nan_to_num(numbers, nan=np.nanmedian(numbers))[:, None])
            elif column.kind == "numeric":
                raise InputError(
                    f"{column.name!r} holds an infinite number, which has no distance."
                )
            elif len(codes) * len(column.levels) > limits.MAX_CELLS // len(data.used):
                raise InputError(f"{listed([column.name])} has too many values. Leave it out.")
            else:
                parts.append(codes[:, None] == np.unique(codes))
        self._features = np.hstack(parts, dtype=float)

    def shape(self, prototypes: tuple[int, ...]) -> tuple[int, int]:
        """The numbers of examples and of voters."""
        n_kept = sum(prototypes) * len(rows_by_class(self._labels, sum(prototypes)))
        if n_kept == len(self._labels):
            raise InputError("The voters keep every row, so none is left to vote on. Keep fewer.")
        return len(self._labels) - n_kept, len(prototypes)

    @cached_property
    def ballots(self) -> Any:
        """The opinions and the labels, given a seed, the prototypes, and whether to scale."""
        return lru_cache(max(1, _REMEMBERED_BYTES // (64 * len(self._labels))))(self._draw)

    @cached_property
    def _scaled(self) -> Floats:
        return standardised(self._features)

    def _draw(self, seed: int, prototypes: tuple[int, ...], scale: bool) -> tuple[Floats, Floats]:
        features = self._scaled if scale else self._features
        opinions, labels = draw_ensemble(
            features, self._labels, prototypes, np.random.default_rng(seed)
        )
        return self._as_number[opinions], self._as_number[labels]
