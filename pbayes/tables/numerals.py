"""Tell numbers from text, in the ways that people write them."""

import re
from enum import IntEnum, auto
from functools import lru_cache

_INTEGER = r"(?:0|[1-9][0-9]{0,400}+)"
_EXPONENT = r"(?:[eE][+-]?[0-9]++)"
_SPACES = " \xa0\u202f\u2009'’"
_PLAIN = re.compile(
    rf"[+-]?(?:{_INTEGER}(?:\.[0-9]*{_EXPONENT}?|[eE][+-][0-9]+)?|\.[0-9]+{_EXPONENT}?)"
)
_ONES = str.maketrans("23456789", "11111111")
_BARE_EXPONENT = re.compile(rf"[+-]?{_INTEGER}[eE][0-9]+")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_ABSENT = re.compile(
    r"n\.?a\.?|n/a|[+-]?nan|none|null|nil|missing|<na>|\\n|[.–—]|-+"
    r"|#(n/a|div/0!|value!|ref!|num!|null!|name\?)",
    re.IGNORECASE,
)


def _numeral(decimal: str, thousands: str) -> re.Pattern[str]:
    """The pattern of a number with these marks. Spaces and apostrophes may group thousands too."""
    mark = re.escape(decimal)
    grouped = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACES}])[0-9]{{3}}(?:\1[0-9]{{3}}){{0,99}}"
    return re.compile(
        rf"[+−-]?(?:{grouped}(?:{mark}[0-9]+)?|{_INTEGER}(?:[eE][+-][0-9]+)?"
        rf"|(?:{_INTEGER}{mark}[0-9]{'*' if decimal == '.' else '+'}|{mark}[0-9]+){_EXPONENT}?)"
    )


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_IGNORED = _SPACES + "".join(filter(str.isspace, map(chr, range(0x3001))))
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _IGNORED),
    ",": str.maketrans("−,", "-.", "." + _IGNORED),
}


class Kind(IntEnum):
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


@lru_cache(maxsize=2**14)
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
    if looks_absent(text):
        return Kind.ABSENT
    if _INFINITY.fullmatch(text):
        return Kind.INFINITY
    return Kind.EXPONENT if _BARE_EXPONENT.fullmatch(text) else Kind.TEXT


def looks_absent(text: str) -> bool:
    """Whether a stripped cell is one of the usual marks of a missing value, such as NA."""
    return _ABSENT.fullmatch(text) is not None


def shapes(column: str) -> set[str]:
    r"""The shapes of the cells in a NUL-joined column.

    A shape has 1 for each digit that cannot affect the `Kind`. So a cell is of the same kind as
    its shape, and a long column of numbers is classified by looking at a few shapes.

    >>> sorted(shapes("\0".join(["3.25", "7.90", "007"])))
    ['001', '1.11']
    """
    column = column.translate(_ONES).replace(".0", ".1").replace("10", "11").replace("10", "11")
    return set(column.split("\0"))


def is_plain(text: str) -> bool:
    """Whether a text is a number as programs write it, which `values.spell` takes as one."""
    return _PLAIN.fullmatch(text) is not None


def plain(text: str, decimal: str) -> str:
    """Respell a number, or a joined column of them, as programs write it.

    >>> plain("−1.234,5", ",")
    '-1234.5'
    """
    return text.translate(_TO_PLAIN[decimal])
