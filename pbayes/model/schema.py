"""Match a new table to the columns that a model was fitted on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pbayes.errors import InputError, listed, warn
from pbayes.tables.dates import read_dates
from pbayes.tables.encoding import Column, as_levels, holds_numbers, unseen_values
from pbayes.tables.frames import Frame, as_frame
from pbayes.tables.names import match_name
from pbayes.tables.numerals import looks_absent
from pbayes.tables.times import read_time, zone_of
from pbayes.tables.values import Values, is_plain_number, simplified

#: How many unseen values of each column are kept for the warning.
_MOST_UNSEEN = 1000
#: In fewer rows than this, a column may be blank by chance.
_FEWEST_BLANK = 20
_FORM_AND_PLAIN_UNIT = {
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
            f"{bare}, whose unit is unknown. Write them as {_FORM_AND_PLAIN_UNIT[column.unit][0]}."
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


@dataclass
class Unseen:
    """What the rows to be predicted hold that training did not, gathered over chunks of them."""

    columns: Sequence[Column]
    _values: dict[str, set[str]] = field(default_factory=dict)
    _not_times: dict[Column, str] = field(default_factory=dict)
    _n_gaps: Counter[str] = field(default_factory=Counter)
    _n_rows: int = 0

    def look_at(self, frame: Frame) -> Self:
        """Take in some rows that are aligned with the columns."""
        self._n_rows += frame.n_rows
        for column in (column for column in self.columns if column.kind != "ignore"):
            values = frame[column.name]
            self._n_gaps[column.name] += int(np.count_nonzero(values.codes < 0))
            if column.unit and column.kind == "numeric":
                if other := next((text for text in values.levels if not read_time(text)), None):
                    self._not_times.setdefault(column, other)
                continue
            found = unseen_values(column, values)
            if column.has_more_levels:  # only what resembles a kept level is surely a mistake
                kept = set(map(simplified, column.levels))
                found = [value for value in found if simplified(value) in kept]
            if found:
                known = self._values.setdefault(column.name, set())
                known.update(found[: _MOST_UNSEEN - len(known)])
        return self

    def warn(self) -> None:
        """Report unseen values, times in another form, and unexpected gaps."""
        if self._values:
            shown = [f"{listed(sorted(v), 3)} in {name!r}" for name, v in self._values.items()][:5]
            n_more = len(self._values) - len(shown)
            rest = [f"others in {n_more} more columns"] if n_more else []
            _warn(f"match no level, so they fire no patch on one: {'; '.join(shown + rest)}.")

        for column, text in self._not_times.items():
            example, plain_unit = _FORM_AND_PLAIN_UNIT[column.unit]
            _warn(
                f"include {text!r} in {column.name!r}, which held {column.unit}s. Write them as "
                f"{example}. A number is taken as {plain_unit}, and other text fires no patch."
            )

        gaps = [(column, self._n_gaps[column.name]) for column in self.columns]
        new = [column.name for column, count in gaps if count and column.has_gaps is False]
        is_many = self._n_rows >= _FEWEST_BLANK
        blank = [c.name for c, count in gaps if count == self._n_rows and (c.levels or c.cuts)]
        if blank and is_many:
            _warn(f"include a column with no value at all: {listed(blank)}. Check the export.")
        if new := [name for name in new if not (is_many and name in blank)]:
            _warn(f"include gaps in {listed(new)}. A gap there fires no patch on that column.")


def _warn(rest: str) -> None:
    warn(f"Values not seen in training {rest}")
