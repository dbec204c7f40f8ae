"""Find another model's probabilities among the columns of a table."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.errors import InputError, listed
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    import pandas as pd

Proba = Annotated[
    list[str] | None,
    typer.Option(
        "--proba",
        metavar="CLASS=COLUMN",
        help="Where the other model's probability of a class is; repeatable. With two classes, one "
        "is enough. Default: the columns named p_CLASS, as 'pbayes predict' writes them.",
    ),
]


def offered(columns: Iterable[str], options: Sequence[str] | None) -> dict[str, str]:
    """Columns that may hold probabilities, each with the class that it would stand for."""
    from pbayes.model.scores import class_of_column
    from pbayes.tables.values import spell

    names = list(columns)
    if not options:
        return {name: label for name in names if (label := class_of_column(name))}
    found = {}
    for option in options:
        if option in names:
            label, name = class_of_column(option) or option, option
        else:  # either side may hold an equals sign
            splits = [(option[:i], option[i + 1 :]) for i, c in enumerate(option) if c == "="]
            known = [split for split in splits if split[1] in names]
            label, name = (known or splits or [("", option)])[0]
        found[find_column(names, name, "--proba")] = spell(label) or ""
    return found


def named_after_classes(columns: Iterable[str], classes: Sequence[Any]) -> list[str]:
    """In a file of probabilities alone, the columns that bear just the names of the classes."""
    from pbayes.tables.values import spell

    labels, names = set(map(spell, classes)), list(columns)
    return [] if offered(names, None) else [name for name in names if spell(name) in labels]


def match_classes(
    columns: Iterable[str], options: Sequence[str] | None, classes: Sequence[Any]
) -> list[str | None]:
    """The name of each class's column. With two classes one is enough, and the other is None."""
    from pbayes.tables.values import spell

    labels, candidates = [spell(label) for label in classes], offered(columns, options)
    if options and (unknown := [n for n, label in candidates.items() if label not in labels]):
        raise InputError(
            f"Say which of the classes {listed(classes)} the column {unknown[0]!r} is the "
            f"probability of, as in --proba '{classes[-1]}={unknown[0]}'."
        )
    found = [[name for name in candidates if candidates[name] == label] for label in labels]
    if several := [names for names in found if len(names) > 1]:
        raise InputError(f"{listed(several[0])} stand for the same class. Choose with --proba.")
    lacking = [label for label, names in zip(classes, found, strict=True) if not names]
    if len(lacking) > (len(classes) == 2):
        raise InputError(
            f"No column holds the other model's probability of {listed(lacking)}. Name the columns "
            f"like 'p_{lacking[0]}', or point to them with --proba CLASS=COLUMN."
        )
    return [names[0] if names else None for names in found]


def take(table: "pd.DataFrame", names: Sequence[str | None]) -> Any:
    """The rows-by-classes probabilities in the columns from `match_classes`."""
    import numpy as np

    from pbayes.tables.values import factorize

    found = {name: factorize(table[name]).row_numbers for name in names if name is not None}
    for name, numbers in found.items():
        if not (valid := (numbers >= 0) & (numbers <= 1)).all():
            row = table.index[valid.argmin()]
            raise InputError(
                f"Row {row + 1} has {listed([table.loc[row, name]])} in {name!r}, which must hold "
                "probabilities from 0 to 1."
            )
    other = 1 - next(iter(found.values()))
    return np.column_stack([other if name is None else found[name] for name in names])
