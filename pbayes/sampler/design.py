"""What a table offers the model: terms for its rules, and an effect or two for each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes.sampler.constraints import ListConstraints
from pbayes.tables.constraints import Constraints
from pbayes.tables.encoding import Column, is_ordered, n_codes

#: A nominal column with up to this many levels also offers "any level but this one".
FEW_LEVELS = 12
#: The prior weight of such a term, where that of any other is 1.
NEGATION_WEIGHT = 0.5
#: A level has a term if it holds this share of the weight. A rarer one has only its effect.
RAREST_TERM = 1 / 2000
#: A pair's gate holds at least this share of the weight, and leaves out as much.
NARROWEST_GATE = 0.03
#: A pair's column has more than `FEW_LEVELS` levels, with this weight on each in the mean.
WEIGHT_PER_PAIR_LEVEL = 100


class Terms(NamedTuple):
    """Conditions on one column: its code is from ``low`` to below ``high``, and not ``without``.

    Term 0 stands for an empty place, and holds on every row.

    Attributes
    ----------
    share
        The prior probability of the term, given its column.
    gate_share
        Its prior probability as the gate of a pair.
    covered
        The share of the rows' weight that meets it.
    """

    column: Integers
    low: Integers
    high: Integers
    without: Integers
    share: Floats
    gate_share: Floats
    covered: Floats


class Effects(NamedTuple):
    """Tables with a θ, in a cell, for each code of a column.

    Attributes
    ----------
    n_cells
        The codes of the column, less that of a gap if it has none.
    n_linked
        How many of the first cells form a random walk. Zero for levels, which are independent.
    can_pair
        Whether a pair may split by these levels.
    """

    column: Integers
    n_cells: Integers
    n_linked: Integers
    can_pair: NDArray[np.bool_]

    @property
    def first_cell(self) -> Integers:
        """Where each effect starts, when the cells of all stand in one row."""
        return self.n_cells.cumsum() - self.n_cells


@dataclass(frozen=True, eq=False)
class ListDesign:
    """The rows of a table as codes, columns by rows, with the terms and effects that they offer.

    In the columns at the positions in ``pooled``, the levels that were too rare to be kept share a
    last code. It has a cell in the column's effect, and meets no term.
    ``walk_shares`` has the share of the weight in each cell of a random walk, and zero for levels.
    """

    codes: Integers
    terms: Terms
    effects: Effects
    walk_shares: Floats
    constraints: ListConstraints
    pooled: frozenset[int] = frozenset()

    @property
    def has_terms(self) -> NDArray[np.bool_]:
        """Which columns offer a term, and so have a share."""
        return np.bincount(self.terms.column, self.terms.share, len(self.codes)) > 0

    @property
    def walk_directions(self) -> Integers:
        """Lists by effects: 1 or -1 for a walk that must rise or fall, and else 0."""
        signs, by_column = self.constraints.signs, self.constraints.directions
        of_effects = 0 if by_column is None else by_column[self.effects.column]
        return np.outer(signs, of_effects * (self.effects.n_linked > 0))

    def with_pooled_levels(self, codes: Integers) -> Integers:
        """Return the codes of other rows, with the levels that were not kept pooled as here."""
        codes = codes.astype(self.codes.dtype)
        for column in self.pooled:
            codes[column, codes[column] < 0] = self.codes[column].max()
        return codes

    def meets(self, which: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        """Return whether each row meets each of these terms: terms by rows."""
        column, low, high, without = (part[which] for part in self.terms[:4])
        codes = self.codes[column]
        return (low[:, None] <= codes) & (codes < high[:, None]) & (codes != without[:, None])


def make_design(
    columns: Sequence[Column],
    codes: Integers,
    weight: Floats,
    are_values: Sequence[bool],
    constraints: Constraints,
    signs: Integers,
) -> ListDesign:
    """Return the terms and effects that a table offers.

    Parameters
    ----------
    columns, codes, weight
        The columns, the code of each row in each of them, and how often each row counts.
    are_values
        For each column, whether each of its bins is one recurring number. Such a number, as a
        price or a tax bracket, may act unlike its neighbours, so it gets a θ beside the walk.
    constraints, signs
        What the model must obey, and how each list moves a monotone prediction.
    """
    terms = [(0, 0, np.iinfo(np.int32).max, -1, 0.0, 0.0, 1.0)]
    effects, walk_shares = [], []
    pooled = frozenset(np.flatnonzero((codes < 0).any(axis=1)).tolist())
    if pooled:
        codes = codes.astype(np.min_scalar_type(-1 - max(map(n_codes, columns))))
    for position, column in enumerate(columns):
        mass = np.bincount(codes[position].astype(np.intp) + 1, weight, n_codes(column) + 1)
        total, mass = mass.sum(), mass[1:]
        n_values = len(mass) - 1
        n_cells = n_values + bool(mass[-1])
        if position in pooled:
            codes[position, codes[position] < 0] = n_cells
            n_cells += 1
        if n_cells < 2:
            continue

        is_monotone = column.name in constraints.monotone
        if own := list(_terms_of(column, mass / total, is_monotone)):
            low, high, without, prior = np.array(own).T
            below = np.append(0, np.cumsum(mass)) / total
            covered = below[high.astype(int)] - below[low.astype(int)]
            covered -= np.where(without < 0, 0, mass[without.astype(int)] / total)
            as_gate = prior * (np.abs(covered - 0.5) <= 0.5 - NARROWEST_GATE)
            if is_monotone:  # a pair's θ have either sign, so only a gap can be its gate
                as_gate *= low == n_values
            shares = prior / prior.sum(), as_gate / (as_gate.sum() or 1)
            terms += zip([position] * len(own), low, high, without, *shares, covered, strict=True)

        is_walk = (column.kind == "numeric" or is_monotone) and n_values > 1
        if is_walk:
            effects.append((position, n_cells, n_values, False))
            walk_shares += list(mass[:n_cells] / total)
        if not is_walk or (are_values[position] and not is_monotone):
            can_pair = not is_walk and FEW_LEVELS < n_cells <= total / WEIGHT_PER_PAIR_LEVEL
            effects.append((position, n_cells, 0, can_pair))
            walk_shares += [0.0] * n_cells

    table = np.array(terms).T
    gate_share = table[5] / (table[5].sum() or 1)
    offered = Terms._make([*table[:4].astype(int), table[4], gate_share, table[6]])
    on_lists = _list_constraints(constraints, signs, columns, offered)
    column, n_cells, n_linked, can_pair = np.array(effects, int).reshape(-1, 4).T
    can_pair = can_pair.astype(bool)
    can_pair[can_pair] = on_lists.gate_shares(gate_share, column[can_pair]).any(axis=1)
    return ListDesign(
        codes,
        offered,
        Effects(column, n_cells, n_linked, can_pair),
        np.array(walk_shares),
        on_lists,
        pooled,
    )


def _list_constraints(
    constraints: Constraints, signs: Integers, columns: Sequence[Column], terms: Terms
) -> ListConstraints:
    """Return the constraints by the positions of the columns and the terms."""
    found, names = ListConstraints(signs, terms.column), [column.name for column in columns]
    if constraints.interactions:
        groups = constraints.membership(names)
        found = replace(found, groups=groups, most_columns=constraints.most_columns)
    if not constraints.monotone:
        return found
    directions = np.array([constraints.monotone.get(name, 0) for name in names])
    n_cuts = np.array([n_codes(column) - 2 for column in columns])[terms.column]
    is_threshold = (terms.share > 0) & (terms.low <= n_cuts) & (directions[terms.column] != 0)
    side = np.where(terms.low > 0, 1, -1) * is_threshold
    # A column offers the lower sides of all its cuts, and then their upper sides.
    opposite = np.arange(len(side)) - side * n_cuts
    facing = side * directions[terms.column]
    return replace(found, directions=directions, facing=facing, opposite=opposite)


def _terms_of(
    column: Column, share: Floats, is_monotone: bool
) -> Iterator[tuple[int, int, int, float]]:
    """Yield each term's low, high, without and prior weight, given the share of each code."""
    n_values = len(share) - 1
    if (
        column.kind == "numeric"
        or column.ordered
        or (n_values <= FEW_LEVELS and is_ordered(column))
    ):
        yield from ((0, cut, -1, 1) for cut in range(1, n_values))
        yield from ((cut, n_values, -1, 1) for cut in range(1, n_values))
        if column.kind == "nominal" and not is_monotone:
            # A few distinct numbers may be codes, whose order means nothing.
            yield from ((code, code + 1, -1, 1) for code in range(1, n_values - 1))
    elif n_values > 1:
        common = np.flatnonzero(share[:-1] >= RAREST_TERM).tolist()
        yield from ((code, code + 1, -1, 1) for code in common)
        if 2 < n_values <= FEW_LEVELS:
            yield from ((0, n_values, code, NEGATION_WEIGHT) for code in range(n_values))
    if share[-1]:
        # Among a numeric column's many thresholds, a gap should not be lost.
        yield n_values, n_values + 1, -1, max(1, n_values / 4) if column.kind == "numeric" else 1
