"""Match a new table to the columns that a model was fitted on."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.tables.encoding import Column, unseen_values
from pbayes.tables.frames import Frame, as_frame
from pbayes.tables.names import match_name


def align(X: Any, columns: Sequence[Column], named: bool, owner: str = "the model") -> Frame:
    """The table as a frame with the model's column names.

    Columns are matched by name if both the table and the model have names, and otherwise by
    position. ``owner`` is what an error calls the model.
    """
    frame = as_frame(X)
    names = [column.name for column in columns]
    needed = [column.name for column in columns if column.kind != "ignore"]
    if frame.named and not set(needed) <= set(frame.names):
        respelled = {match_name(name, frame.names): name for name in needed}
        respelled |= {name: name for name in names}
        frame = frame.renamed([respelled.get(name, name) for name in frame.names])
    present = set(frame.names)
    absent = [name for name in needed if name not in present]
    if frame.named and not absent:
        return frame
    if frame.named and named:
        raise InputError(
            f"The table lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which the "
            f"model was fitted on. Its columns are {listed(frame.names, 12)}. Add or rename them."
        )
    if len(frame.names) != len(names):
        raise InputError(
            f"X has {len(frame.names)} features, but {owner} is expecting {len(names)} features "
            "as input. Pass the columns that it was fitted on."
        )
    return frame.renamed(names)


def find_unseen(frame: Frame, columns: Sequence[Column]) -> dict[str, list[str]]:
    """For each column that has them, the values that the model has not met."""
    used = [column for column in columns if column.kind != "ignore"]
    found = {column.name: unseen_values(column, frame[column.name]) for column in used}
    return {name: values for name, values in found.items() if values}


def warn_unseen(unseen: Mapping[str, Collection[str]]) -> None:
    """Report unseen values in one warning."""
    if not unseen:
        return
    shown = [f"{listed(sorted(values), 3)} in {name!r}" for name, values in unseen.items()][:5]
    rest = [f"others in {len(unseen) - 5} more columns"] if len(unseen) > 5 else []
    warnings.warn(
        f"Values not seen in training match no level, so they fire no patch on one: "
        f"{'; '.join(shown + rest)}.",
        PbayesWarning,
        stacklevel=2,
    )
