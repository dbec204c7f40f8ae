"""Decide which columns of text hold numbers, alike for a whole table and for its chunks.

What a cell means can depend on the rest of the file: ``NA`` is missing only if its column never
holds text, and ``1,234`` needs another number to show the decimal mark. So every batch is first
surveyed. A chunk is given out at once if no later row can change the spelling of its cells, and
otherwise waits in a temporary file, with those after it, until the survey is complete.
"""

import pickle
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from pbayes.errors import listed
from pbayes.io.arrays import number_array, text_array, without_markers
from pbayes.io.batches import Request, TextBatch, distinct, take_column
from pbayes.io.options import option
from pbayes.io.source import SourceFile
from pbayes.tables.numerals import NUMBERS, Kind, is_plain, kind_of, plain, shapes
from pbayes.tables.values import spell

# A column with so few different words and so many different numbers was probably meant as numbers.
_STRAY_TEXTS = 2
_MANY_NUMBERS = 4
_MOST_LEVELS_COMPARED = 1000  # a column with more holds names or free text


class _Example(NamedTuple):
    line: int
    text: str


@dataclass
class _Column:
    """What has been seen of a column: the first cell of each kind, and a few different ones."""

    name: str
    declared_numeric: bool
    declared_text: bool
    first: dict[Kind, _Example] = field(default_factory=dict)
    numbers: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    gaps: set[str] = field(default_factory=set)  # the cells that are missing if it is numeric

    @property
    def is_text(self) -> bool:
        """Whether the column is text, whatever later rows hold."""
        return self.declared_text or (Kind.TEXT in self.first and not self.declared_numeric)

    @property
    def is_numeric(self) -> bool:
        """Whether the column is numeric, provided that later rows hold nothing new."""
        if self.is_text or self.declared_numeric or not self.first:
            return not self.is_text
        needed = NUMBERS - {Kind.WHOLE} if Kind.EXPONENT in self.first else NUMBERS
        return not needed.isdisjoint(self.first)


class _Survey:
    """The evidence about a table's columns and its decimal mark."""

    def __init__(
        self, names: list[str], sep: str | None, source: SourceFile, request: Request
    ) -> None:
        self.source, self.request, self.sep = source, request, sep
        self.markers = source.options.markers
        self.digitless_markers = {m for m in self.markers if not any(map(str.isdigit, m))}
        self.decimal = source.options.decimal
        self.columns = [
            _Column(name, name in request.numeric, name in request.text or name in request.verbatim)
            for name in names
        ]

    def _kind(self, text: str) -> Kind:
        """The kind of a cell, given what the options and the separator rule out."""
        kind, stated = kind_of(text), self.source.options.decimal
        if kind is Kind.ABSENT and self.source.options.missing is not None:
            return Kind.TEXT
        if stated and kind in (Kind.POINT, Kind.COMMA, Kind.EITHER):
            wanted = Kind.POINT if stated == "." else Kind.COMMA
            return wanted if kind in (wanted, Kind.EITHER) else Kind.TEXT
        if self.sep != ";" and "," not in text:  # only semicolons hint at points as thousands
            if kind is Kind.EITHER:
                return Kind.POINT
            if text.count(".") == 3:  # 192.168.100.200
                return Kind.TEXT
        return kind

    def _blanked(self, cells: str) -> str:
        """Empty the cells whose marker has a digit, since their shapes would hide them."""
        if self.digitless_markers == self.markers:
            return cells
        return "\0".join(["" if c.strip() in self.markers else c for c in cells.split("\0")])

    def add(self, batch: TextBatch) -> bool:
        """Take in a batch, and say whether the spelling of all its cells is final."""
        pairs = zip(self.columns, batch.columns, strict=True)
        is_final = [self._add(column, cells, batch) for column, cells in pairs]
        return all(is_final)

    def _add(self, column: _Column, cells: str, batch: TextBatch) -> bool:
        """Take in one column of a batch, and say whether the spelling of its cells is final."""
        if column.declared_text or (column.is_text and len(column.words) > _STRAY_TEXTS):
            return True
        kinds = {}
        for shape in shapes(self._blanked(cells)):
            if (text := shape.strip()) not in self.digitless_markers:
                kinds[text] = self._kind(text)
            if kinds.get(text, Kind.ABSENT) is Kind.ABSENT:
                column.gaps.add(shape)
        seen = set(kinds.values())
        wants_numbers = len(column.numbers) < _MANY_NUMBERS and seen & NUMBERS
        if wants_numbers or Kind.TEXT in seen or seen - column.first.keys():
            self._note_examples(column, cells.split("\0"), batch)

        if column.is_text:
            return True
        if not column.declared_numeric:
            return all(map(is_plain, kinds)) and seen <= {Kind.WHOLE, Kind.POINT}
        marks = column.first.keys() & {Kind.POINT, Kind.COMMA}
        return len(marks) == 1 or not (marks or Kind.EITHER in seen)

    def _note_examples(self, column: _Column, cells: list[str], batch: TextBatch) -> None:
        for cell in dict.fromkeys(cells):
            if (text := cell.strip()) in self.markers:
                continue
            kind = self._kind(text)
            if kind not in column.first:
                column.first[kind] = _Example(int(batch.lines[cells.index(cell)]), text)
            if kind in NUMBERS and len(column.numbers) < _MANY_NUMBERS:
                column.numbers.add(text)
            if kind is Kind.TEXT and len(column.words) <= _STRAY_TEXTS:
                column.words.add(text)

    def _first(self, kind: Kind) -> _Example | None:
        """The earliest cell of this kind in any numeric column."""
        found = (c.first[kind] for c in self.columns if c.is_numeric and kind in c.first)
        return min(found, default=None)

    def finish(self) -> None:
        """Settle the decimal mark, once every batch has been added."""
        point, comma, either = map(self._first, (Kind.POINT, Kind.COMMA, Kind.EITHER))
        remedy = f"Choose with {option('decimal', ',')} or {option('decimal', '.')}."
        if point and comma:
            raise self.source.error(
                f"{listed([comma.text])} has a decimal comma, but {listed([point.text])} on line "
                f"{point.line} seems to have a decimal point. {remedy}",
                comma.line,
            )
        unclear = None if point or comma else either
        if unclear and self.sep != ",":
            raise self.source.error(
                f"{unclear.text!r} may be {plain(unclear.text, ',')} or "
                f"{plain(unclear.text, '.')}, and no other number shows which. {remedy}",
                unclear.line,
            )
        guessed = None if self.decimal else unclear or comma
        self.decimal = self.decimal or ("," if comma else ".")
        if guessed and self.sep == ",":  # a quoted "1,2" may also be a list
            self.source.warn(
                f"{guessed.text!r} is read as {plain(guessed.text, self.decimal)}. {remedy}",
                guessed.line,
            )
        self._report_strays()

    def _report_strays(self) -> None:
        """Name the columns of numbers that a stray word kept as text."""
        for column in self.columns:
            is_stray = len(column.words) <= _STRAY_TEXTS and len(column.numbers) >= _MANY_NUMBERS
            if is_stray and column.is_text:
                line, text = column.first[Kind.TEXT]
                self.source.warn(
                    f"{listed([text])} makes column {column.name!r} text, though it holds numbers. "
                    f"If it means a missing value, name it with {option('missing')}.",
                    line,
                )

    def _report_lookalikes(self, name: str, texts: list[str | None]) -> None:
        """Name two words that differ only in case, a closing period or a no-break space."""
        by_look: dict[str, str] = {}
        for level in filter(None, map(spell, texts)):
            look = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
            if len(look) > 2 and by_look.setdefault(look, level) != level:  # "Aa" may not be "AA"
                self.source.warn(
                    f"column {name!r} has {listed([by_look[look]])} and {listed([level])}, which "
                    "count as different values. If they are one, spell them alike."
                )
                return

    def frame(self, batches: list[TextBatch]) -> pd.DataFrame:
        """Convert batches by the evidence so far, emptying them on the way to save memory."""
        arrays = {column.name: self._array(column, take_column(batches)) for column in self.columns}
        return pd.DataFrame(arrays, copy=False)

    def _array(self, column: _Column, cells: str) -> Any:
        if column.name in self.request.verbatim:
            return text_array(cells.split("\0"))
        decimal = self.decimal or ("," if Kind.COMMA in column.first else ".")
        if column.is_numeric and Kind.TEXT not in column.first:
            cells = f"\0{self._blanked(cells)}\0"
            for gap in [*column.gaps] * 2:  # twice, since neighbours share the NUL between them
                cells = cells.replace(f"\0{gap}\0", "\0nan\0")
            array = number_array(plain(cells[1:-1], decimal))
        else:
            codes, texts = distinct(cells)
            levels = [None if text in self.markers else text for text in map(str.strip, texts)]
            if column.is_numeric:  # by declaration, in spite of some words
                levels = [level and self._respell(level, decimal) for level in levels]
            elif self.request.rows is None and len(levels) <= _MOST_LEVELS_COMPARED:
                self._report_lookalikes(column.name, levels)
            array = text_array(levels, codes)
        missing = self.source.options.missing
        return without_markers(array, missing) if missing else array

    def _respell(self, text: str, decimal: str) -> str | None:
        kind = self._kind(text)
        if kind in (Kind.EXPONENT, Kind.INFINITY):
            return repr(float(text))
        return plain(text, decimal) if kind in NUMBERS else None if kind is Kind.ABSENT else text


def typed_frames(
    names: list[str],
    batches: Iterable[TextBatch],
    sep: str | None,
    source: SourceFile,
    request: Request,
) -> Iterator[pd.DataFrame]:
    """Turn batches of text into one frame, or into a frame each if chunks were requested."""
    survey = _Survey(names, sep, source, request)
    if request.rows is None:
        batches = list(batches)
        for batch in batches:
            survey.add(batch)
        survey.finish()
        yield survey.frame(batches)
        return

    with ExitStack() as stack:
        spool, waiting = None, 0
        for batch in batches:
            if survey.add(batch) and spool is None:
                yield survey.frame([batch])
            else:
                spool = spool or stack.enter_context(tempfile.TemporaryFile())
                pickle.dump(batch, spool)  # nameless, and read back only by this process
                waiting += 1
        survey.finish()
        if spool is not None:
            spool.seek(0)
            for _ in range(waiting):
                yield survey.frame([pickle.load(spool)])
