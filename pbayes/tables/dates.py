"""Dates as people write them, respelled as ISO 8601, which is the form that `times` reads.

One cell cannot show whether 01/02/2024 is in January, so a column is read as a whole. The order
of its numbers, such as "m/d/y", is the only one in which all of them are dates.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from pbayes.errors import InputError, listed
from pbayes.tables.encoding import checked_kinds
from pbayes.tables.frames import Frame
from pbayes.tables.numerals import looks_absent
from pbayes.tables.times import read_time
from pbayes.tables.values import Values

#: So few different dates show too little to be told from codes, or from text with some dates in it.
_FEW = 10
_YEAR = r"(?:1[6-9]\d\d|2[01]\d\d|9999)"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"[-/., ]{0,2}"
# Only these shapes go to pandas' parser, which by itself would take 1.2.10 or "may" for a date.
_WRITTEN = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}\.?,?\ )?
    (?P<day>
        \d\d?(?P<mark>[-/.])\d\d?(?P=mark){_YEAR}
      | \d\d?/\d\d?/\d\d | \d\d-\d\d-\d\d | \d\d\.\d\d\.\d\d
      | {_YEAR}(?:/\d\d?/\d\d? | -\d\d?-\d\d? | \.\d\d\.\d\d) | \d\d/{_YEAR}
      | {_DAY}{_GAP}{_MONTH}{_GAP}(?:{_YEAR}|\d\d)
      | {_MONTH}{_GAP}(?:{_DAY}[-/., ]{{1,2}}(?:{_YEAR}|\d\d) | {_YEAR})
      | {_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}
    )
    (?:(?:T|,?\ +|\ at\ )(?P<hour>[01]?\d|2[0-3])(?P<minutes>:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)
        \s?(?:(?P<half>[ap])\.?m\.?)?\ ?(?P<utc>Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?
    )?""",
    re.IGNORECASE | re.VERBOSE,
)
_NEEDS_ORDER = re.compile(r"\d\d?([-/.])\d\d?\1\d+")
_SHORT_NUMBERS = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_PART = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3})[a-z]*", re.IGNORECASE)
_PLAIN_FORMATS = (
    *("%Y %m %d", "%m %Y"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%b %Y", "%Y %b %d"),
)
_ORDERED_FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_NO_DATE = re.compile(r"NaT|0+([-/.])0+\1(0+)( 00:00:00)?")  # from pandas, MySQL and SAP

Written = dict[str, re.Match[str]]
"""Texts that have the shape of a date, each split into its day, its time and its zone."""
Readings = dict[str, dict[str, str]]
"""For each order, the ISO spelling of the days that are dates in that order."""


def with_dates(frame: Frame, column_types: Mapping[str, str] | None) -> Frame:
    """A training table in which `find_dates` has read each column not set to be nominal."""
    kinds = checked_kinds(column_types or {}, frame.names)

    def read(name: str, values: Values) -> Values:
        kind = kinds.get(name, "nominal" if values.categorical else "numeric")
        return find_dates(values, name) if kind == "numeric" else values

    return frame.mapped(read)


def find_dates(values: Values, name: str) -> Values:
    """The column as `read_dates` gives it, if it holds dates or durations, and else unchanged.

    Raises
    ------
    InputError
        If the order of day and month is unclear, or a few other texts stand among many dates.

    Examples
    --------
    >>> from pbayes.tables.values import factorize
    >>> find_dates(factorize(["6/30/2024 2:05 PM", "NA", "1/2/2024"]), "at").levels
    ['2024-06-30 14:05:00', '2024-01-02']
    >>> find_dates(factorize(["1.2.10", "3.11.12"]), "version").levels
    ['1.2.10', '3.11.12']
    """
    if not isinstance(values.distinct, list) or not any(map(looks_like_time, values.levels[:20])):
        return values
    written, gaps, others = _sorted_out(values.levels)
    readings = _readings(written)
    days = set().union(*readings.values())
    others |= {text for text, match in written.items() if match["day"] not in days}
    if others:
        # A month such as 2011-12 may be a season, so only whole dates speak for the column.
        whole = {text for text in values.levels if len(text) > len("2011-12")} - others - gaps
        if len(whole) <= max(_FEW, 4 * len(others)):
            return values
    # Three short numbers, as in 10-20-10, may as well be a code. Only many that agree are dates.
    may_be_codes = written and all(map(_SHORT_NUMBERS.fullmatch, written))
    if may_be_codes and (len(written) <= _FEW or not _fitting(readings)):
        return values
    if others:
        raise InputError(
            f"Column {name!r} holds dates or times, but also {listed(sorted(others), 3)}. Correct "
            "those cells, read them as missing (missing=, or --missing), or set the column to be "
            "nominal (column_types, or --nominal)."
        )
    order = _choose_order(readings, name, "")
    _check_century(readings[order or _fitting(readings)[0]], name)
    return _respelled(values, written, gaps, readings, order)


def read_dates(values: Values, name: str, order: str = "") -> Values:
    """A column that is known to hold dates, with those in ISO spelling and NA as a gap.

    ``order`` is the one that training found, if any. It settles the dates that have its separator.

    >>> from pbayes.tables.values import factorize
    >>> read_dates(factorize(["01/02/2024", "soon"]), "at", "d/m/y").levels
    ['2024-02-01', 'soon']
    """
    if not isinstance(values.distinct, list):
        return values
    written, gaps, _ = _sorted_out(values.levels)
    readings = _readings(written)
    return _respelled(values, written, gaps, readings, _choose_order(readings, name, order))


def in_stated_order(texts: Collection[str], order: str) -> dict[str, str]:
    """The ISO spelling of each date, if most texts are dates in this order, such as "dmy"."""
    written, _, others = _sorted_out(texts)
    readings = _readings(written)
    stated = [each for each in _fitting(readings) if each[::2] == order]
    return _iso_texts(written, readings[stated[0]]) if stated and len(written) > len(others) else {}


def looks_like_time(text: str) -> bool:
    """Whether a text has the shape of a date, a time or a duration."""
    return bool(read_time(text) or _WRITTEN.fullmatch(text))


def _sorted_out(texts: Collection[str]) -> tuple[Written, set[str], set[str]]:
    """Of the texts that are not ISO: those with the shape of a date, the gaps, and the others."""
    rest = [text for text in texts if not read_time(text)]
    gaps = {text for text in rest if looks_absent(text) or _NO_DATE.fullmatch(text)}
    matches = (_WRITTEN.fullmatch(text) for text in rest if text not in gaps)
    written = {match[0]: match for match in matches if match}
    return written, gaps, set(rest) - gaps - written.keys()


def _readings(written: Written) -> Readings:
    """Read the days in every order. If no day needs an order, the only one is ""."""
    marks: dict[str, list[str]] = {}
    for day in dict.fromkeys(match["day"] for match in written.values()):
        numbers = _NEEDS_ORDER.fullmatch(day)
        marks.setdefault(numbers[1] if numbers else "", []).append(day)
    plain = _parsed(marks.pop("", []), _PLAIN_FORMATS)
    readings = {
        mark.join(order): plain | _parsed(days, formats)
        for mark, days in marks.items()
        for order, formats in _ORDERED_FORMATS.items()
    }
    return readings or {"": plain}


def _parsed(days: list[str], formats: Collection[str]) -> dict[str, str]:
    """The ISO spelling of each day that is a date in one of these formats."""
    if not days:
        return {}
    import pandas as pd  # only here, since a stored model needs just NumPy for ISO dates

    parts = [" ".join(number or month for number, month in _PART.findall(day)) for day in days]
    found: dict[str, str] = {}
    for format in formats:
        dates = pd.to_datetime(pd.Series(parts, days), format=format, errors="coerce")
        found = dates.dropna().dt.strftime("%Y-%m-%d").to_dict() | found
    return found


def _fitting(readings: Readings) -> list[str]:
    """The orders that read every day that any order reads."""
    n_days = len(set().union(*readings.values()))
    return [order for order, days in readings.items() if len(days) == n_days]


def _choose_order(readings: Readings, name: str, known: str) -> str:
    """The order that was ``known`` from training, or else the only one that fits the column."""
    fitting = _fitting(readings)
    if known in fitting:
        return known
    if known in readings or not fitting:
        order = known if known in readings else max(readings, key=lambda o: len(readings[o]))
        odd = sorted(set().union(*readings.values()) - readings[order].keys())
        raise InputError(
            f"Column {name!r} has dates in the order {order}{' in training' * (order == known)}, "
            f"but also {listed(odd, 3)}. Write the day and month in one order, or as in 2024-06-30."
        )
    # Nearly any d/m/y with a short year is also a y/m/d, but one that is scattered over decades.
    first, last = readings[fitting[0]], readings[fitting[-1]]
    if fitting[-1].startswith("y") and len(last) > _FEW and _span(last) > _span(first):
        fitting.pop()
    for other in fitting[1:]:
        if day := next((day for day in first if first[day] != readings[other][day]), None):
            raise InputError(
                f"The dates in column {name!r} are ambiguous: {day!r} may be {first[day]} or "
                f"{readings[other][day]}, and no other cell shows which is the day and which the "
                f"month. Read the file with date_order (--date-order) {fitting[0][::2]} or "
                f"{other[::2]}, or convert the column with pandas.to_datetime. If these are no "
                "dates, set the column to be nominal (column_types, or --nominal)."
            )
    # Dates such as 01/01/2024 read alike in two orders, and so settle neither for later rows.
    return fitting[0] if len(fitting) == 1 else ""


def _check_century(days: Mapping[str, str], name: str) -> None:
    """Refuse short years on both sides of 69, where the parser turns from 2068 to 1969."""
    short = {day: iso for day, iso in days.items() if iso[:4] not in day}
    if short and _span(short) > np.timedelta64(90 * 365, "D"):
        latest = max(short, key=short.__getitem__)
        raise InputError(
            f"The dates in column {name!r} are ambiguous: the century of {latest!r} is unclear. "
            "Write the years with four digits."
        )


def _span(days: Mapping[str, str]) -> np.timedelta64:
    return np.datetime64(max(days.values())) - np.datetime64(min(days.values()))


def _iso_texts(written: Written, days: Mapping[str, str]) -> dict[str, str]:
    """The ISO spelling of each text whose day was read, with its time and its zone."""
    return {
        text: days[match["day"]] + _clock(match)
        for text, match in written.items()
        if match["day"] in days
    }


def _clock(match: re.Match[str]) -> str:
    if not match["hour"]:
        return ""
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] in "pP")
    return f" {hour:02}{match['minutes']}{match['offset'] or ('+00:00' if match['utc'] else '')}"


def _respelled(
    values: Values, written: Written, gaps: set[str], readings: Readings, order: str
) -> Values:
    iso: dict[str, str | None] = dict.fromkeys(gaps)
    iso |= _iso_texts(written, readings[order or _fitting(readings)[0]])
    if not iso:
        return values
    respelled = values.respelled([iso.get(text, text) for text in values.levels])
    return replace(respelled, date_order=order)
