"""What a spec may ask to have measured on an estimator's test rows, beyond the usual."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, check_choice
from pbayes.experiments.sweeps.choices import checked_labels, is_list, name_of, own
from pbayes.experiments.sweeps.grid import plain

Metric = Callable[[Any, Floats], Any]


def brier(labels: Integers, proba: Floats) -> float:
    """The mean over rows of the squared distance from the true class.

    >>> brier(np.array([0, 1]), np.array([[1.0, 0.0], [0.5, 0.5]]))
    0.25
    """
    return float(((proba - np.eye(proba.shape[1])[labels]) ** 2).sum(axis=1).mean())


#: The columns that each of the other built-in metrics adds, with their types.
_MEASURED = {
    "kl": {"kl": "float", "kl_noise": "float", "converged": "bool"},
    "seconds": {"seconds": "float"},
}


class Extras(NamedTuple):
    """Further metrics.

    Attributes
    ----------
    functions
        Those that are functions of the test rows' outcomes and predictions, by name.
    measured
        The names of the others: "kl" from the exact average, and the "seconds" of a fit.
    reference
        The estimator whose exact average "kl" is measured from, or None for each cell's own.
    """

    functions: Mapping[str, Metric] = {}
    measured: tuple[str, ...] = ()
    reference: Any = None

    @property
    def types(self) -> dict[str, str]:
        """The columns that they add to the results."""
        columns = {key: kind for name in self.measured for key, kind in _MEASURED[name].items()}
        return columns | dict.fromkeys(self.functions, "float")

    @property
    def digests(self) -> dict[str, str]:
        """What a resumed sweep must find unchanged."""
        given = {**self.functions, "kl": self.reference}
        return {name: own(name, x).digest for name, x in given.items() if x not in (brier, None)}

    def score(self, y: Any, predicted: Floats) -> dict[str, float]:
        """The value of each function."""
        scores = {}
        for name, function in self.functions.items():
            try:
                scores[name] = float(function(y, predicted))
            except Exception as error:  # the user's code can raise anything
                raise InputError(
                    f"The metric {name!r} failed with {error!r}. It is given the rows' classes as "
                    "numbers from 0 and a table of probabilities, or else their amounts and the "
                    "predicted means, and must give one number."
                ) from error
        return scores


def read_extras(given: Any, reference: Any, taken: set[str]) -> Extras:
    """A name or a function, a list of those, or a table from name to function."""
    if isinstance(given, Mapping):
        named = list(given.items())
    else:
        entries = given if is_list(given) else [given]
        named = [(name_of(entry) if callable(entry) else entry, entry) for entry in entries]
    functions, measured = {}, []
    for name, entry in named:
        if callable(entry) or check_choice("metric", entry, ["brier", *_MEASURED]) == "brier":
            functions[str(name)] = entry if callable(entry) else brier
        else:
            measured.append(entry)
    if named:
        checked_labels([plain(str(name)) for name, _ in named])
    reserved = taken | {"n_runs", *Extras(measured=tuple(measured)).types}
    for name in functions:
        if name in reserved or name.endswith(("_se", "_base")):
            raise InputError(f"The results have their own use for {name!r}. Give another name.")
    return Extras(functions, tuple(measured), reference)
