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
