"""Turn the bytes of a text file into lines. Unless its encoding is named, chardet finds it."""

import io
from collections.abc import Iterator
from functools import partial

import chardet

from pbayes.errors import listed
from pbayes.io.options import option
from pbayes.io.source import SourceFile

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LONGEST_LINE = 2**26


def read_lines(source: SourceFile) -> Iterator[str]:
    """The lines of a text file, with their line ends."""
    named, head = "utf-8" if source.decoded else source.options.encoding, source.head
    encoding = (
        named
        or chardet.detect(
            head, max_bytes=len(head), include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    )
    must_warn = encoding == "cp1252" and not named
    try:
        with io.TextIOWrapper(source.stream, encoding or "utf-8", newline="") as text:
            for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
                if "\0" in line:
                    raise source.error(
                        "a NUL character, so the file is binary or damaged. Export it again.",
                        number,
                    )
                if len(line) == _LONGEST_LINE:
                    raise source.error("too long to be a row. Is this a table?", number)
                if must_warn and not line.isascii():
                    must_warn = False
                    words = [word for word in line.replace(",", " ").split() if not word.isascii()]
                    source.warn(
                        f"not UTF-8, so read as Windows-1252, which gives {listed(words, 3)}. "
                        f"If that looks wrong, name the encoding with {option('encoding')}.",
                        number,
                    )
                # Joined files each bring a byte-order mark, and DOS ends a file with Ctrl-Z.
                yield "" if line == "\x1a" else line.lstrip("\ufeff")
    except UnicodeError:
        raise source.error(
            f"the text is not all {encoding or 'utf-8'}. The file may be binary or cut short. "
            f"If it is whole text, name its {option('encoding')}."
        ) from None
