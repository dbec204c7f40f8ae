"""A report as data, which each command assembles once.

`pbayes.cli.output` prints it, and `pbayes.report.page` writes it as HTML. All its text is plain,
and each of those escapes it. Assembling a report draws nothing, and needs no Matplotlib.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """Rows of text under headers.

    Attributes
    ----------
    text_columns
        How many columns are aligned left. The others hold numbers, and are aligned right.
    terminal_rows
        The most rows that a terminal shows. A page shows them all.
    total, elsewhere
        If the rows are the first of a longer table, its length and a sentence on where to find it.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1
    terminal_rows: int | None = None
    total: int = 0
    elsewhere: str = ""

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[object]], text_columns: int = 1) -> Self:
        """Make a table from the cells under each header."""
        return cls(list(columns), list(zip(*columns.values(), strict=True)), text_columns)

    @classmethod
    def of_frame(cls, frame: "pd.DataFrame", formats: dict[str, str], **fields: Any) -> Self:
        """Make a table by a format string for each header, over the frame's columns and index."""
        records = frame.reset_index().to_dict("records")
        rows = [[text.format_map(record) for text in formats.values()] for record in records]
        return cls(list(formats), rows, **fields)

    def __len__(self) -> int:
        return len(self.rows)

    def cut_short(self) -> Self:
        """The table with only the rows that a terminal shows."""
        return replace(self, rows=self.rows[: self.terminal_rows])

    @property
    def footnote(self) -> str:
        """A line that counts the rows that are left out, if there are any.

        >>> Table(["n"], [[1], [2]], total=9, elsewhere="See -o.").footnote
        '… and 7 more. See -o.'
        """
        n_more = self.total - len(self.rows)
        return f"… and {n_more:,} more. {self.elsewhere}" if n_more > 0 else ""


@dataclass(frozen=True)
class Plot:
    """A picture and its caption, which a terminal leaves out.

    Attributes
    ----------
    name
        Unique within its report. It names the file, where the picture is saved by itself.
    description
        What it shows, for a reader who cannot see it.
    draw
        Sizes and fills a blank figure. It is called only when the picture is needed.
    """

    name: str
    description: str
    draw: Callable[["Figure"], None]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """Paragraphs, tables and plots under a heading. Whatever is empty is left out."""

    heading: str
    parts: Sequence[str | Table | Plot]


@dataclass(frozen=True)
class PageOnly:
    """A section that a terminal leaves out. It is built only when a page is written."""

    build: Callable[[], Section]


@dataclass(frozen=True)
class Report:
    """All that a command has to say.

    Attributes
    ----------
    data
        What ``--json`` prints. It may hold arrays, frames and dataclasses.
    background, conclusion
        What was worked on, and what came of it. A terminal starts with the background and ends
        with the conclusion, which so stays in view. On a page they change places.
    """

    title: str
    sections: Sequence[Section | PageOnly]
    data: Mapping[str, Any]
    background: Section | PageOnly | None = None
    conclusion: Section | None = None

    def for_terminal(self) -> list[Section]:
        """The sections in a terminal's order, without plots and with long tables cut short."""
        shown = []
        for section in [self.background, *self.sections, self.conclusion]:
            if isinstance(section, Section):
                parts = [part for part in section.parts if not isinstance(part, Plot)]
                parts = [part.cut_short() if isinstance(part, Table) else part for part in parts]
                shown.append(replace(section, parts=parts))
        return _with_content(shown)

    def for_page(self) -> list[Section]:
        """All the sections, in a page's order."""
        ordered = filter(None, [self.conclusion, *self.sections, self.background])
        built = [item.build() if isinstance(item, PageOnly) else item for item in ordered]
        return _with_content(built)


def _with_content(sections: list[Section]) -> list[Section]:
    """Leave out empty paragraphs and tables, and then the sections that have nothing left."""
    kept = [replace(section, parts=list(filter(None, section.parts))) for section in sections]
    return [section for section in kept if section.parts]


def short(number: float) -> str:
    """Write a number to three digits, without an exponent for ordinary sizes.

    >>> [short(x) for x in (0.01234, 2.5, 1234.5, 2.5e6, 3e9)]
    ['0.0123', '2.5', '1,234', '2,500,000', '3e+09']
    """
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def shortened(text: object, length: int) -> str:
    """Fit text from a table on one line of at most this length."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    return line if len(line) <= length else line[: length - 1] + "…"
