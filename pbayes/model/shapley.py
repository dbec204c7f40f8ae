"""Exact Shapley values of a sum of conjunctions.

A conjunction's terms on one column form a *part*. With the columns in T taken from a row x and the
others from a background row, its mean is

    v(T) = [x meets the parts in T] · (the share of background rows that meet all the others)

So the frequencies of its 2ᵏ subsets of parts are all that has to be kept of the background.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError
from pbayes.model.conditions import Condition, Term, conjunction, terms
from pbayes.model.matching import Masks
from pbayes.tables.encoding import Column
from pbayes.tables.frames import Frame

MOST_PARTS = 10
_BYTES_AT_ONCE = 1 << 21


class Block(NamedTuple):
    """The conditions that have k parts.

    Attributes
    ----------
    conditions
        Their positions in the model.
    parts
        For each, the positions of its parts, in the order in which their columns first occur.
    first
        Where each one's frequencies start. Subset s has the parts whose bits are set in s.
    """

    conditions: Integers
    parts: Integers
    first: Integers

    def frequencies(self, all_frequencies: Floats) -> Floats:
        """The block's own, as conditions by subsets."""
        return all_frequencies[self.first[:, None] + np.arange(1 << self.parts.shape[1])]


class Conjunctions:
    """A model's conditions, taken apart by column.

    Attributes
    ----------
    parts, column
        The distinct parts, and the position of each one's column.
    blocks
        The conditions, by their number of parts.
    n_frequencies
        The number of all their subsets.
    """

    def __init__(self, conditions: Sequence[Condition], columns: Sequence[Column]) -> None:
        numbered: dict[tuple[Term, ...], int] = {}
        of_condition = []
        for condition in conditions:
            by_column: dict[str, tuple[Term, ...]] = {}
            for term in terms(condition):
                by_column[term.column] = (*by_column.get(term.column, ()), term)
            of_condition.append([numbered.setdefault(p, len(numbered)) for p in by_column.values()])
        position = {column.name: i for i, column in enumerate(columns)}
        self.parts = list(map(conjunction, numbered))
        self.column = np.array([position[part[0].column] for part in numbered], np.intp)

        n_parts = np.array(list(map(len, of_condition)), np.intp)
        if n_parts.max(initial=0) > MOST_PARTS:
            raise InputError(f"Explanations by column allow {MOST_PARTS} columns in a condition.")
        self.n_frequencies = int(np.sum(1 << n_parts))
        first = np.cumsum(1 << n_parts) - (1 << n_parts)
        self.blocks = []
        for size in np.unique(n_parts):
            own = np.flatnonzero(n_parts == size)
            parts = np.array([of_condition[i] for i in own], np.intp).reshape(len(own), size)
            self.blocks.append(Block(own, parts, first[own]))

    def frequencies(self, frame: Frame, weight: Floats) -> Floats:
        """The share of these rows' weight that meets each subset of each condition's parts."""
        masks = [mask for _, mask in Masks([*self.parts, conjunction([])]).chunks(frame)]
        met = np.packbits(np.hstack(masks), axis=1)
        # Eight rows make a byte, and a table has the weight of each of its 256 values.
        by_byte = np.pad(weight / weight.sum(), (0, -len(weight) % 8)).reshape(-1, 8)
        table = (by_byte @ np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0)).ravel()
        offsets, step = 256 * np.arange(len(by_byte)), max(_BYTES_AT_ONCE // len(by_byte), 1)

        found = np.ones(self.n_frequencies)
        for block in self.blocks:
            size = block.parts.shape[1]
            for subset in range(1, 1 << size):
                chosen = block.parts[:, [j for j in range(size) if subset >> j & 1]]
                distinct, inverse = np.unique(chosen, axis=0, return_inverse=True)
                shares = [
                    table.take(np.bitwise_and.reduce(met[some], axis=1) + offsets).sum(axis=1)
                    for some in np.split(distinct, range(step, len(distinct), step))
                ]
                found[block.first + subset] = np.concatenate(shares)[inverse.ravel()]
        return found.clip(0, 1).round(12)

    def shares(self, frequencies: Floats) -> Floats:
        """The share of the background that meets each condition."""
        shares = np.zeros(sum(len(block.conditions) for block in self.blocks))
        for block in self.blocks:
            shares[block.conditions] = block.frequencies(frequencies)[:, -1]
        return shares

    def split(
        self, frame: Frame, frequencies: Floats, theta: Floats, order: int = 1
    ) -> Iterator[tuple[slice, tuple[int, ...], Floats]]:
        """Some rows, a column, and a part of its Shapley values there, as rows by scores.

        With ``order`` 2 it gives pairs of columns, and their Shapley interaction values.
        """
        plans = [
            (block, list(self.by_columns(block, frequencies, order)))
            for block in self.blocks
            if block.parts.shape[1] >= order
        ]
        widest = max((len(block.conditions) for block in self.blocks), default=0)
        for rows, met in Masks(self.parts).chunks(frame, width=widest // 4):
            for block, groups in plans:
                bits = (met[parts] * np.uint16(1 << j) for j, parts in enumerate(block.parts.T))
                pattern = sum(bits, np.uint16(0))
                for columns, which, table in groups:
                    values = np.take_along_axis(table, pattern[which], axis=1)  # type: ignore[index]
                    yield rows, columns, values.T @ theta[block.conditions[which]]

    def by_columns(
        self, block: Block, frequencies: Floats, order: int = 1
    ) -> Iterator[tuple[tuple[int, ...], Integers, Floats]]:
        """Columns, the conditions that have them, and their values by the parts that are met."""
        places = list(combinations(range(block.parts.shape[1]), order))
        own = block.frequencies(frequencies)
        tables = np.vstack([own @ _coefficients(block.parts.shape[1], each) for each in places])
        columns = np.sort(np.vstack([self.column[block.parts[:, each]] for each in places]))
        by_columns = np.lexsort(columns.T)
        ends = np.flatnonzero(np.diff(columns[by_columns], axis=0).any(axis=1)) + 1
        for entries in np.split(by_columns, ends):
            yield tuple(columns[entries[0]].tolist()), entries % len(own), tables[entries]


@cache
def _coefficients(n_parts: int, players: tuple[int, ...]) -> Floats:
    """Takes a conjunction's frequencies to the value of these parts, for each pattern of met ones.

    The value is the mean, over all orders of the parts, of what they add to those before them.
    """
    everyone, joining = (1 << n_parts) - 1, sum(1 << player for player in players)
    patterns, n_others = np.arange(everyone + 1), n_parts - len(players)
    matrix = np.zeros((everyone + 1, everyone + 1))
    for known in range(everyone + 1):
        n_before, n_absent = (known & ~joining).bit_count(), (joining & ~known).bit_count()
        chance = 1 / ((n_others + 1) * math.comb(n_others, n_before))
        matrix[everyone ^ known] = (-1) ** n_absent * chance * (patterns & known == known)
    return matrix
