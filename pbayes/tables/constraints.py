"""What a model may do with a table's columns: which it is monotone in, and which may interact."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError, check_choice, check_integer, listed
from pbayes.tables.encoding import Column
from pbayes.tables.names import column_name, find_column

#: The shorthands for ``interaction_cst``, with the most columns that each allows in a condition.
SHORTHANDS = {"no_interactions": 1, "pairwise": 2}


@dataclass(frozen=True)
class Constraints:
    """The constraints that a model obeys on every row. Without any, it is false.

    Attributes
    ----------
    monotone
        By column name, 1 if the prediction never falls as the column rises, and -1 if it never
        rises. The prediction is the probability of the second of two classes, or the mean.
    interactions
        The groups of columns that may share a condition, with all other columns as one more group;
        or "pairwise" for any two columns, "no_interactions" for none, and None for any number.
    """

    monotone: dict[str, Literal[-1, 1]] = field(default_factory=dict)
    interactions: Literal["no_interactions", "pairwise"] | tuple[tuple[str, ...], ...] | None = None

    def __bool__(self) -> bool:
        return bool(self.monotone or self.interactions)

    @property
    def most_columns(self) -> int | None:
        """The most columns in one condition, if their number is limited."""
        return SHORTHANDS[self.interactions] if isinstance(self.interactions, str) else None

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        """The groups that were listed."""
        return self.interactions if isinstance(self.interactions, tuple) else ()

    def in_words(self, classes: Any = None) -> str:
        """Return sentences that state the constraints, each after a space, for a report."""
        what = "the mean" if classes is None else f"the probability of {listed(classes[1:])}"
        ways = [
            f"never {verb} with {listed(names, 12)}"
            for sign, verb in ((1, "falls"), (-1, "rises"))
            if (names := [name for name, own in self.monotone.items() if own == sign])
        ]
        claims = [f"{what} {', and '.join(ways)}"] if ways else []
        if self.groups:
            groups = ", ".join(f"{{{listed(group, 12)}}}" for group in self.groups)
            claims.append(f"columns interact only within {groups}, or among the others")
        elif self.interactions:
            is_pairwise = self.interactions == "pairwise"
            claims.append(
                "columns interact only in pairs" if is_pairwise else "no columns interact"
            )
        return "".join(f" By constraint, {claim}." for claim in claims)

    def membership(self, names: Collection[str]) -> NDArray[np.bool_]:
        """Return which groups each column is in, as columns by groups. The unlisted come last."""
        is_in = [[name in group for group in self.groups] for name in names]
        return np.array([[*row, not any(row)] for row in is_in], bool)

    def allows(self, names: Collection[str]) -> bool:
        """Return whether one condition may have terms on all these distinct columns."""
        is_short = len(names) <= (self.most_columns or len(names))
        return is_short and bool(self.membership(names).all(axis=0).any())


def read_constraints(settings: Mapping[str, Any], columns: Sequence[Column]) -> Constraints:
    """Return the checked constraints of an estimator, in any of scikit-learn's spellings."""
    names = [column.name for column in columns]
    found = Constraints(
        _directions(settings.get("monotonic_cst"), names),
        _interactions(settings.get("interaction_cst"), names),
    )
    constrained = set(found.monotone).union(*found.groups)
    if ignored := [c.name for c in columns if c.kind == "ignore" and c.name in constrained]:
        raise InputError(
            f"A constraint names {listed(ignored)}, which the model leaves out. Drop the "
            "constraint, or keep the column by setting its type (column_types, or --numeric)."
        )
    return found


def _directions(given: Any, names: list[str]) -> dict[str, Any]:
    if given is None:
        return {}
    is_labelled = hasattr(given, "iloc") and given.index.inferred_type == "string"
    if isinstance(given, Mapping) or is_labelled:
        pairs = [
            (find_column(names, column_name(label, names), "monotonic_cst"), sign)
            for label, sign in given.items()
        ]
    elif _is_collection(given) and hasattr(given, "__getitem__") and len(given) == len(names):
        pairs = list(zip(names, given, strict=True))
    else:
        raise InputError(
            "monotonic_cst must be a dict by column name, or a list with an entry for each of the "
            f"{len(names):,} columns, not {given!r}."
        )
    by_name: dict[str, int] = {}
    for name, sign in pairs:
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise InputError(
                f"monotonic_cst gives {name!r} the value {sign!r}. Use 1 for increasing, -1 for "
                "decreasing, or 0 for no constraint."
            )
        if by_name.setdefault(name, round(float(sign))) != sign:
            raise InputError(f"monotonic_cst gives {name!r} two directions. Choose one.")
    return {name: by_name[name] for name in names if by_name.get(name)}


def _interactions(given: Any, names: list[str]) -> Any:
    if given is None or isinstance(given, str):
        return None if given is None else check_choice("interaction_cst", given, SHORTHANDS)
    if not (_is_collection(given) and all(map(_is_collection, given))):
        raise InputError(
            "interaction_cst must be 'pairwise', 'no_interactions', or a list of sets of column "
            f"names or positions, such as [{{'age', 'income'}}], not {given!r}."
        )

    def name_of(member: Any) -> str:
        if isinstance(member, Integral):
            return names[check_integer("A position in interaction_cst", member, 0, len(names) - 1)]
        return find_column(names, str(member), "interaction_cst")

    groups = (tuple(sorted(set(map(name_of, group)), key=names.index)) for group in given)
    return tuple(dict.fromkeys(filter(None, groups))) or None


def _is_collection(value: Any) -> bool:
    is_sized = np.iterable(value) and hasattr(value, "__len__")
    return is_sized and not isinstance(value, str | bytes | Mapping)
