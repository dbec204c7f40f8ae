"""What the readers share: the caller's request, and rows of text held compactly."""

from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes.errors import listed
from pbayes.io.source import SourceFile
from pbayes.tables import limits

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


class UnendedCells(list[str]):
    """The cells of a file's last line, if that has no line end and so may have been cut short."""


_BATCH_CELLS = 2**15  # few enough to stay in the processor's cache
_CHUNK_CELLS = 2**21


@dataclass(frozen=True)
class Request:
    """What a caller wants of a reader. `read_chunks` describes the fields.

    Where `rows` is None, the whole table is wanted as one frame.
    """

    rows: int | None = None
    numeric: Collection[str] = ()
    text: Collection[str] = ()
    verbatim: Container[str] = ()

    def batch_rows(self, width: int) -> int:
        """How many rows to parse at a time."""
        if self.rows is None:
            return max(256, _BATCH_CELLS // width)
        return min(self.rows, max(256, _CHUNK_CELLS // width))

    def check_size(self, source: SourceFile, rows: int, columns: int) -> None:
        """Refuse a table past the limits. One that is streamed may have any number of rows."""
        if problem := limits.exceeded(rows if self.rows is None else 0, columns):
            raise source.error(f"the table has at least {problem}")


@dataclass(frozen=True)
class TextBatch:
    """Consecutive rows of a file, column by column.

    The cells of a column are joined by NUL, which no cell holds. A Python object for each would
    take several times the size of the file, and one string is translated in one call.
    """

    lines: NDArray[np.int64]
    columns: list[str]


def take_column(batches: Iterable[TextBatch]) -> str:
    """Remove the first column of each batch, so that its memory is freed, and join them."""
    return "\0".join([batch.columns.pop(0) for batch in batches])


def distinct(column: str) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's position among the different texts of a joined column, and those texts."""
    codes, texts = pd.factorize(np.array(column.split("\0"), dtype=object))
    return codes, texts.tolist()


def batched(
    rows: Iterable[Row], width: int, source: SourceFile, request: Request
) -> Iterator[TextBatch]:
    """Gather rows of one width into batches. A table without rows, or too large, is refused."""
    request.check_size(source, 0, width)
    rows, count = iter(rows), 0
    while True:
        lines, cells = [], []
        for line, row in islice(rows, request.batch_rows(width)):
            lines.append(line)
            cells += row
        if not lines:
            break
        count += len(lines)
        request.check_size(source, count, width)
        yield TextBatch(np.array(lines), ["\0".join(cells[i::width]) for i in range(width)])
    if not count:
        raise source.error("the table has column names but no rows. Check the export.")


def unique_names(names: Iterable[str], source: SourceFile) -> list[str]:
    """Strip names, call an empty one after its position, and number those that repeat."""
    given = [name.strip() or f"column_{i}" for i, name in enumerate(names, 1)]
    taken, copies, unique = set(given), dict.fromkeys(given, 0), []
    for name in given:
        copies[name] += 1
        if copies[name] > 1:
            while f"{name}_{copies[name]}" in taken:
                copies[name] += 1
            name = f"{name}_{copies[name]}"
            taken.add(name)
        unique.append(name)
    if renamed := [new for old, new in zip(given, unique, strict=True) if old != new]:
        source.warn(f"some column names repeat, so the later ones are called {listed(renamed)}.")
    return unique
