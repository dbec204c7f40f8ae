"""Find a column by the name that a user gives it."""

from collections.abc import Iterable, Sequence
from typing import Any

from pbayes.errors import InputError, suggestion


def column_name(label: Any, names: Sequence[str]) -> str:
    """The name that a column's label has in a `Frame`."""
    is_position = not isinstance(label, str) and f"x{label}" in names
    return f"x{label}" if is_position else str(label)


def match_name(name: str, names: Sequence[str]) -> str | None:
    """Find a name among others, or else the only one that differs in case and padding alone."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(columns: Iterable[str], name: str, option: str) -> str:
    """The column that an option names, or an error that suggests the nearest."""
    names = list(columns)
    if (found := match_name(name.strip(), names)) is not None:
        return found
    raise InputError(f"{option}: the table has no column {name!r}. {suggestion(name, names)}")
