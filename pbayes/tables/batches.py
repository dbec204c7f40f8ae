"""What the readers share: the caller's request, and rows of text held compactly."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes.errors import listed
from pbayes.tables import limits
from pbayes.tables.source import Source

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

_BATCH_CELLS = 2**18


@dataclass(frozen=True)
class Request:
    """What a caller wants of a reader; see `read_chunks`. Without `rows`, one whole table."""

    rows: int | None = None
    numeric: Collection[str] = ()
    text: Collection[str] = ()
    verbatim: Collection[str] = ()

    def batch_rows(self, width: int) -> int:
        """How many rows to parse at a time."""
        fitting = max(256, _BATCH_CELLS // width)
        return fitting if self.rows is None else min(self.rows, 8 * fitting)

    def check_size(self, source: Source, rows: int, columns: int) -> None:
        """Refuse a table past the limits. One that is streamed may have any number of rows."""
        rows = rows if self.rows is None else 0
        for count, limit, unit in [
            (columns, limits.MAX_COLUMNS, "columns"),
            (rows, limits.MAX_ROWS, "rows"),
            (rows * columns, limits.MAX_CELLS, "cells"),
        ]:
            if count > limit:
                raise source.error(
                    f"the table has at least {count:,} {unit}, and the limit is {limit:,}. "
                    f"Keep fewer {'rows or columns' if unit == 'cells' else unit}."
                )


@dataclass(frozen=True)
class Cells:
    """A column of text, as its different texts and an index into them for each row.

    Texts are judged and converted once each. They wait in one string, since a Python object
    for each would take several times the size of the file.
    """

    codes: NDArray[np.integer]
    packed: str

    @classmethod
    def of(cls, column: NDArray[np.object_]) -> "Cells":
        """Pack strings, none of which holds a NUL."""
        codes, texts = pd.factorize(column)
        return cls(codes.astype(np.min_scalar_type(len(texts))), "\0".join(texts.tolist()))

    @classmethod
    def join(cls, parts: Sequence["Cells"]) -> "Cells":
        """Columns end to end. A text may then be listed more than once."""
        starts = np.cumsum([0, *(part.packed.count("\0") + 1 for part in parts[:-1])])
        codes = [part.codes + start for part, start in zip(parts, starts, strict=True)]
        return cls(np.concatenate(codes), "\0".join(part.packed for part in parts))

    @property
    def texts(self) -> list[str]:
        """The texts that `codes` points to."""
        return self.packed.split("\0")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a file, column by column."""

    lines: NDArray[np.int64]
    columns: list[Cells]

    def line_of(self, cells: Cells, code: int) -> int:
        """The first line on which one of a column's texts stands."""
        return int(self.lines[np.argmax(cells.codes == code)])


def batched(rows: Iterable[Row], width: int, source: Source, request: Request) -> Iterator[Batch]:
    """Gather rows of one width, within the limits. A table needs at least one."""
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
        grid = np.fromiter(cells, object, len(cells)).reshape(-1, width)
        yield Batch(np.array(lines), [Cells.of(column) for column in grid.T])
    if not count:
        raise source.error("the table has column names but no rows. Check the export.")


def unique_names(names: Iterable[str], source: Source) -> list[str]:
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
