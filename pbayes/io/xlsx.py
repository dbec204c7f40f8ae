"""Read a worksheet with openpyxl, as the rows of text that its CSV export would have."""

import datetime
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from pbayes.errors import InputError, listed
from pbayes.io.batches import Request, Row
from pbayes.io.layout import SAMPLE_ROWS, grid_frames
from pbayes.io.options import option
from pbayes.io.source import SourceFile
from pbayes.tables.values import spell

_LAST_ROW = 2**20  # of any worksheet


def frames(source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    """Read one sheet of a workbook."""
    with source.seekable() as stream, closing(_load(stream, source, formulas=False)) as book:
        sheet = _choose_sheet(book, source)
        with closing(_load(stream, source, formulas=True)) as twin:
            _check_formulas(sheet, twin[sheet.title], _asks_to_be_calculated(stream), source)
        with closing(_rows(sheet, source)) as rows:
            skipped = source.options.skip_rows or 0
            yield from grid_frames((row for row in rows if row[0] > skipped), None, source, request)


def _load(stream: IO[bytes], source: SourceFile, formulas: bool) -> Any:
    with _damage_reported(source), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and other decoration
        book = openpyxl.load_workbook(stream, read_only=True, data_only=not formulas)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # the size it claims is often wrong, and is never allocated
    return book


@contextmanager
def _damage_reported(source: SourceFile) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception:  # openpyxl lets through whatever its ZIP and XML parsers raise
        raise source.error(
            "the file is cut short or damaged, or is not an xlsx workbook. Save it again as xlsx "
            "or CSV. If it is a ZIP archive, unpack it."
        ) from None


def _choose_sheet(book: Any, source: SourceFile) -> Any:
    """The sheet that was asked for by name or number, or the first visible one with a table."""
    sheets, wanted = book.worksheets, source.options.sheet
    if wanted is not None:
        choices = {str(i): sheet for i, sheet in enumerate(sheets, 1)}
        choices |= {sheet.title: sheet for sheet in sheets}
        if str(wanted) not in choices:
            raise source.error(
                f"there is no sheet {wanted!r}. Give {option('sheet')} a number from 1, or one of "
                f"{listed((sheet.title for sheet in sheets), 20)}."
            )
        return choices[str(wanted)]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    samples = {sheet: islice(_rows(sheet, source), SAMPLE_ROWS) for sheet in visible}
    widths = {s: max((len(cells) for _, cells in samples[s]), default=0) for s in visible}
    filled = sorted(filter(widths.get, widths), key=lambda sheet: widths[sheet] == 1)  # notes last
    if not filled:
        raise source.error("every visible sheet is empty. Check the export that made the file.")
    if len(filled) > 1:
        source.warn(
            f"sheet {filled[0].title!r} is read, and not {listed(s.title for s in filled[1:])}. "
            f"Choose with {option('sheet')}."
        )
    return filled[0]


def _asks_to_be_calculated(stream: IO[bytes]) -> bool:
    """Whether the writer left the formulas to the reader. openpyxl says so of every workbook."""
    with zipfile.ZipFile(stream) as archive, suppress(KeyError):
        return b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    return False


def _check_formulas(values: Any, formulas: Any, may_hold_zeros: bool, source: SourceFile) -> None:
    """Refuse formulas that were never calculated, which would read as empty, or all as zero."""
    with _damage_reported(source):
        if not any(c.data_type == "f" for row in islice(formulas.rows, _LAST_ROW) for c in row):
            return
        empty, zero, has_values = None, None, False
        for rows in islice(zip(values.iter_rows(), formulas.iter_rows(), strict=True), _LAST_ROW):
            for cell, twin in zip(*rows, strict=True):
                if twin.data_type == "f" and cell.value is None and cell.data_type == "n":
                    empty = empty or twin.coordinate
                elif twin.data_type == "f":
                    zero, has_values = zero or twin.coordinate, has_values or cell.value != 0
    if place := empty or (zero if may_hold_zeros and not has_values else None):
        raise source.error(
            f"the formula in cell {place} was never calculated. "
            "Open the workbook in a spreadsheet program, and save it."
        )


def _rows(sheet: Any, source: SourceFile) -> Generator[Row, None, None]:
    """The rows that have any value, up to the last value of each."""
    decimal = source.options.decimal or "."
    with _damage_reported(source):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > _LAST_ROW:
                raise ValueError(number)
            end = len(values)
            while end and values[end - 1] is None:
                end -= 1
            if end:
                yield number, [_text(value, decimal) for value in values[:end]]


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return (spell(value) or "").replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return spell(value) or ""
    return "" if value is None else unescape(str(value))
