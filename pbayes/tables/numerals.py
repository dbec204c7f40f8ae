"""Tell numbers from text, in the ways that people write them."""

import re
from enum import Enum, auto

_INTEGER = r"(?:0|[1-9][0-9]{0,400}+)"
_EXPONENT = r"(?:[eE][+-]?[0-9]++)"
_SPACES = " \xa0\u202f\u2009'’"
_PLAIN = rf"[+-]?+(?:{_INTEGER}(?:\.[0-9]*+{_EXPONENT}?|[eE][+-][0-9]++)?|\.[0-9]++{_EXPONENT}?)"
_ALL_PLAIN = re.compile(rf"(?:{_PLAIN}\0)*+")
_BARE_EXPONENT = re.compile(rf"[+-]?{_INTEGER}[eE][0-9]+")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_ABSENT = re.compile(
    r"n\.?a\.?|n/a|[+-]?nan|none|null|nil|missing|<na>|\\n|[.–—]|-+"
    r"|#(n/a|div/0!|value!|ref!|num!|null!|name\?)",
    re.IGNORECASE,
)


def _numeral(decimal: str, thousands: str) -> re.Pattern[str]:
    mark = re.escape(decimal)
    grouped = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACES}])[0-9]{{3}}(?:\1[0-9]{{3}}){{0,99}}"
    return re.compile(
        rf"[+−-]?(?:{grouped}(?:{mark}[0-9]+)?|{_INTEGER}(?:[eE][+-][0-9]+)?"
        rf"|(?:{_INTEGER}{mark}[0-9]{'*' if decimal == '.' else '+'}|{mark}[0-9]+){_EXPONENT}?)"
    )


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


class Kind(Enum):
    """What the text of a cell can be."""

    WHOLE = auto()  # 12 and 1 234: a number with either decimal mark
    POINT = auto()  # 1.5 and 1,234.5
    COMMA = auto()  # 1,5 and 1.234,5
    EITHER = auto()  # 1,234 and 1.234: the value depends on the decimal mark
    EXPONENT = auto()  # 1e5: a number beside fractions, and otherwise a code
    INFINITY = auto()
    ABSENT = auto()  # NA: missing beside numbers, and otherwise a level
    TEXT = auto()


NUMBERS = frozenset({Kind.WHOLE, Kind.POINT, Kind.COMMA, Kind.EITHER})


def kind_of(text: str) -> Kind:
    """Classify a stripped cell.

    >>> [kind_of(text).name for text in ("12", "1,234.5", "0,125", "1,234", "n/a", "007")]
    ['WHOLE', 'POINT', 'COMMA', 'EITHER', 'ABSENT', 'TEXT']
    """
    point, comma = (pattern.fullmatch(text) for pattern in _NUMERALS.values())
    if point and comma:
        return Kind.EITHER if "." in text or "," in text else Kind.WHOLE
    if point or comma:
        return Kind.POINT if point else Kind.COMMA
    if _ABSENT.fullmatch(text):
        return Kind.ABSENT
    if _INFINITY.fullmatch(text):
        return Kind.INFINITY
    return Kind.EXPONENT if _BARE_EXPONENT.fullmatch(text) else Kind.TEXT


def all_plain(texts: list[str]) -> bool:
    """Whether every text is a number as programs write it: one match, for speed."""
    return _ALL_PLAIN.fullmatch("\0".join([*texts, ""])) is not None


def plain(text: str, decimal: str) -> str:
    """Respell a number as programs write it.

    >>> plain("−1.234,5", ",")
    '-1234.5'
    """
    return text.translate(_TO_PLAIN[decimal])
