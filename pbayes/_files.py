"""Write a file completely or not at all, and read back a versioned JSON document."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pbayes.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a UTF-8 text file that replaces ``path`` only when the block ends without an error."""
    try:
        with _through_a_draft(path) as stream:
            yield stream
    except OSError as error:
        # A full disk names no file, and the draft's name would mean nothing to the user.
        if error.errno is None or not str(error.filename or ".tmp").endswith(".tmp"):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextmanager
def _through_a_draft(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device cannot be replaced, and a folder fails here with the right error.
        with Path(path).open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return

    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def read_document(
    path: str | os.PathLike[str], format: str, newest: int, what: str, remedy: str
) -> dict[str, Any]:
    """A JSON file of this ``format``, in any version up to the ``newest``.

    The error for another file says that it is not ``what``, and gives the ``remedy``.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"format": found, "version": version} if found == format and type(version) is int:
            if version > newest:
                raise InputError(
                    f"{path} has version {version}, and this pbayes reads up to {newest}. "
                    "Upgrade pbayes."
                )
            if version >= 1:
                return document
    raise InputError(f"{path} is damaged or cut short, or is not {what}. {remedy}")
