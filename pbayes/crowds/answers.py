"""Sparse answers as three columns of codes, with the ids and classes that the codes stand for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import NDArray

from pbayes._arrays import Integers
from pbayes._jax import pytree, static
from pbayes.crowds.ids import as_column, number_ids
from pbayes.errors import InputError, listed
from pbayes.tables import limits
from pbayes.tables.classes import class_positions, named_classes, warn_of_doubtful_classes
from pbayes.tables.values import factorize


@dataclass(frozen=True, eq=False, repr=False)
class Names:
    """What the codes stand for. Equal only to itself, so that JAX need not compare the arrays."""

    items: NDArray[Any]
    voters: NDArray[Any]
    classes: NDArray[Any]


@pytree
class Answers:
    """Who answered what on which item. Made by `answers`.

    Attributes
    ----------
    item, voter, answer
        For each answer, in the order given, a position in `items`, `voters` and `classes`.
        These are the leaves of the pytree.
    """

    item: Int[NDArray, " answers"]
    voter: Int[NDArray, " answers"]
    answer: Int[NDArray, " answers"]
    _names: Names = static()

    @property
    def items(self) -> NDArray[Any]:
        """The items' ids: sorted if they are numbers, and else in order of first appearance."""
        return self._names.items

    @property
    def voters(self) -> NDArray[Any]:
        """The voters' ids, ordered like the items'."""
        return self._names.voters

    @property
    def classes(self) -> NDArray[Any]:
        """The classes: sorted, unless they were listed."""
        return self._names.classes

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of items, voters and classes."""
        return len(self.items), len(self.voters), len(self.classes)

    def __len__(self) -> int:
        return len(self.item)

    def __repr__(self) -> str:
        n_items, n_voters, n_classes = self.shape
        return (
            f"Answers(answers={len(self)}, items={n_items}, voters={n_voters}, classes={n_classes})"
        )


def answers(item: Any, voter: Any, answer: Any, *, classes: Any = None) -> Answers:
    """Gather a crowd's answers, in time and memory that grow with their number.

    Parameters
    ----------
    item, voter, answer
        Three columns of equal length, as lists, arrays or Series, with a row for each answer.
        Ids and classes may be of any type. A voter may answer an item twice: `infer` takes that as
        one answer, and `run` as two votes.
        A missing answer is an abstention: it is left out, but its item and voter stay known.
    classes
        All the classes, in order. By default, those that some voter names.

    Raises
    ------
    InputError
        If the columns differ in length, an id is missing, or nobody names a class.

    Examples
    --------
    >>> crowd = answers(["q1", "q1", "q2"], ["ann", "bob", "ann"], ["no", "yes", "yes"])
    >>> crowd
    Answers(answers=3, items=2, voters=2, classes=2)
    >>> crowd.classes[crowd.answer].tolist()
    ['no', 'yes', 'yes']
    """
    item = as_column(item, "item")
    voter = as_column(voter, "voter")
    answer = as_column(answer, "answer")
    if not len(item) == len(voter) == len(answer):
        raise InputError(
            f"The columns differ in length: item has {len(item):,} values, voter {len(voter):,} "
            f"and answer {len(answer):,}. Give all three for each answer."
        )
    item_codes, items = number_ids(item, "item")
    voter_codes, voters = number_ids(voter, "voter")
    answer_codes, classes = _number_classes(answer, classes)
    is_given = answer_codes >= 0
    return Answers(
        item_codes[is_given],
        voter_codes[is_given],
        answer_codes[is_given].astype(np.int32),
        Names(items, voters, classes),
    )


def without_repeats(given: Answers) -> Answers:
    """Return one answer for each voter and item: that given most often, or the last of equals.

    >>> without_repeats(answers([1, 1, 1, 2, 2], ["ann"] * 5, [0, 0, 1, 0, 1])).answer.tolist()
    [0, 1]
    """
    _, n_voters, n_classes = given.shape
    pair = given.item.astype(np.int64) * n_voters + given.voter
    if np.diff(np.sort(pair)).all():
        return given
    _, kind, counts = np.unique(
        pair * n_classes + given.answer, return_inverse=True, return_counts=True
    )
    order = np.lexsort((counts[kind], pair))
    kept = np.sort(order[np.diff(pair[order], append=-1) != 0])
    return replace(given, item=given.item[kept], voter=given.voter[kept], answer=given.answer[kept])


def times_named(given: Answers) -> Integers:
    """Return how often each voter named each class."""
    _, n_voters, n_classes = given.shape
    cells = given.voter.astype(np.intp) * n_classes + given.answer
    return np.bincount(cells, minlength=n_voters * n_classes).reshape(n_voters, n_classes)


def _number_classes(answer: NDArray[Any], classes: Any) -> tuple[Integers, NDArray[Any]]:
    """Each answer's position among the classes, or -1 for an abstention, and those classes."""
    values = factorize(answer)
    if not values.levels:
        raise InputError("There are no answers. At least one voter must name a class.")
    if len(values.levels) > limits.MAX_CLASSES:
        raise InputError(
            f"The answers have {len(values.levels):,} different values, such as "
            f"{listed(values.levels[:3])}, but must be classes, at most {limits.MAX_CLASSES:,} of "
            "them. Check that the columns are item, voter and answer, in that order."
        )
    if classes is None:
        warn_of_doubtful_classes(values.levels)
        classes = named_classes(answer, values)
    classes = as_column(classes, "classes")
    return class_positions(answer, classes, "answers"), classes
