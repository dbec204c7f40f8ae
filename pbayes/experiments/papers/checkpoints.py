"""Keep the finished pieces of a long run, so that running it again repeats none of them."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pbayes
from pbayes._files import atomic_write

_FORMAT = ("pbayes-checkpoint", 1)


def fingerprint(*parts: Any) -> str:
    """A digest of text, numbers, arrays and lists of them."""
    return hashlib.sha256(json.dumps(parts, default=lambda a: a.tolist()).encode()).hexdigest()


def kept(
    folder: Path | None, inputs: Any, compute: Callable[[], NDArray[np.float64]]
) -> NDArray[np.float64]:
    """The result for these inputs from the folder, or else computed and put there.

    A file is named by a digest of the inputs, the format and the version of pbayes. So the folder
    is only a cache: a piece that is foreign, out of date or unreadable is computed again.
    """
    if folder is None:
        return compute()
    path = folder / f"{fingerprint(_FORMAT, pbayes.__version__, inputs)[:32]}.json"
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_text(encoding="utf-8"))
        if stored["digest"] == fingerprint(stored["values"]):
            return np.array(stored["values"], np.float64)
    values = compute()
    with atomic_write(path) as stream:
        json.dump({"digest": fingerprint(values), "values": values.tolist()}, stream)
    return values
