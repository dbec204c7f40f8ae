"""Open a path, standard input or a file object, and give its uncompressed bytes."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pbayes.errors import InputError, warn
from pbayes.io.options import ReadOptions

SourceLike = str | os.PathLike[str] | IO[bytes] | IO[str]

_BLOCK_BYTES = 2**16
#: How much of a file shows its format and encoding. A stream's first rows wait for less.
_HEAD_BYTES, _STREAM_HEAD_BYTES = 2**24, 2**18


@dataclass(frozen=True)
class SourceFile:
    """An open, uncompressed file, with what the user said about it.

    Attributes
    ----------
    name
        What messages call the file.
    head
        Its first bytes, which `stream` has yet to give.
    decoded
        Whether the file was opened as text, in which case `stream` gives it as UTF-8.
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
        warn(self._placed(message, line))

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


@contextmanager
def open_source(source: SourceLike, options: ReadOptions, is_whole: bool) -> Iterator[SourceFile]:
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
        size = _HEAD_BYTES if is_whole or is_ours else _STREAM_HEAD_BYTES
        if is_ours and file.seekable():
            head = file.read(size)
            file.seek(0)
        else:
            head, file = _peek(_blocks(file, name), size)
        if head.startswith(b"\x1f\x8b"):
            head, file = _peek(_blocks(stack.enter_context(gzip.open(file)), name), size)
        if not head:
            raise InputError(f"{name} is empty. Check the export that made it.")
        yield SourceFile(name, options, head, file, decoded)


def _open(path: Path) -> IO[bytes]:
    try:
        return path.expanduser().open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the name and the folder.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _blocks(file: IO[Any] | gzip.GzipFile, name: str) -> Iterator[bytes]:
    """The bytes of a binary, text or gzip file, with its faults as `InputError`."""
    try:
        while block := file.read(_BLOCK_BYTES):
            yield block.encode() if isinstance(block, str) else block
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{name}: the gzip file is cut short or damaged. Copy it again.") from None
    except UnicodeError as error:
        raise InputError(f"{name} cannot be read as text: {error}. Open it in mode 'rb'.") from None


def _peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a stream that cannot seek, and a stream that still starts with them."""
    head = bytearray()
    while len(head) < size and (block := next(blocks, b"")):
        head += block
    return bytes(head), io.BufferedReader(_BlockReader(chain([bytes(head)], blocks)))


class _BlockReader(io.RawIOBase):
    """A binary file that gives some blocks end to end, and asks for each only when it is due."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
