"""What a user can say about a file, and how a message asks for it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pbayes.errors import InputError, listed

Format = Literal["csv", "tsv", "arff", "parquet", "xlsx"]

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `pbayes.read_table`, checked. None leaves a choice to the file."""

    format: Format | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    missing: Any = None  # one marker or several, which are kept as a tuple of texts
    date_order: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.sep, str):
            object.__setattr__(self, "sep", _SEPARATOR_NAMES.get(self.sep, self.sep))
        if (given := self.missing) is not None:
            is_several = isinstance(given, Iterable) and not isinstance(given, str)
            object.__setattr__(self, "missing", tuple(map(str, given if is_several else [given])))
        sep, skipped = self.sep, self.skip_rows
        for name, is_valid, wanted in [
            ("format", self.format in get_args(Format), f"one of {listed(get_args(Format))}"),
            (
                "sep",
                isinstance(sep, str) and len(sep) == 1 and sep not in '"\r\n\0',
                "one character other than a quote, or 'tab' or 'space'",
            ),
            ("decimal", self.decimal in (".", ","), "'.' or ','"),
            ("encoding", _is_encoding(self.encoding), "a text encoding, such as 'cp1252'"),
            ("date_order", self.date_order in DATE_ORDERS, f"one of {listed(DATE_ORDERS)}"),
            ("header", isinstance(self.header, bool), "True or False"),
            ("skip_rows", isinstance(skipped, int) and 0 <= skipped < 2**31, "a count of lines"),
        ]:
            if getattr(self, name) is not None and not is_valid:
                raise InputError(
                    f"{name} ({_flag(name)}) must be {wanted}, not {getattr(self, name)!r}."
                )

    @property
    def markers(self) -> frozenset[str]:
        """The texts that mean a missing value in any column."""
        return frozenset(["", *map(str.strip, ("?",) if self.missing is None else self.missing)])


def _is_encoding(name: str | None) -> bool:
    try:
        b"text".decode(name or "", "replace")
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, value: object = ...) -> str:
    """An option as it is written in Python and on the command line.

    >>> print(option("sep", ";"), option("header", False), option("skip_rows"), sep="; ")
    sep=';' (--sep ';'); header=False (--no-header); skip_rows (--skip-rows)
    """
    if value is ...:
        return f"{name} ({_flag(name)})"
    if isinstance(value, bool):
        return f"{name}={value} ({_flag(name if value else f'no-{name}')})"
    return f"{name}={value!r} ({_flag(name)} {shlex.quote(str(value))})"
