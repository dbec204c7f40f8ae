"""Print results so that text from a table stays text, in a terminal and in a spreadsheet."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters other than a line feed, marks that reorder text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def printable(text: object) -> str:
    r"""Spell out the characters that a terminal would obey.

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


def console(stderr: bool = False) -> Console:
    """A console that reads no markup. A pipe gets lines of any length."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    """Print a line of the result."""
    console().print(printable(text), style=style)


def note(text: str, style: str | None = "dim") -> None:
    """Print progress or a warning, on standard error."""
    console(stderr=True).print(printable(text), style=style)


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
) -> None:
    """Print a table whose first ``text_columns`` are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        is_text = position < text_columns
        table.add_column(_cell(header), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def _cell(value: object) -> Text:
    return Text(printable(value).replace("\n", r"\n"))


def show_json(result: Any) -> None:
    """Print strict JSON. NumPy values become plain ones, and NaN and infinity null."""
    sys.stdout.write(json.dumps(_plain(result), indent=2, allow_nan=False) + "\n")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def records(frame: Any) -> list[dict[str, Any]]:
    """A pandas frame's rows, with its index if that has a name, ready for `show_json`."""
    return frame.reset_index(drop=frame.index.name is None).to_dict("records")
