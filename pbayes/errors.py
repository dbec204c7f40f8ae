"""What pbayes raises and warns with, and the phrases and checks that its messages share."""

import difflib
import inspect
import numbers
import warnings
from collections.abc import Collection, Iterable
from typing import Any


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class PbayesWarning(UserWarning):
    """A result was computed, but something about it deserves a look."""


def warn(message: str) -> None:
    """Give a `PbayesWarning` that points at the line from which pbayes was called."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pbayes."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PbayesWarning, stacklevel=level)


def listed(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names for a message, and count the rest.

    >>> listed(["a", "b", "c"], limit=2)
    "'a', 'b' and 1 more"
    """
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:59] + "…") for text in texts[:limit])
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit:,} more"


def counted(number: float, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "patch"), counted(2.5, "row")
    ('1 row', '1,200 patches', '2.5 rows')
    """
    ending = "" if number == 1 else "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{number:,.0f} {noun}{ending}" if number % 1 == 0 else f"{number:,.1f} {noun}{ending}"


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence with the known names that are nearest to a wrong one, or else with all of them.

    >>> suggestion("Priors", ["prior", "degree"])
    "Did you mean 'prior'?"
    >>> suggestion("depth", ["prior", "seed"])
    "Choose from 'prior', 'seed'."
    """
    by_folded_name = {option.casefold(): option for option in known}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded_name)
    if matches:
        return f"Did you mean {listed(by_folded_name[match] for match in matches)}?"
    return f"Choose from {listed(by_folded_name.values(), 20)}."


def check_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Refuse a setting that is not a whole number in range."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or value < low or (high is not None and value > high):
        span = f"at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Refuse a setting that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")
    return value
