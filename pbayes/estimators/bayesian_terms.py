"""The terms that a table offers the sampler, and the conditions that their conjunctions mean."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.estimators.training import TrainingSet
from pbayes.model.conditions import Condition, conjunction, from_codes
from pbayes.sampler import Vocabulary
from pbayes.tables.encoding import Column, is_ordered, n_codes

#: Of a nominal column, only this many values, the most frequent, get a term.
MAX_VALUES = 255
#: "Any value but this one" is written as a list of the others, so it needs them to be few.
MAX_VALUES_TO_NEGATE = 12
#: The prior weight of "any value but this one", where that of any other term is 1.
NEGATION_WEIGHT = 0.5
#: The most values and thresholds in all columns, and the most of those times distinct rows.
MAX_SETS, MAX_CELLS = 500_000, 1_000_000_000

Codes = frozenset[int]
_NONE: Codes = frozenset()


class _Term(NamedTuple):
    """The codes in ``outer`` that are not in ``inner``."""

    outer: Codes
    inner: Codes = _NONE
    weight: float = 1.0


class Terms:
    """Every term of a table: a value, all values but one, one side of a threshold, or a gap.

    Attributes
    ----------
    vocabulary
        The terms as the sampler takes them.
    """

    def __init__(self, data: TrainingSet) -> None:
        self._columns = data.used
        # The sets of all rows and of none belong to no column.
        sets: dict[tuple[int, Codes], int] = {}
        rows = [(0, 1, 0, 0.0)]
        self._meanings: list[tuple[int, Codes]] = [(-1, _NONE)]
        for position, column in enumerate(self._columns):
            mass = np.bincount(data.codes[position], data.weight, n_codes(column))
            everything = frozenset(range(len(mass) if mass[-1] else len(mass) - 1))
            shared = {everything: 0, _NONE: 1}
            terms = list(_terms_of(column, mass))
            total = math.fsum(term.weight for term in terms)
            for term in terms:
                outer, inner = (
                    shared[c] if c in shared else sets.setdefault((position, c), len(sets) + 2)
                    for c in (term.outer, term.inner)
                )
                rows.append((outer, inner, position, term.weight / total))
                self._meanings.append((position, term.outer - term.inner))
        # A term that is never met switches its patch off. As a column of its own it has a learned
        # share, so the data decide how many patches are in use.
        rows.append((1, 1, len(self._columns), 1.0))
        self._meanings.append((len(self._columns), _NONE))

        _warn_of_rare_values(self._columns)
        self.vocabulary = Vocabulary(
            _members(data, list(sets)), *map(np.array, zip(*rows, strict=True))
        )
        self._conditions: dict[tuple[int, Codes], Condition] = {}

    def condition(self, terms: Iterable[int]) -> Condition | None:
        """The conjunction of these terms, with one part for each column. None if it can't hold."""
        allowed: dict[int, Codes] = {}
        for term in sorted(filter(None, terms)):
            position, codes = self._meanings[term]
            allowed[position] = allowed[position] & codes if position in allowed else codes
        if not all(allowed.values()):
            return None
        for position, codes in allowed.items():
            if (position, codes) not in self._conditions:
                self._conditions[position, codes] = from_codes(self._columns[position], codes)
        return conjunction(self._conditions[part] for part in allowed.items())


def _terms_of(column: Column, mass: NDArray[np.number]) -> Iterator[_Term]:
    """The terms that split the rows, given the weight of those with each code."""
    n_values = len(mass) - 1
    present = frozenset(range(n_values))
    if _has_thresholds(column):
        below = [frozenset(range(cut)) for cut in range(1, n_values)]
        for codes in below:
            yield from (_Term(codes), _Term(present, codes))
        if column.kind == "nominal":
            # A few distinct numbers may be codes, whose order means nothing.
            yield from map(_Term, below[1:], below)
    elif n_values == 2:
        yield from (_Term(frozenset([0])), _Term(present, frozenset([0])))
    elif n_values > 2:
        for code in sorted(np.argsort(-mass[:-1], kind="stable")[:MAX_VALUES].tolist()):
            yield _Term(frozenset([code]))
            if n_values <= MAX_VALUES_TO_NEGATE:
                yield _Term(present, frozenset([code]), NEGATION_WEIGHT)
    if mass[-1] and mass[:-1].any():
        # Among a numeric column's many thresholds, a gap should not be lost.
        weight = max(1.0, n_values / 4) if column.kind == "numeric" else 1.0
        yield _Term(present | {n_values}, present, weight)


def _has_thresholds(column: Column) -> bool:
    return len(column.levels) <= MAX_VALUES and is_ordered(column)


def _members(data: TrainingSet, sets: list[tuple[int, Codes]]) -> NDArray[np.bool_]:
    """Which rows are in each set: all of them, none, and then those with the given codes."""
    n_sets, n_rows = len(sets) + 2, len(data.labels)
    if n_sets > MAX_SETS or n_sets * n_rows > MAX_CELLS:
        counts = np.bincount([position for position, _ in sets])
        widest = [data.used[position].name for position in np.argsort(-counts, kind="stable")]
        raise InputError(
            f"The table has {len(sets):,} values and thresholds on {n_rows:,} distinct rows. The "
            f"limit is {MAX_SETS:,} of them, and {MAX_CELLS:,} for their product with the rows. "
            f"The columns with the most are {listed(widest[:3])}. Use fewer rows, columns or bins "
            "(n_bins), or a PatchClassifier."
        )
    members = np.zeros((n_sets, n_rows), bool)
    members[0] = True
    sizes = [n_codes(column) for column in data.used]
    for member, (position, codes) in zip(members[2:], sets, strict=True):
        is_inside = np.zeros(sizes[position], bool)
        is_inside[list(codes)] = True
        member[:] = is_inside[data.codes[position]]
    return members


def _warn_of_rare_values(columns: list[Column]) -> None:
    if crowded := [column.name for column in columns if len(column.levels) > MAX_VALUES]:
        warnings.warn(
            f"Only the {MAX_VALUES} most frequent values of {listed(crowded)} are used in rules. "
            "To use the others, group them.",
            PbayesWarning,
            stacklevel=4,
        )
