"""Dates and durations as amounts: days since 1970, and seconds."""

import datetime
import re
from collections.abc import Iterable
from typing import Literal

Unit = Literal["", "date", "duration"]

_EPOCH, _DAY = datetime.datetime(1970, 1, 1), datetime.timedelta(days=1)
_DATE = re.compile(r"\d{4}-\d\d(?P<day>-\d\d(?:[T ]\d\d:\d\d.*)?)?", re.ASCII)
_ZONE = re.compile("[-+Z]")
_DURATION = re.compile(
    r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII
)


def read_time(text: str) -> tuple[float, Unit] | None:
    """The amount in an ISO date or month, a time of day or a duration, and which it is.

    >>> read_time("1970-01-02 12:00:00"), read_time("1 day, 0:00:30"), read_time("2024-13")
    ((1.5, 'date'), (86430.0, 'duration'), None)
    """
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, "duration"
    if match := _DATE.fullmatch(text):
        try:
            moment = datetime.datetime.fromisoformat(text if match["day"] else f"{text}-01")
        except ValueError:
            return None
        since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or 0 * _DAY)
        return since / _DAY, "date"
    return None


def zone_of(text: str) -> str:
    """The zone of an ISO timestamp, or empty if the text has none.

    >>> zone_of("2024-03-01 08:00:00-07:00"), zone_of("2024-03-01T08:00Z"), zone_of("2024-03-01")
    ('UTC-07:00', 'UTC', '')
    """
    if not (_ZONE.search(text, len("2024-03-01")) and _DATE.fullmatch(text) and read_time(text)):
        return ""
    return datetime.datetime.fromisoformat(text).tzname() or ""


def unit_of(texts: Iterable[str]) -> Unit:
    """Whether all these texts are dates, or all durations."""
    unit: Unit = ""
    for text in texts:
        found = read_time(text)
        if found is None or unit not in ("", found[1]):
            return ""
        unit = found[1]
    return unit


def write_time(amount: float, unit: Unit) -> str:
    """The text that `read_time` reads as this amount.

    >>> write_time(19875, "date"), write_time(90, "duration")
    ('2024-06-01', '0:01:30')
    """
    try:
        if unit == "duration":
            return str(datetime.timedelta(seconds=amount))
        moment = _EPOCH + datetime.timedelta(seconds=round(amount * 86400, 3))
        return moment.isoformat(sep=" ").removesuffix(" 00:00:00")
    except OverflowError:
        return f"{amount:g}"
