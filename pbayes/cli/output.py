"""Print results so that text from a table stays text, in a terminal and in a spreadsheet."""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Any

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from pbayes._text import printable
from pbayes.report.sections import Report, Table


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


def deliver(report: Report, as_json: bool, page: Path | None = None) -> None:
    """Write a report's page, if one is asked for, and print the report as text or as JSON."""
    try:
        if page:
            from pbayes.report.page import write_page

            write_page(report, page)
    finally:  # a page that cannot be written must not cost the results of a long run
        if as_json:
            sys.stdout.write(json.dumps(_plain(report.data), indent=2, allow_nan=False) + "\n")
        else:
            _show(report)


def _show(report: Report) -> None:
    say(report.title, "bold")
    for section in report.for_terminal():
        say()
        if section.heading:
            say(section.heading, "bold")
        for part in section.parts:
            if isinstance(part, Table):
                _show_table(part)
            else:
                say(str(part))


def _show_table(table: Table) -> None:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(table.headers):
        is_text = position < table.text_columns
        grid.add_column(_cell(header), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    console().print(grid)
    if table.footnote:
        say(table.footnote)


def _cell(value: object) -> Text:
    return Text(printable(value).replace("\n", r"\n"))


def _plain(value: Any) -> Any:
    """Make a value fit for strict JSON, in which NaN and infinity are null.

    A frame becomes a list of its rows, each with its index if that has a name.
    """
    if hasattr(value, "reset_index"):
        value = value.reset_index(drop=value.index.name is None).to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
