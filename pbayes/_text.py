"""Keep text from a table as text, in a terminal, a page and a spreadsheet."""

import re

# Control characters other than a line feed, marks that reorder text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def printable(text: object) -> str:
    r"""Spell out the characters that a terminal or a browser would obey.

    >>> print(printable("\x1b[31mred"))
    \x1b[31mred
    """
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))


def csv_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> [csv_cell(text) for text in ("=1+1", "-3.5", "yes")]
    ["'=1+1", '-3.5', 'yes']
    """
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text.strip()) > 1
    return printable(f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text)
