"""Numbers as a spreadsheet displays them: ``$1,200.50``, ``12%``, ``(3.5)`` and ``3,5-``.

Such cells stay text, as they were typed, and are read as numbers only in a numeric column.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from pbayes.tables.numerals import NUMBERS, Kind, kind_of, plain

_AMOUNT = re.compile(
    r"(?P<open>\()?(?P<minus>[-−])?(?P<before>[$€£¥₹]?) ?(?P<digits>[-−]?[\d.,][\d.,' ’]*?) ?"
    r"(?P<after>[$€£¥₹%]?)(?(open)\)|(?P<trailing>-)?)"
)


class Amount(NamedTuple):
    """A value, with the unit and the decimal mark that it was written with, if any."""

    value: float
    unit: str
    mark: str


def read_amount(text: str) -> Amount | None:
    """The amount in a cell, or None if there is none or its decimal mark is unclear.

    >>> [read_amount(text).value for text in ("$1,200", "1.200,5 €", "12.5%", "(3.5)", "3.5-")]
    [1200.0, 1200.5, 0.125, -3.5, -3.5]
    >>> read_amount("1.200 €") is None
    True
    """
    match = len(text) < 60 and _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text))
    if not match or (kind := kind_of(match["digits"])) not in NUMBERS:
        return None
    digits, unit = match["digits"], match["before"] + match["after"]
    has_point = match["before"] in ("$", "£", "¥", "₹") or ("." in digits and unit in ("", "%"))
    if kind is Kind.EITHER and not has_point:
        return None
    mark = {Kind.WHOLE: "", Kind.COMMA: ","}.get(kind, ".")
    size = plain(digits, mark or ".") + ("e-2" if unit == "%" else "")
    is_negative = match["open"] or match["minus"] or match["trailing"]
    return Amount(-abs(float(size)) if is_negative else float(size), unit, mark)


def mark_of_amounts(texts: Iterable[str]) -> str:
    """The decimal mark of texts that are all amounts, with one unit and one mark. Otherwise empty.

    At least one must be more than a bare numeral, since "1,2" may as well be a list.
    """
    units, marks, has_formatting = set(), set(), False
    for text in texts:
        if (amount := read_amount(text)) is None:
            return ""
        units.add(amount.unit)
        marks.add(amount.mark)
        has_formatting |= kind_of(text) not in NUMBERS
    are_alike = len(units - {""}) <= 1 and len(marks - {""}) <= 1
    return (max(marks) or ".") if has_formatting and are_alike else ""
