"""Match a new table to the columns that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

from pbayes.errors import InputError, listed, warn
from pbayes.tables.dates import read_dates
from pbayes.tables.encoding import Column, as_levels, holds_numbers
from pbayes.tables.frames import Frame, as_frame
from pbayes.tables.names import match_name
from pbayes.tables.numerals import looks_absent
from pbayes.tables.times import read_time, zone_of
from pbayes.tables.values import Values, is_plain_number

#: For each kind of time, an example and what a bare number would mean.
FORM_AND_PLAIN_UNIT = {
    "date": ("2024-06-30", "days since 1970, which is not how spreadsheets count"),
    "duration": ("1:30:00", "seconds"),
}


def align(X: Any, columns: Sequence[Column], named: bool, owner: str = "the model") -> Frame:
    """The table as a frame with the model's column names, and its values read as in training.

    Columns are matched by name if both the table and the model have names, and otherwise by
    position. ``owner`` is what an error calls the model.
    """
    by_name = {column.name: column for column in columns}
    return _with_names(as_frame(X), columns, named, owner).mapped(
        lambda name, values: _as_in_training(by_name[name], values) if name in by_name else values
    )


def _as_in_training(column: Column, values: Values) -> Values:
    """The values with their dates read, and each that stands for a level spelled as that level."""
    if column.unit:
        values = read_dates(values, column.name, column.date_order)
    if column.zone is not None:
        _check_times(column, values)
    if column.kind == "nominal" and (levels := as_levels(column, values)) != values.levels:
        values = values.respelled(levels)
    is_text = isinstance(values.distinct, list)
    if is_text and holds_numbers(column) and any(map(looks_absent, values.levels)):
        return values.respelled([None if looks_absent(text) else text for text in values.levels])
    return values


def _check_times(column: Column, values: Values) -> None:
    """Refuse times whose amount would be a guess: bare numbers, or a zone gained or lost."""
    if bare := next(filter(is_plain_number, values.levels), None):
        raise InputError(
            f"Column {column.name!r} held {column.unit}s in training, but now has the number "
            f"{bare}, whose unit is unknown. Write them as {FORM_AND_PLAIN_UNIT[column.unit][0]}."
        )
    if zone := "" if column.zone else max(values.zones, default=""):
        raise InputError(
            f"Column {column.name!r} had no time zone in training, but now has the zone {zone}. "
            "Convert it to the zone that training meant, and drop that: in pandas, "
            ".dt.tz_convert(zone).dt.tz_localize(None)."
        )
    if column.zone and "" in values.zones:
        for text in (text for text in values.levels if not zone_of(text) and read_time(text)):
            raise InputError(
                f"Column {column.name!r} had a time zone in training ({column.zone}), but {text!r} "
                "has none. Say which zone it is in: in pandas, .dt.tz_localize(zone)."
            )


def _with_names(frame: Frame, columns: Sequence[Column], named: bool, owner: str) -> Frame:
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
    if named:
        warn(
            f"X has no column names, so its columns are taken to be {listed(names, 12)}, in that "
            "order. To be sure of that, pass a frame."
        )
    return frame.renamed(names)
