"""What pbayes raises and warns with."""

from collections.abc import Iterable


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class PbayesWarning(UserWarning):
    """A result was computed, but something about it deserves a look."""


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
