"""Read a table from a file, whole or in chunks."""

import os
from collections.abc import Collection, Container, Iterable, Iterator
from pathlib import Path

import pandas as pd

from pbayes.errors import InputError
from pbayes.io import formats
from pbayes.io.arrays import TEXT
from pbayes.io.batches import Request
from pbayes.io.builtin import BUILT_IN
from pbayes.io.options import Format, ReadOptions
from pbayes.io.source import SourceLike, open_source
from pbayes.tables.amounts import mark_of_amounts
from pbayes.tables.dates import in_stated_order, looks_like_time
from pbayes.tables.numerals import looks_absent


def read_table(
    source: SourceLike,
    *,
    format: Format | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    missing: str | Iterable[str] | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    r"""Read CSV, TSV, ARFF, Parquet or xlsx, plain or gzipped, as people save them.

    Every option is found from the file unless it is given.

    Parameters
    ----------
    source
        A path, ``"-"`` for standard input, an open file, a folder of Parquet files, or
        ``"tic-tac-toe"``, which is built in.
    format
        ``"csv"``, ``"tsv"``, ``"arff"``, ``"parquet"`` or ``"xlsx"``.
    sep
        The character between cells, or ``"tab"`` or ``"space"``.
    decimal
        The decimal mark, ``"."`` or ``","``. The other one may group thousands.
    encoding
        The name of a text encoding, such as ``"cp1251"``.
    header
        Whether the first row names the columns. If not, they are ``column_1`` and so on.
    skip_rows
        The number of lines above the table, blank ones included.
    sheet
        The name of a worksheet, or its number from 1.
    missing
        The texts that mean a missing value, besides an empty cell. They replace the default:
        ``?`` anywhere, and ``NA``, ``null`` and the like among numbers, amounts or dates.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``. Dates that are written in this order become ISO text.
        By default they stay as typed, and a model finds their order from the whole column.

    Returns
    -------
    pandas.DataFrame
        With unique, stripped column names. Numbers are numeric, codes such as ``007`` stay text,
        and the nominal attributes of ARFF are categorical, in their declared order.

    Raises
    ------
    InputError
        If the file is absent, empty, binary, cut short, ragged, ambiguous or past the limits.

    Warns
    -----
    PbayesWarning
        If lines were left out, or a guess was needed that an option would settle.

    Examples
    --------
    >>> from io import StringIO
    >>> read_table(StringIO("code;price;country\n007;1.250,5;NA\n012;NA;DE\n"))
      code   price country
    0  007  1250.5      NA
    1  012     NaN      DE
    >>> read_table("tic-tac-toe").shape
    (958, 10)
    """
    options = ReadOptions(
        format, sep, decimal, encoding, header, skip_rows, sheet, missing, date_order
    )
    return read_whole(source, options)


def read_whole(
    source: SourceLike, options: ReadOptions, verbatim: Container[str] = ()
) -> pd.DataFrame:
    """Read as `read_table` does, but leave the ``verbatim`` columns as they are written."""
    [table] = _frames(source, options, Request(verbatim=verbatim))
    return table


def read_chunks(
    source: SourceLike,
    options: ReadOptions | None = None,
    rows: int = 50_000,
    *,
    numeric: Collection[str] = (),
    text: Collection[str] = (),
    verbatim: Collection[str] = (),
) -> Iterator[pd.DataFrame]:
    """Read a table of any length in bounded memory.

    Chunks may differ in dtypes, but `values.spell` gives for each cell what it gives for that
    cell of `read_table`. Where that depends on later rows, as for ``NA`` among numbers, chunks
    wait in a temporary file until the end; naming the column below avoids the wait. A fault in
    the file is raised when it is reached, which may be after some chunks.

    Parameters
    ----------
    source, options
        As for `read_table`.
    rows
        The most rows in a chunk. Those of a wide table have fewer.
    numeric, text
        Columns of delimited text or a worksheet whose type is known, and so is not inferred.
        In a numeric one ``NA`` is missing even beside other words; in a text one it is a level.
    verbatim
        Columns to keep as their exact text, with padding and missing markers.

    Yields
    ------
    pandas.DataFrame
        At least one chunk is given. Its index is the position of each row in the table.
    """
    if rows < 1:
        raise InputError(f"A chunk needs at least one row, not {rows}.")
    request = Request(rows, frozenset(numeric), frozenset(text), frozenset(verbatim))
    start = 0
    for chunk in _frames(source, options or ReadOptions(), request):
        chunk.index = pd.RangeIndex(start, start + len(chunk))
        start += len(chunk)
        yield chunk


def _frames(source: SourceLike, options: ReadOptions, request: Request) -> Iterator[pd.DataFrame]:
    if isinstance(source, str) and source in BUILT_IN and not Path(source).is_file():
        table = BUILT_IN[source]()
        size = request.rows or len(table)
        yield from (table[start : start + size].copy() for start in range(0, len(table), size))
        return
    if isinstance(source, str | Path) and _is_parquet_folder(Path(source)):
        source = formats.reader("parquet", str(source)).joined_parts(Path(source))
    is_whole = request.rows is None
    with open_source(source, options, is_whole) as opened:
        for frame in formats.frames(opened, request):
            for name in frame.columns if is_whole or options.date_order else ():
                if frame[name].dtype == TEXT and name not in request.verbatim:
                    frame[name] = _tidied(frame[name], options, is_whole)
            yield frame


def _tidied(column: pd.Series, options: ReadOptions, is_whole: bool) -> pd.Series:
    """A column of text with its dates in ISO spelling, if their order was stated.

    NA becomes missing among dates and among amounts such as $5, which only a whole column shows.
    """
    texts = [text for text in column.unique().tolist() if isinstance(text, str)]
    if is_whole and options.missing is None and (gaps := set(filter(looks_absent, texts))):
        others = [text for text in texts if text not in gaps]
        if others and (all(map(looks_like_time, others)) or mark_of_amounts(others)):
            column = column.mask(column.isin(gaps))
    if options.date_order and (iso := in_stated_order(texts, options.date_order)):
        column = column.map(iso).fillna(column)
    return column


def _is_parquet_folder(path: Path) -> bool:
    return os.path.isdir(path) and any(path.rglob("*.parquet"))  # noqa: PTH112, as it never raises
