"""The settings of sweeps over estimators, and the choice between stacked and single cells."""

import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from numpyro.infer.autoguide import AutoGuide
from sklearn.base import is_classifier, is_regressor

from pbayes.errors import InputError, check_choice
from pbayes.estimators.base import PatchEstimator
from pbayes.estimators.bayesian import BayesianPatchClassifier
from pbayes.estimators.regressor import BayesianPatchRegressor
from pbayes.estimators.sequential import PatchClassifier
from pbayes.exact.approximations import METHODS
from pbayes.exact.own_methods import CONTRACT, is_own_method
from pbayes.exact.sites import is_hierarchical
from pbayes.experiments.sweeps import patch_cells
from pbayes.experiments.sweeps.choices import (
    Setting,
    are_numbers,
    at_key,
    is_list,
    name_of,
    one_of,
    own,
    read_axis,
)
from pbayes.experiments.sweeps.estimator_cells import EstimatorProblem
from pbayes.experiments.sweeps.grid import CellByCell, Choice, Grid, StackedCells, plain
from pbayes.experiments.sweeps.metrics import Extras
from pbayes.experiments.sweeps.sources import Source, as_given
from pbayes.experiments.sweeps.splits import AmountSplits, Splits
from pbayes.model.conditions import Condition
from pbayes.model.families import single_values, value_pairs
from pbayes.outcomes.families import FAMILIES
from pbayes.tables.labels import declared_order

FORMS = {"table": ("nominal", "numeric", "ignore", "exposure")}

_FAMILIES = {"none": None, "single_values": single_values, "value_pairs": value_pairs}
_SIZE = {"train_size": patch_cells.SETTINGS["train_size"]}
#: The sweep gives these to an estimator of this package.
_SET_BY_THE_SWEEP = ("classes", "column_types", "random_state", "verbose")


def _read_any(value: Any) -> Choice:
    """Numbers, text and truths are their own labels, and other values go by their names."""
    if isinstance(value, str | bool):
        return plain(value)
    if isinstance(value, numbers.Real):
        return plain(int(value) if isinstance(value, numbers.Integral) else float(value))
    is_data = value is None or is_list(value) or isinstance(value, Mapping)
    return own(str(value) if is_data else name_of(value), value)


def _read_estimator(value: Any) -> Choice:
    is_estimator = hasattr(value, "__sklearn_tags__") and not isinstance(value, type)
    if not (is_estimator and (is_classifier(value) or is_regressor(value))):
        raise InputError(f"{value!r} is not a classifier or a regressor. Give one, from Python.")
    return _read_any(value)


def _read_conditions(value: Any) -> Choice:
    if value is None or isinstance(value, str):
        name = check_choice("family", value or "none", _FAMILIES)
        return Choice(name, _FAMILIES[name])
    if callable(value):
        return _read_any(value)
    conditions = list(value) if is_list(value) else [value]
    if not _are_conditions(conditions):
        raise InputError(f"{value!r} is neither a family nor a list of conditions.")
    label = "; ".join(map(str, conditions))
    return own(label, label)._replace(value=conditions)  # their text stands for their parameters


def _are_conditions(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, Condition) for value in values)


def _read_approximation(value: Any) -> Choice:
    if is_own_method(value) or (isinstance(value, type) and issubclass(value, AutoGuide)):
        return _read_any(value)
    if callable(value):
        raise InputError(f"{name_of(value)} cannot serve every table and fold. {CONTRACT}")
    return one_of(["sequential", *METHODS, "exact"])(value)


def _is_group(value: Any) -> bool:
    """Whether this is one set of columns for ``interaction_cst``."""
    is_collection = is_list(value) or isinstance(value, Set)
    return is_collection and len(value) > 0 and all(map(np.isscalar, value))


def _read_groups(value: Any) -> Choice:
    """Sets become sorted lists, so that their label is the same in every process."""
    if is_list(value) and all(map(_is_group, value)):
        value = [sorted(group, key=str) for group in value]
    return _read_any(value)


_ANY = Setting(_read_any, None, takes_names=True)
#: One constraint is itself a table or a list.
_CONSTRAINTS = {
    "monotonic_cst": _ANY._replace(is_one=are_numbers, is_one_table=are_numbers),
    "interaction_cst": _ANY._replace(read=_read_groups, is_one=lambda x: all(map(_is_group, x))),
}
_ESTIMATOR = _ANY._replace(read=_read_estimator)
#: These have an axis only if the spec names them, and then the cells run one at a time.
_UNSTACKED = {
    "conditions": Setting(_read_conditions, None, takes_names=True, is_one=_are_conditions),
    "approximation": Setting(_read_approximation, "sequential", takes_names=True),
}


def _estimators(method: str, given: Mapping[str, Any]) -> list[Any]:
    """The estimators of "bayesian" or "estimator", before any other setting is applied."""
    if method == "bayesian":
        with at_key("grid.likelihood"):
            likelihoods = read_axis(given.get("likelihood"), _ANY)
            names = [x.value for x in likelihoods if isinstance(x.value, str)]
            for name in names:
                check_choice("likelihood", name, FAMILIES)
        return [BayesianPatchRegressor() if names else BayesianPatchClassifier()]
    with at_key("grid.estimator"):
        if "estimator" not in given:
            raise InputError("it is missing. Give a classifier or a regressor, or a list of them.")
        estimators = [x.value for x in read_axis(given["estimator"], _ESTIMATOR)]
        if len(set(map(is_regressor, estimators))) > 1:
            raise InputError("Classifiers and regressors share no metric. Give only one kind.")
    return estimators


def is_regression(method: str, given: Mapping[str, Any]) -> bool:
    """Whether a grid's cells are regressors: it lists some, or names one's likelihood."""
    return method in ("bayesian", "estimator") and is_regressor(_estimators(method, given)[0])


def settings(method: str, given: Mapping[str, Any]) -> tuple[dict[str, Setting], list[str]]:
    """The settings that get an axis, and the names of all that the method has."""
    if method == "patches":
        found = patch_cells.SETTINGS | {k: v for k, v in _UNSTACKED.items() if k in given}
        return found, [*patch_cells.SETTINGS, *_UNSTACKED]
    first = {"estimator": _ESTIMATOR} if method == "estimator" else {}
    estimators = _estimators(method, given)
    shared = [
        name
        for name in estimators[0].get_params()
        if all(name in each.get_params() for each in estimators)
        and not (isinstance(estimators[0], PatchEstimator) and name in _SET_BY_THE_SWEEP)
    ]
    arguments = {
        name: _CONSTRAINTS.get(name, _ANY) for name in shared if name in given and name not in first
    }
    return first | arguments | _SIZE, [*first, *shared, *_SIZE]


def load(
    method: str, source: Source, grid: Grid, extras: Extras, is_regression: bool = False
) -> StackedCells | CellByCell:
    """Check the grid against a table, and stack its cells if they can be."""
    splits = (AmountSplits if is_regression else Splits)(source, len(grid.axes["fold"]))
    splits.check_sizes(grid.values("train_size"))
    if isinstance(splits, AmountSplits):
        _check_likelihoods(grid, splits)
    elif method == "patches":
        has_own_conditions = "conditions" in grid.axes and all(grid.values("conditions"))
        if 0 in grid.values("degree") and not has_own_conditions:
            raise InputError("grid.degree: with 0, every cell needs grid.conditions.")
        _check_hierarchies(grid)
        stacked = patch_cells.load(splits, grid, extras)
        if not (extras.measured or _UNSTACKED.keys() & grid.axes.keys()):
            return stacked
    bayesian = BayesianPatchRegressor if is_regression else BayesianPatchClassifier
    if method == "bayesian":
        for name in grid.axes.keys() - {*_SIZE, "seed", "fold"}:
            with at_key(f"grid.{name}"):
                for value in grid.values(name):
                    bayesian(**{name: value})._check_settings()
    if extras.needs_average and method == "estimator" and extras.reference is None:
        raise InputError("reference: it is missing. Give the estimator whose average is meant.")
    estimator = {"patches": PatchClassifier(), "bayesian": bayesian()}.get(method)
    X, y = as_given(source) if method == "estimator" or "likelihood" in grid.axes else (None, None)
    return EstimatorProblem(splits, X, declared_order(y), estimator, extras).cell_by_cell(grid)


def _check_hierarchies(grid: Grid) -> None:
    """Refuse a hierarchical prior that none of the grid's approximations can take."""
    methods = grid.values("approximation") if "approximation" in grid.axes else []
    for prior in grid.axes["prior"]:
        if is_hierarchical(prior.value) and all(x in ("sequential", "adf") for x in methods):
            raise InputError(
                f"grid.prior: {prior.label!r} is hierarchical, and 'sequential' and 'adf' take one "
                "patch at a time. Give grid.approximation a method of the joint posterior, such "
                "as 'mean-field' or 'exact'."
            )


def _check_likelihoods(grid: Grid, splits: AmountSplits) -> None:
    """Refuse a built-in likelihood that the outcomes or their exposure rule out."""
    if "likelihood" in grid.axes:
        likelihoods = grid.values("likelihood")
    else:
        ours = (x for x in grid.values("estimator") if isinstance(x, BayesianPatchRegressor))
        likelihoods = [estimator.likelihood for estimator in ours]
    for family in (FAMILIES[x]() for x in likelihoods if isinstance(x, str) and x in FAMILIES):
        family.encode(splits.labels)
        if splits.offset is not None:
            family.check_exposure()
