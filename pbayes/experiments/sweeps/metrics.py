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
    "coverage": {"coverage": "float", "converged": "bool"},
    "width_ratio": {"width_ratio": "float", "converged": "bool"},
    "seconds": {"seconds": "float"},
}
#: A regressor's ``coverage`` is that of new outcomes, so the one of its means has another column.
_MEASURED_IN_A_REGRESSOR = _MEASURED | {"coverage": {"mean_coverage": "float", "converged": "bool"}}
#: The columns that measure a cell against an exact average.
FROM_THE_AVERAGE = ("kl", "coverage", "mean_coverage", "width_ratio")


class Extras(NamedTuple):
    """Further metrics.

    Attributes
    ----------
    functions
        Those that are functions of the test rows' outcomes and predictions, by name.
    measured
        The names of the others: distances from the exact average, and the "seconds" of a fit.
    reference
        The estimator whose exact average those are measured from, or None for each cell's own.
    types
        The columns that they all add to the results, in the order in which they were asked for.
    """

    functions: Mapping[str, Metric] = {}
    measured: tuple[str, ...] = ()
    reference: Any = None
    types: Mapping[str, str] = {}

    @property
    def needs_average(self) -> bool:
        """Whether any is measured against an exact average."""
        return any(name in FROM_THE_AVERAGE for name in self.measured)

    @property
    def digests(self) -> dict[str, str]:
        """What a resumed sweep must find unchanged, by the column that depends on it."""
        given = {name: self.reference for name in FROM_THE_AVERAGE if name in self.types}
        given |= self.functions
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


def read_extras(given: Any, reference: Any, taken: set[str], is_regression: bool) -> Extras:
    """A name or a function, a list of those, or a table from name to function."""
    if isinstance(given, Mapping):
        named = list(given.items())
    else:
        entries = given if is_list(given) else [given]
        named = [(name_of(entry) if callable(entry) else entry, entry) for entry in entries]
    functions, measured, types, reserved = {}, [], {}, taken | {"n_runs"}
    for name, entry in named:
        if callable(entry) or check_choice("metric", entry, ["brier", *_MEASURED]) == "brier":
            functions[str(name)] = entry if callable(entry) else brier
            types[str(name)] = "float"
        else:
            columns = (_MEASURED_IN_A_REGRESSOR if is_regression else _MEASURED)[entry]
            measured.append(entry)
            types |= columns
            reserved |= columns.keys()
    if named:
        checked_labels([plain(str(name)) for name, _ in named])
    for name in functions:
        if name in reserved or name.endswith(("_se", "_base")):
            raise InputError(f"The results have their own use for {name!r}. Give another name.")
    return Extras(functions, tuple(measured), reference, types)
