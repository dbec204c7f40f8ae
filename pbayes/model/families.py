"""Families of conditions: the candidates from which a classifier is built."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import Protocol

from pbayes.model.conditions import And, Condition, from_codes
from pbayes.tables.encoding import Column, n_codes


class Family(Protocol):
    """Makes the conditions for a table, in the order in which they get their patches."""

    def __call__(self, columns: Sequence[Column], /) -> Iterable[Condition]:
        """Conditions on these columns, which come in the classifier's ``order``.

        Those that cover no training row are skipped. Neighbours that share no row are solved at
        once, which is quicker and gives the same result.
        """


def single_values(columns: Sequence[Column], /) -> Iterator[Condition]:
    """The family of PL1: each level or interval of each column, and its being missing.

    >>> [str(condition) for condition in single_values([Column("age", "numeric", cuts=(30,))])]
    ['age < 30', 'age >= 30', 'age is missing']
    """
    for column in columns:
        for code in range(n_codes(column)):
            yield from_codes(column, [code])


def value_pairs(columns: Sequence[Column], /) -> Iterator[Condition]:
    """The family that PL2 adds: two of `single_values`, on different columns."""
    for first, second in combinations(columns, 2):
        for pair in product(single_values([first]), single_values([second])):
            yield And(*pair)
