"""Split CSV, TSV and their kin into rows of text.

The standard library's parser does the splitting. That of pandas pads a short row without
a word, so that a truncated file would pass for a whole one.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import pandas as pd

from pbayes.errors import InputError, listed
from pbayes.io.batches import Request, Row, UnendedCells
from pbayes.io.layout import SAMPLE_ROWS, grid_frames
from pbayes.io.options import option
from pbayes.io.source import SourceFile
from pbayes.tables.numerals import NUMBERS, kind_of

_SEPARATORS = "\t,;|"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_LOOSE_COMMA = re.compile(r"(?<!\d),|,(?!\d)")


def frames(
    lines: Iterator[str], sep: str | None, source: SourceFile, request: Request
) -> Iterator[pd.DataFrame]:
    """Read delimited text, finding the separator if none is given."""
    skipped = source.options.skip_rows or 0
    head = list(islice(lines, 1))
    if head and (declared := _SEP_LINE.fullmatch(head[0])):  # Excel's way to name it
        sep, skipped = sep or declared[1], max(skipped, 1)
    lines = islice(chain(head, lines), skipped, None)
    while (line := next(lines, "")).isspace():
        skipped += 1
    sample = [line, *islice(lines, SAMPLE_ROWS)]
    sep = sep or _find_separator(sample, skipped + 1, source)
    return grid_frames(_rows(chain(sample, lines), sep, skipped + 1, source), sep, source, request)


def _rows(lines: Iterator[str], sep: str, number: int, source: SourceFile) -> Iterator[Row]:
    """Parse records, the first of which starts on line ``number``.

    The parser runs leniently, since its strict mode refuses padding after a quote.
    """
    # A cell may start with a quoted word, as in: "Weird Al" Yankovic. Escaping its first quote
    # keeps it as it is written. NUL serves as the escape character, since no line holds one.
    ends = re.escape(sep) + r"\r\n"
    quoted_word = re.compile(rf'(?<![^{ends}]) *+(?="[^"{ends}]++"(?!")[^{ends}]*[^\s{ends}])')
    record: list[str] = []

    def recorded(line: str) -> str:
        record.append(quoted_word.sub("\0", line))
        return record[-1]

    for line in lines:
        if '"' not in line and sep != " ":  # there is nothing to parse, and this is twice as fast
            cells = line.rstrip("\r\n").split(sep)
            yield number, cells if line.endswith(("\n", "\r")) else UnendedCells(cells)
            number += 1
            continue
        record.clear()
        # With one more line end, a quote left open on the last line also spans lines.
        unread = map(recorded, chain([line], lines, ["\n"]))
        try:
            cells = next(csv.reader(unread, delimiter=sep, skipinitialspace=True, escapechar="\0"))
        except csv.Error:
            raise source.error(
                f"a quoted cell runs on for more than {csv.field_size_limit():,} characters. "
                "Close its quote, or shorten it.",
                number,
            ) from None
        if len(record) > 1 and not _is_closed(record, sep):
            raise source.error(
                f"a quote is not closed in {listed([line.strip()])}. The file may be cut short. "
                'Within quotes, write a quote twice ("").',
                number,
            )
        yield number, cells if record[-1].endswith(("\n", "\r")) else UnendedCells(cells)
        number += len(record)


def _is_closed(record: list[str], sep: str) -> bool:
    """Whether a record of several lines is valid, and not a stray quote that swallowed rows."""
    unpadded = record if sep == " " else [line.replace(" ", "") for line in record]
    try:
        next(csv.reader(unpadded, delimiter=sep, escapechar="\0", strict=True))
    except csv.Error:
        return False
    return True


def _find_separator(lines: list[str], number: int, source: SourceFile) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    texts = [line.strip() for line in lines if line.strip()]
    with_commas = [text for text in texts if "," in text]
    if with_commas[:1] != texts[:1] and all(kind_of(text) in NUMBERS for text in with_commas):
        lines = [line.replace(",", "") for line in lines]  # one named column of numbers
    fits = {sep: _regularity(lines, sep, source) for sep in _SEPARATORS}
    best = [sep for sep, fit in fits.items() if fit == max(fits.values()) > (False, 0)]
    if not best:
        present = [sep for sep in _SEPARATORS if sep in lines[0]]
        return (present or [";" if with_commas else ","])[0]
    if len(best) > 1 and "," in best and not any(map(_LOOSE_COMMA.search, texts)):
        best.remove(",")  # only ever between digits
    if len(best) > 1 and best[0] != "\t":
        raise source.error(
            f"either of {listed(best)} may separate the cells of {listed(texts[:1])}. "
            f"Choose with {option('sep', best[0])} or {option('sep', best[1])}.",
            number,
        )
    return best[0]


def _regularity(lines: list[str], sep: str, source: SourceFile) -> tuple[bool, float]:
    """How well a separator fits, as a pair that sorts the best last.

    The first says whether it splits every row, and none into more cells than the top row. The
    second is the share of rows that have the commonest width, if many are split at all.
    """
    widths: Counter[int] = Counter()
    unread = iter(lines)
    with suppress(InputError):  # the wrong separator, or the sample ends within quotes
        widths.update(len(c) for _, c in _rows(unread, sep, 0, source) if any(map(str.strip, c)))
    total = widths.total() + sum(1 for _ in unread)
    split = [count for width, count in widths.items() if width > 1]
    if not 3 * sum(split) >= total > 0:
        return False, 0
    return sum(split) == total and next(iter(widths)) == max(widths), max(split) / total
