"""Read a table from a file, whole or in chunks: find its format, and call that reader."""

import re
from collections.abc import Collection, Container, Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pandas as pd

from pbayes.errors import InputError
from pbayes.io import arff, delimited
from pbayes.io.batches import Request
from pbayes.io.builtin import BUILT_IN
from pbayes.io.options import Format, ReadOptions, option
from pbayes.io.source import Source, SourceLike, open_source

# The formats that need an extra: their first bytes, the extra, and the package that it brings.
_BINARY = {
    "parquet": (rb"PAR1\x15", "parquet", "pyarrow"),
    "xlsx": (rb"PK\x03\x04", "excel", "openpyxl"),
}
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, but not with gzip",
    rb"%PDF-": "a PDF document",
    rb"(?i)\s*<(!doctype|html|\?xml|table)\b": "HTML or XML",
    rb'\s*(\[\s*)?\{\s*"': "JSON",
}
_APPLIES_TO = {
    "sep": ("csv", "tsv"),
    "decimal": ("csv", "tsv", "xlsx"),
    "encoding": ("csv", "tsv", "arff"),
    "header": ("csv", "tsv", "xlsx"),
    "skip_rows": ("csv", "tsv", "arff", "xlsx"),
    "sheet": ("xlsx",),
}
_ARFF_START = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)
_LONGEST_PREAMBLE = 10_000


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
) -> pd.DataFrame:
    r"""Read CSV, TSV, ARFF, Parquet or xlsx, plain or gzipped, as people save them.

    Every option is found from the file unless it is given.

    Parameters
    ----------
    source
        A path, ``"-"`` for standard input, an open file, or ``"tic-tac-toe"``, which is built in.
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
        ``?`` anywhere, and ``NA``, ``null`` and the like among numbers.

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
    if missing is not None:
        missing = tuple(map(str, missing)) if _is_several(missing) else (str(missing),)
    options = ReadOptions(format, sep, decimal, encoding, header, skip_rows, sheet, missing)
    return read_whole(source, options)


def read_whole(
    source: SourceLike, options: ReadOptions, verbatim: Container[str] = ()
) -> pd.DataFrame:
    """`read_table`, with some columns left as they are written."""
    [table] = _frames(source, options, Request(verbatim=verbatim))
    return table


def _is_several(markers: object) -> bool:
    return isinstance(markers, Iterable) and not isinstance(markers, str)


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
        At least one, indexed by the position of each row in the table.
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
    with open_source(source, options) as opened:
        yield from _binary_frames(opened, request) or _text_frames(opened, request)


def _warn_of_idle_options(source: Source, format: str) -> None:
    for name, formats in _APPLIES_TO.items():
        if getattr(source.options, name) is not None and format not in formats:
            source.warn(f"{option(name)} does not apply to {format} files, and is ignored.")


def _suffix(source: Source) -> str:
    return source.name.lower().removesuffix(".gz").rpartition(".")[2]


def _binary_frames(source: Source, request: Request) -> Iterator[pd.DataFrame] | None:
    """The frames of a Parquet file or a workbook, or None if the source is text."""
    format: str | None = source.options.format
    if format is None:
        for start, description in _FOREIGN.items():
            if re.match(start, source.head):
                raise source.error(
                    f"this is {description}. Save the table as CSV, TSV, ARFF, Parquet or xlsx."
                )
        signed = (name for name, (start, *_) in _BINARY.items() if re.match(start, source.head))
        format = next(signed, _suffix(source))
    if format not in _BINARY:
        return None
    _warn_of_idle_options(source, format)
    _, extra, package = _BINARY[format]
    if not find_spec(package):
        raise source.error(f"reading {format} needs {package}: pip install 'pbayes[{extra}]'.")
    return import_module(f"pbayes.io.{format}").frames(source, request)


def _text_frames(source: Source, request: Request) -> Iterator[pd.DataFrame]:
    lines, format, sep = source.lines(), source.options.format, source.options.sep
    if format is None:
        preamble = []
        for line in lines:
            preamble.append(line)
            if line.strip()[:1] not in "%" or len(preamble) > _LONGEST_PREAMBLE:
                break
        lines = chain(preamble, lines)
        if _suffix(source) == "arff" or any(map(_ARFF_START.match, preamble)):
            format = "arff"
    _warn_of_idle_options(source, format or "csv")
    if format == "arff":
        return arff.frames(lines, source, request)
    return delimited.frames(lines, sep or ("\t" if format == "tsv" else None), source, request)
