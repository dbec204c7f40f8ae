"""Find a column by the name that a user gives it."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from pbayes.errors import InputError, suggestion


def column_name(label: Any, names: Sequence[str]) -> str:
    """The name that a column's label has in a `Frame`."""
    is_position = not isinstance(label, str) and f"x{label}" in names
    return f"x{label}" if is_position else str(label)


def match_name(name: str, names: Sequence[str]) -> str | None:
    """Find a name among others, or else the only one that reads the same but for its case."""
    if name in names:
        return name
    alike = [other for other in names if _as_read(other) == _as_read(name)]
    return alike[0] if len(alike) == 1 else None


def _as_read(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find_column(columns: Iterable[str], name: str, option: str) -> str:
    """The column that an option names, or an error that suggests the nearest."""
    names = list(columns)
    if (found := match_name(name.strip(), names)) is not None:
        return found
    raise InputError(f"{option}: the table has no column {name!r}. {suggestion(name, names)}")
