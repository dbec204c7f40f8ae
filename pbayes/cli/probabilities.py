"""Find another model's probabilities among the columns of a table, or in a file of their own."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pbayes.errors import InputError, counted, listed
from pbayes.tables.names import find_column
from pbayes.tables.probabilities import find_class, label_in_name, match_columns
from pbayes.tables.values import factorize, spell


def offered(columns: Iterable[str], options: Sequence[str] | None) -> dict[str, str]:
    """Return the columns that may hold probabilities, each with the label that it stands for."""
    names = list(columns)
    if not options:
        return {name: label for name in names if (label := label_in_name(name))}
    found = {}
    for option in options:
        if option in names:
            label, name = label_in_name(option) or option, option
        else:  # either side may hold an equals sign
            splits = [(option[:i], option[i + 1 :]) for i, c in enumerate(option) if c == "="]
            known = [split for split in splits if split[1] in names]
            label, name = (known or splits or [("", option)])[0]
        found[find_column(names, name, "--proba")] = spell(label) or ""
    return found


def options_for_file(columns: Iterable[str], classes: Sequence[Any]) -> list[str]:
    """Return the ``--proba`` options that a file of probabilities alone implies by its names."""
    names = list(columns)
    if order := match_columns(names, classes):
        return [f"{label}={names[i]}" for label, i in zip(classes, order, strict=True)]
    return [] if offered(names, None) else [n for n in names if find_class(n, classes) is not None]


def match_classes(
    columns: Iterable[str], options: Sequence[str] | None, classes: Sequence[Any]
) -> list[str | None]:
    """Return each class's column. With two classes one is enough, and the other is then None."""
    class_of = {n: find_class(label, classes) for n, label in offered(columns, options).items()}
    if options and (unknown := [name for name in class_of if class_of[name] is None]):
        raise InputError(
            f"Say which of the classes {listed(classes)} the column {unknown[0]!r} is the "
            f"probability of, as in --proba '{classes[-1]}={unknown[0]}'."
        )
    found = [[name for name in class_of if class_of[name] == i] for i in range(len(classes))]
    if several := [names for names in found if len(names) > 1]:
        raise InputError(f"{listed(several[0])} stand for the same class. Choose with --proba.")
    lacking = [label for label, names in zip(classes, found, strict=True) if not names]
    if len(lacking) > (len(classes) == 2):
        raise InputError(
            f"No column holds the other model's probability of {listed(lacking)}. Name the columns "
            f"like 'p_{lacking[0]}', or point to them with --proba CLASS=COLUMN."
        )
    return [names[0] if names else None for names in found]


def in_order_of(table: pd.DataFrame, file: pd.DataFrame, path: str) -> pd.DataFrame:
    """Return the rows of a file of probabilities in the order of the table that they are for.

    A column that both have, with the same values in another order, shows that the orders differ. If
    it is an id, with another value in each row, the rows are paired by it.
    """
    if len(file) != len(table):
        raise InputError(
            f"{path} has {counted(len(file), 'row')}, but the table that it is for has "
            f"{len(table):,}. They must match row for row."
        )
    reordered = []
    for name in table.columns.intersection(file.columns):
        wanted, given = ([spell(cell) or "" for cell in each[name]] for each in (table, file))
        if sorted(wanted) != sorted(given):
            continue
        if len(set(wanted)) == len(wanted) and wanted != given:
            return file.set_axis(given).loc[wanted].set_axis(table.index)
        reordered += [name] * (wanted != given)
    if reordered:
        raise InputError(
            f"{path} has the values of {reordered[0]!r} in another order than the table that it is "
            "for. Sort both alike, or give both a column of ids."
        )
    return file


def take(table: pd.DataFrame, names: Sequence[str | None]) -> Any:
    """Return the probabilities in the columns from `match_classes`, as rows by classes."""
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
