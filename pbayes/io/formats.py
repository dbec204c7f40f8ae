"""Find the format of an open file, and pass it to the reader of that format."""

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from types import ModuleType

import pandas as pd

from pbayes.errors import InputError
from pbayes.io import arff, delimited
from pbayes.io.batches import Request
from pbayes.io.options import option
from pbayes.io.source import SourceFile
from pbayes.io.text import read_lines

# The binary formats by their first bytes, and for each the extra and the package that it needs.
_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_EXTRAS = {"parquet": ("parquet", "pyarrow"), "xlsx": ("excel", "openpyxl")}
# The starts of files that users may mistake for tables.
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


def frames(source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    """Read a file in the format that the user named, or else that its content or name shows."""
    format = source.options.format or _binary_format(source)
    if format not in _EXTRAS:
        return _text_frames(source, request)
    _warn_of_unused_options(source, format)
    return reader(format, source.name).frames(source, request)


def reader(format: str, name: str) -> ModuleType:
    """The module that reads a binary format, or an error for the file ``name`` if it cannot."""
    extra, package = _EXTRAS[format]
    if not find_spec(package):
        raise InputError(
            f"{name}: reading {format} needs {package}: pip install 'pbayes[{extra}]'."
        )
    return import_module(f"pbayes.io.{format}")


def _binary_format(source: SourceFile) -> str:
    """The binary format that the first bytes show, or else the suffix of the file's name."""
    for start, description in _FOREIGN.items():
        if re.match(start, source.head):
            raise source.error(
                f"this is {description}. Save the table as CSV, TSV, ARFF, Parquet or xlsx."
            )
    for start, format in _SIGNATURES.items():
        if source.head.startswith(start):
            return format
    return _suffix(source)


def _text_frames(source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    """Read ARFF if a declaration follows the opening comments, and otherwise delimited text."""
    lines, format, sep = read_lines(source), source.options.format, source.options.sep
    if format is None:
        preamble = []
        for line in lines:
            preamble.append(line)
            if line.strip()[:1] not in "%" or len(preamble) > _LONGEST_PREAMBLE:
                break
        lines = chain(preamble, lines)
        if _suffix(source) == "arff" or any(map(_ARFF_START.match, preamble)):
            format = "arff"
    _warn_of_unused_options(source, format or "csv")
    if format == "arff":
        return arff.frames(lines, source, request)
    return delimited.frames(lines, sep or ("\t" if format == "tsv" else None), source, request)


def _warn_of_unused_options(source: SourceFile, format: str) -> None:
    for name, formats in _APPLIES_TO.items():
        if getattr(source.options, name) is not None and format not in formats:
            source.warn(f"{option(name)} does not apply to {format} files, and is ignored.")


def _suffix(source: SourceFile) -> str:
    return source.name.lower().removesuffix(".gz").rpartition(".")[2]
