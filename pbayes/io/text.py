"""Turn the bytes of a text file into lines. Unless its encoding is named, chardet finds it."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial

import chardet

from pbayes.errors import listed
from pbayes.io.options import option
from pbayes.io.source import BLOCK_BYTES, Source, as_stream

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LONGEST_LINE = 2**26


def read_lines(source: Source) -> Iterator[str]:
    """The lines of a text file, with their line ends."""
    with io.TextIOWrapper(as_stream(_utf8_blocks(source)), "utf-8", newline="") as text:
        for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
            if "\0" in line:
                raise source.error(
                    "a NUL character, so the file is binary or damaged. Export it again.", number
                )
            if len(line) == _LONGEST_LINE:
                raise source.error("too long to be a row. Is this a table?", number)
            # Files joined end to end each bring a byte-order mark, and DOS ends one with Ctrl-Z.
            yield "" if line == "\x1a" else line.lstrip("\ufeff")


def _utf8_blocks(source: Source) -> Iterator[bytes]:
    """The file recoded as UTF-8, a block at a time, so that a pipe need not be read to its end.

    Plain ASCII says nothing of the encoding, so that is found from the first block with more.
    """
    encoding = "utf-8" if source.decoded else source.options.encoding
    decoder, line = codecs.getincrementaldecoder(encoding or "ascii")(), 1
    try:
        while block := source.stream.read(BLOCK_BYTES):
            if encoding is None and (b"\0" in block or not block.isascii()):
                block += source.stream.read(BLOCK_BYTES)  # the telling line may end there
                encoding = _detect(block, line, source)
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block).encode()
            line += _count_lines(block)
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += _count_lines(error.object[: error.start])
        raise source.error(
            f"the text is not all {encoding}, or is cut short. "
            f"Name its encoding with {option('encoding')}.",
            line,
        ) from None


def _detect(block: bytes, line: int, source: Source) -> str:
    """The encoding of a block that starts on this line, with a warning if it is not Unicode."""
    # Judging by the first line beyond ASCII lets a later line in another encoding be refused.
    first = None if b"\0" in block else re.search(rb"[\x80-\xff][^\r\n]*[\r\n]?", block)
    sample = block[: first.end()] if first else block
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise source.error(
            "this is a binary file. Save the table as CSV, TSV, ARFF, Parquet or xlsx. "
            f"If it is text, name its {option('encoding')}."
        )
    if found == "cp1252" and first:
        cells = re.split(r"[,;\t|\r\n]", sample.decode(found, "replace"))
        example = next(cell.strip() for cell in cells if not cell.isascii())
        source.warn(
            f"not UTF-8, so read as Windows-1252, which gives {listed([example])}. "
            f"If that looks wrong, name the encoding with {option('encoding')}.",
            line + _count_lines(block[: first.start()]),
        )
    return found


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")
