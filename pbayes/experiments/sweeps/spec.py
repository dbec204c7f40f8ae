"""Read and check a whole spec, so that nothing in it can fail once the work has begun."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pbayes.errors import InputError, check_integer
from pbayes.estimators.base import BasePatchClassifier
from pbayes.estimators.regressor import BayesianPatchRegressor
from pbayes.experiments.sweeps import estimators, patch_cells, voting_cells
from pbayes.experiments.sweeps.choices import (
    Setting,
    at_key,
    check_keys,
    checked_labels,
    is_list,
    one_of,
    read_axis,
    whole_number,
)
from pbayes.experiments.sweeps.grid import CellByCell, Choice, Grid, StackedCells, plain
from pbayes.experiments.sweeps.metrics import Extras, brier, read_extras
from pbayes.experiments.sweeps.results import METRICS, OF_A_REGRESSOR, Manifest
from pbayes.experiments.sweeps.sources import read_source

MOST_CELLS = 5_000_000

_KEYS = ("method", "data", "seeds", "folds", "metrics", "reference", "grid")


@dataclass(frozen=True)
class Spec:
    """A method, its grid, a problem for each data set, and the metrics that each cell gives.

    The grid's first axis is "data", whose values are positions among the problems.
    """

    method: str
    grid: Grid
    problems: Sequence[StackedCells | CellByCell]
    metrics: Mapping[str, str]
    #: By name, for the metrics that are the user's own. A distance has that of the reference.
    digests: Mapping[str, str] = field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        """What a folder must remember of the spec, to know it again."""
        labels, digests = {}, {"metrics": dict(self.digests)}
        for name, choices in self.grid.axes.items():
            labels[name] = [choice.label for choice in choices]
            digests[name] = {
                str(choice.label): choice.digest for choice in choices if choice.digest
            }
        return Manifest(self.method, labels, {k: v for k, v in digests.items() if v}, self.metrics)

    @property
    def has_own_code(self) -> bool:
        """Whether a metric, the reference or any value is the user's own object."""
        return bool(self.digests) or any(x.is_own for axis in self.grid.axes.values() for x in axis)


def read_spec(spec: str | os.PathLike[str] | Mapping[str, Any]) -> Spec:
    """Read a TOML file, or a dict with the same keys."""
    if isinstance(spec, Mapping):
        return _checked(spec, Path())
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"A spec is the path of a TOML file or a dict, not {type(spec).__name__}.")
    with at_key(os.fspath(spec)):
        try:
            content = tomllib.loads(Path(spec).read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            raise InputError("There is no such file. Name a spec, written in TOML.") from None
        except UnicodeDecodeError:
            raise InputError("This is not UTF-8 text, as TOML must be. Save it so.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"This is not valid TOML: {error}.") from None
        return _checked(content, Path(spec).parent)


def _checked(content: Mapping[str, Any], folder: Path) -> Spec:
    with at_key("method"):
        if "method" not in content:
            raise InputError(
                'It is missing. Begin with method = "patches", "bayesian" or "voting".'
            )
        name = one_of(METRICS)(content["method"]).value
    _check_places(content, name)
    axes = read_axes(content, name)
    is_regression = estimators.is_regression(name, content.get("grid", {}))
    metrics = OF_A_REGRESSOR if is_regression else METRICS[name]
    extras = _read_extras(content, name, is_regression, taken={"data", *axes, *metrics})
    if name == "voting" and voting_cells.gives_probabilities(Grid(axes), extras):
        metrics = {**metrics, "log_loss": "float"}
    forms = voting_cells.FORMS if name == "voting" else estimators.FORMS

    entries = content["data"] if is_list(content["data"]) else [content["data"]]
    if (size := Grid(axes).size * len(entries)) > MOST_CELLS:
        raise InputError(
            f"grid: there are {size:,} cells, and the limit is {MOST_CELLS:,}. Use fewer values "
            "or seeds, or split the sweep."
        )
    keys = [f"data[{i + 1}]" if len(entries) > 1 else "data" for i in range(len(entries))]
    data: list[Choice] = []
    problems: list[StackedCells | CellByCell] = []
    for key, entry in zip(keys, entries, strict=True):
        source = read_source(entry, folder, forms, key)
        with at_key(f"{key} ({source.name})"):
            if name == "voting":
                problems.append(voting_cells.load(source, Grid(axes), extras))
            else:
                problems.append(estimators.load(name, source, Grid(axes), extras, is_regression))
        data.append(Choice(source.name, len(data), source.digest()))
    with at_key("data"):
        axes = {"data": checked_labels(data)} | axes
    return Spec(name, Grid(axes), problems, {**metrics, **extras.types}, extras.digests)


def _settings(method: str, given: Mapping[str, Any]) -> tuple[dict[str, Setting], list[str]]:
    """The settings that get an axis, and the names of all that the method has."""
    if method == "voting":
        return voting_cells.SETTINGS, list(voting_cells.SETTINGS)
    return estimators.settings(method, given)


def _read_extras(
    content: Mapping[str, Any], method: str, is_regression: bool, taken: set[str]
) -> Extras:
    reference = content.get("reference")
    with at_key("metrics"):
        extras = read_extras(content.get("metrics", []), reference, taken, is_regression)
        if method == "voting" and {"coverage", "width_ratio", "log_loss"} & extras.types.keys():
            raise InputError(
                'A vote takes "kl", "seconds", "brier" and functions not named log_loss.'
            )
        if is_regression and brier in extras.functions.values():
            raise InputError("The Brier score is for classes, and these cells are regressors.")
    with at_key("reference"):
        if reference is not None and method == "voting":
            raise InputError("A vote is measured against exact.voting.average. Leave this out.")
        if reference is not None and not extras.needs_average:
            raise InputError('It serves "kl", "coverage" and "width_ratio". Add one to metrics.')
        if is_regression and not isinstance(reference, BayesianPatchRegressor | None):
            raise InputError("Give a BayesianPatchRegressor, from Python.")
        if not (is_regression or isinstance(reference, BasePatchClassifier | None)):
            raise InputError("Give a PatchClassifier or a BayesianPatchClassifier, from Python.")
    return extras


def _check_places(content: Mapping[str, Any], method: str) -> None:
    """Refuse keys that are unknown, missing, or known but in the wrong place."""
    given = content.get("grid", {})
    if not isinstance(given, Mapping):
        raise InputError("grid: it must be a table. Write [grid], and the settings below it.")
    _, settings = _settings(method, given)
    for key in content:
        if key in settings:
            raise InputError(f"{key}: this is a setting, so write it below [grid].")
    for key in given:
        if key in _KEYS:
            raise InputError(f"grid.{key}: this is not a setting, so write it above [grid].")
        if key not in settings and key in patch_cells.SETTINGS | voting_cells.SETTINGS:
            raise InputError(f"grid.{key}: the method {method!r} has no such setting.")
    check_keys(content, _KEYS)
    check_keys(given, settings, "grid.")
    if "data" not in content:
        raise InputError('data: it is missing. Write data = "file.csv", or a list of files.')


def read_axes(content: Mapping[str, Any], method: str) -> dict[str, tuple[Choice, ...]]:
    """An axis for each of a method's settings, and then those that results are averaged over."""
    axes, given = {}, content.get("grid", {})
    for key, setting in _settings(method, given)[0].items():
        with at_key(f"grid.{key}"):
            axes[key] = read_axis(given.get(key, setting.default), setting)
    if method == "voting" and "ordering" not in given:
        axes["ordering"] = (voting_cells.default_ordering(Grid(axes)),)
    with at_key("seeds"):
        seeds = content.get("seeds", 1)
        if not is_list(seeds):
            seeds = range(check_integer("A count", seeds, 1, MOST_CELLS))
        axes["seed"] = read_axis(seeds, Setting(whole_number(0, 2**32 - 1), 0))
    with at_key("folds"):
        if method != "voting":
            n_folds = check_integer("Their number", content.get("folds", 10), 2, MOST_CELLS)
            axes["fold"] = tuple(map(plain, range(n_folds)))
        elif "folds" in content:
            raise InputError("A vote has none: each example is decided before its label is seen.")
    return axes
