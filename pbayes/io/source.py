"""Open a path, standard input or a file object, and give its bytes or its lines."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.io.options import ReadOptions, option

SourceLike = str | os.PathLike[str] | IO[bytes] | IO[str]

_BLOCK = 2**16
_LONGEST_LINE = 2**26
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1e]")
# A byte-order mark, or else the zero bytes of two ASCII characters in UTF-16.
_MARKS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"\xef\xbb\xbf": "utf-8-sig",
    rb"[\t-~]\0[\t-~]\0": "utf-16-le",
    rb"\0[\t-~]\0[\t-~]": "utf-16-be",
}


@dataclass(frozen=True)
class Source:
    """An open, uncompressed file, with what the user said about it.

    Attributes
    ----------
    name
        What messages call it.
    head
        Its first bytes, which `stream` has yet to give.
    decoded
        Whether it came as text, and so is UTF-8 now.
    """

    name: str
    options: ReadOptions
    head: bytes
    stream: IO[bytes]
    decoded: bool = False

    def error(self, message: str, line: int | None = None) -> InputError:
        """An error that says where in the file it arose."""
        return InputError(self._placed(message, line))

    def warn(self, message: str, line: int | None = None) -> None:
        """Warn about a guess, or about something that was left out."""
        warnings.warn(self._placed(message, line), PbayesWarning, stacklevel=2)

    def _placed(self, message: str, line: int | None) -> str:
        return f"{self.name}: {message}" if line is None else f"{self.name}, line {line}: {message}"

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The bytes with random access: a pipe or a gzip file is copied to a temporary file."""
        if self.stream.seekable():
            yield self.stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self.stream, copy)
            copy.seek(0)
            yield copy

    def lines(self) -> Iterator[str]:
        """The lines of a text file, with their line ends."""
        marked = (name for mark, name in _MARKS.items() if re.match(mark, self.head))
        encoding = "utf-8" if self.decoded else self.options.encoding or next(marked, None)
        start = self.head.decode(encoding or "latin-1", "replace")
        if len(_CONTROL.findall(start)) > max(1, len(start) // 32):
            raise self.error(
                "this is a binary file. Save the table as CSV, TSV, ARFF, Parquet or xlsx."
            )
        # Latin-1 keeps every byte, so an unmarked file can be decoded line by line.
        with io.TextIOWrapper(self.stream, encoding or "latin-1", newline="") as text:
            lines: Iterable[str] = iter(partial(text.readline, _LONGEST_LINE), "")
            try:
                for number, line in enumerate(lines if encoding else self._unmarked(lines), 1):
                    if "\0" in line:
                        raise self.error(
                            "a NUL character, so the file is binary or damaged. Export it again.",
                            number,
                        )
                    if encoding and not line.isascii():
                        line.encode()  # refuses the lone surrogates that some codecs let through
                    if len(line) == _LONGEST_LINE:
                        raise self.error("too long to be a row. Is this a table?", number)
                    # Files joined end to end each bring a mark, and DOS ends one with Ctrl-Z.
                    yield "" if line == "\x1a" else line.lstrip("\ufeff")
            except UnicodeError:
                raise self._undecodable(encoding) from None

    def _undecodable(self, encoding: str | None, line: int | None = None) -> InputError:
        remedy = f"Name its encoding with {option('encoding')}."
        return self.error(f"the text is not all {encoding}, or is cut short. {remedy}", line)

    def _unmarked(self, lines: Iterable[str]) -> Iterator[str]:
        """Decode as UTF-8, or as Windows-1252 if the first line beyond ASCII is not UTF-8."""
        encoding = None
        for number, line in enumerate(lines, 1):
            if line.isascii():
                yield line
                continue
            raw, is_first = line.encode("latin-1"), encoding is None
            fitting = "utf-8" if _is_utf8(raw) else "cp1252"
            encoding, line = encoding or fitting, raw.decode(fitting, "replace")
            if fitting != encoding or (fitting == "cp1252" and "\ufffd" in line):
                raise self._undecodable(encoding, number)
            if is_first and encoding == "cp1252":
                word = next(word for word in re.split(r"[,;\t|]", line) if not word.isascii())
                self.warn(
                    f"not UTF-8, so read as Windows-1252, which gives {listed([word.strip()])}. "
                    f"If that looks wrong, name the encoding with {option('encoding')}.",
                    number,
                )
            yield line


def _is_utf8(raw: bytes) -> bool:
    try:
        raw.decode()
    except UnicodeError:
        return False
    return True


@contextmanager
def open_source(source: SourceLike, options: ReadOptions) -> Iterator[Source]:
    """Open a source and unwrap gzip. A file object that was passed in is left open."""
    with ExitStack() as stack:
        file: Any
        if isinstance(source, str) and source == "-":
            name, file = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            name, file = os.fspath(source), stack.enter_context(_open(Path(source)))
        elif hasattr(source, "read"):
            name, file = str(getattr(source, "name", "the file")), source
        else:
            raise InputError(f"Expected a path or an open file, not {type(source).__name__}.")

        decoded = isinstance(file.read(0), str)
        is_ours = source != "-" and file is not source
        if is_ours and file.seekable():
            head = file.read(_BLOCK)
            file.seek(0)
        else:
            head, file = _peek(_blocks(file, name))
        if head.startswith(b"\x1f\x8b"):
            head, file = _peek(_blocks(stack.enter_context(gzip.open(file)), name))
        if not head:
            raise InputError(f"{name} is empty. Check the export that made it.")
        yield Source(name, options, head, file, decoded)


def _open(path: Path) -> IO[bytes]:
    try:
        return path.expanduser().open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the name and the folder.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _blocks(file: IO[Any] | gzip.GzipFile, name: str) -> Iterator[bytes]:
    try:
        while block := file.read(_BLOCK):
            yield block.encode() if isinstance(block, str) else block
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{name}: the gzip file is cut short or damaged. Copy it again.") from None
    except UnicodeError as error:
        raise InputError(f"{name} cannot be read as text: {error}. Open it in mode 'rb'.") from None


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a stream that cannot seek, and a stream that still starts with them."""
    head = b""
    while len(head) < _BLOCK and (block := next(blocks, b"")):
        head += block
    return head, io.BufferedReader(_Joined(chain([head], blocks)))


class _Joined(io.RawIOBase):
    """Blocks of bytes, end to end."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
