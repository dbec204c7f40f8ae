"""Decide which columns of text hold numbers, alike for a whole table and for its chunks.

What a cell means can depend on the rest of the file: ``NA`` is missing only if its column never
holds text, and ``1,234`` needs another number to show the decimal mark. So every batch is first
surveyed. A chunk is given out at once if no later row can change the spelling of its cells, and
otherwise waits in a temporary file, with those after it, until the survey is complete.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from pbayes.errors import listed
from pbayes.tables.arrays import number_array, text_array, without_markers
from pbayes.tables.batches import Batch, Cells, Request
from pbayes.tables.numerals import NUMBERS, Kind, all_plain, kind_of, plain
from pbayes.tables.options import option
from pbayes.tables.source import Source

_STRAY_TEXTS = 2  # a column with no more different texts than this, and
_MANY_NUMBERS = 4  # with this many different numbers, was probably meant to be numeric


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

    @property
    def is_text(self) -> bool:
        """Whether it is text, whatever comes later."""
        return self.declared_text or (Kind.TEXT in self.first and not self.declared_numeric)

    @property
    def is_numeric(self) -> bool:
        """Whether it is numeric, if nothing new comes later."""
        if self.is_text or self.declared_numeric or not self.first:
            return not self.is_text
        needed = NUMBERS - {Kind.WHOLE} if Kind.EXPONENT in self.first else NUMBERS
        return not needed.isdisjoint(self.first)


class _Survey:
    """The evidence about a table's columns and its decimal mark."""

    def __init__(self, names: list[str], sep: str | None, source: Source, request: Request) -> None:
        self.source, self.request, self.sep = source, request, sep
        self.markers = source.options.markers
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
            return {Kind.EITHER: Kind.POINT, Kind.COMMA: Kind.TEXT}.get(kind, kind)
        return kind

    def _is_plain(self, texts: list[str]) -> bool:
        return self.source.options.decimal != "," and all_plain(texts)

    def add(self, batch: Batch) -> bool:
        """Take in a batch, and say whether the spelling of all its cells is final."""
        pairs = zip(self.columns, batch.columns, strict=True)
        is_final = [self._add(column, cells, batch) for column, cells in pairs]
        return all(is_final)

    def _add(self, column: _Column, cells: Cells, batch: Batch) -> bool:
        if column.declared_text or (column.is_text and len(column.words) > _STRAY_TEXTS):
            return True
        texts = list(map(str.strip, cells.texts))
        known = [text for text in texts if text not in self.markers]
        if Kind.POINT in column.first and self._is_plain(known):
            column.numbers.update(known[: _MANY_NUMBERS * (len(column.numbers) < _MANY_NUMBERS)])
            return True
        kinds = set()
        for code, text in enumerate(texts):
            if text in self.markers:
                continue
            kinds.add(kind := self._kind(text))
            if kind not in column.first:
                column.first[kind] = _Example(batch.line_of(cells, code), text)
            if kind in NUMBERS and len(column.numbers) < _MANY_NUMBERS:
                column.numbers.add(text)
            if kind is Kind.TEXT and len(column.words) <= _STRAY_TEXTS:
                column.words.add(text)
        if column.is_text:
            return True
        if Kind.EITHER in kinds and Kind.POINT not in column.first:
            return column.declared_numeric and Kind.COMMA in column.first
        return column.declared_numeric or self._is_plain(known)

    def _first(self, kind: Kind) -> _Example | None:
        found = (c.first[kind] for c in self.columns if c.is_numeric and kind in c.first)
        return min(found, default=None)

    def finish(self) -> None:
        """Settle the decimal mark, and report the columns that a stray word kept as text."""
        point, comma, either = map(self._first, (Kind.POINT, Kind.COMMA, Kind.EITHER))
        remedy = f"Choose with {option('decimal', ',')} or {option('decimal', '.')}."
        if point and comma:
            raise self.source.error(
                f"{listed([comma.text])} has a decimal comma, but {listed([point.text])} on line "
                f"{point.line} has a decimal point. {remedy}",
                comma.line,
            )
        if either and not point and not comma:
            if self.sep != ",":
                raise self.source.error(
                    f"{either.text!r} may be {plain(either.text, ',')} or "
                    f"{plain(either.text, '.')}, and no other number shows which. {remedy}",
                    either.line,
                )
            self.source.warn(
                f"{either.text!r} is read as {plain(either.text, '.')}. "
                f"If the comma is a decimal mark, pass {option('decimal', ',')}.",
                either.line,
            )
        self.decimal = "," if comma else "."
        for column in self.columns:
            is_stray = len(column.words) <= _STRAY_TEXTS and len(column.numbers) >= _MANY_NUMBERS
            if is_stray and column.is_text:
                line, text = column.first[Kind.TEXT]
                self.source.warn(
                    f"{listed([text])} makes column {column.name!r} text, though it holds numbers. "
                    f"If it means a missing value, name it with {option('missing')}.",
                    line,
                )

    def frame(self, batches: list[Batch]) -> pd.DataFrame:
        """Convert batches by the evidence so far, emptying them on the way to save memory."""
        arrays = {
            column.name: self._array(column, Cells.join([b.columns.pop(0) for b in batches]))
            for column in self.columns
        }
        return pd.DataFrame(arrays, copy=False)

    def _array(self, column: _Column, cells: Cells) -> Any:
        if column.name in self.request.verbatim:
            return text_array(cells.texts, cells.codes)
        texts = [None if text in self.markers else text for text in map(str.strip, cells.texts)]
        if not column.is_numeric:
            array = text_array(texts, cells.codes)
        else:
            decimal = self.decimal or ("," if Kind.COMMA in column.first else ".")
            if decimal == "," or not all_plain(list(filter(None, texts))):
                texts = [text and self._respell(text, decimal) for text in texts]
            build = text_array if Kind.TEXT in column.first else number_array
            array = build(texts, cells.codes)
        missing = self.source.options.missing
        return without_markers(array, missing) if missing else array

    def _respell(self, text: str, decimal: str) -> str | None:
        """A cell of a numeric column as programs write it."""
        kind = self._kind(text)
        if kind is Kind.ABSENT:
            return None
        if kind in (Kind.EXPONENT, Kind.INFINITY):
            return repr(float(text))
        marks = {Kind.POINT: ".", Kind.COMMA: ","}
        return plain(text, marks.get(kind, decimal)) if kind in NUMBERS else text


def typed_frames(
    names: list[str], batches: Iterable[Batch], sep: str | None, source: Source, request: Request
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
