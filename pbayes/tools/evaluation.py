"""Cross-validate a patch classifier beside naive Bayes and logistic regression."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from pbayes._jax import pytree
from pbayes._seeds import as_seed
from pbayes.errors import InputError, PbayesWarning, check_integer, listed
from pbayes.estimators.base import BasePatchClassifier
from pbayes.estimators.folds import stratified_folds
from pbayes.estimators.training import TrainingSet, training_set
from pbayes.tables import limits
from pbayes.tables.encoding import Column
from pbayes.tables.labels import match_labels
from pbayes.tools import scoring
from pbayes.tools.baselines import BASELINES

MODEL = "patches"
_BASELINE_BINS = 4


@pytree
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    scores
        A row for "patches" and for each baseline. The columns are ``error``, ``log_loss``,
        ``calibration_error`` and ``extra_log_loss`` (over that of the patches, paired by row), each
        followed by its standard error, as in ``error_se``.
    proba
        The held-out probabilities of each of those, with one column for each of ``classes``.
    labels, weight
        Each row's position in ``classes``, and its weight. A row of weight zero is left out, and
        one that counts several cases is repeated.
    columns
        The columns, with the types that the whole table gives them.
    """

    scores: pd.DataFrame
    proba: dict[str, NDArray[np.float64]]
    classes: NDArray[Any]
    labels: NDArray[np.integer]
    weight: NDArray[np.float64]
    columns: tuple[Column, ...]
    n_folds: int


def evaluate(
    estimator: BasePatchClassifier,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    n_folds: int = 10,
    random_state: Any = 0,
    progress: Callable[[str], None] | None = None,
) -> Evaluation:
    """Cross-validated error, log loss and calibration, with standard errors.

    Predictions are pooled over shuffled, stratified folds, and everything is learned within each
    fold, the encoding too. Standard errors are over rows, so they leave out how much the result
    would change with other training rows.

    Parameters
    ----------
    estimator
        A `PatchClassifier` or a `BayesianPatchClassifier`, which is cloned for each fold.
    X, y, sample_weight
        As for its ``fit``. If all weights are whole numbers, a row's cases are spread over the
        folds. Otherwise each row is held out whole.
    n_folds, random_state
        The number of folds, and the seed that shuffles them. Classes may be rarer than the folds.
    progress
        Called with a line of text as each fold starts.
    """
    if not isinstance(estimator, BasePatchClassifier):
        raise InputError(f"evaluate takes a patch classifier, not {type(estimator).__name__}.")
    settings = estimator.get_params()
    types, n_bins = settings["column_types"], check_integer("n_bins", settings["n_bins"], 2, 1000)
    data = training_set(X, y, sample_weight, n_bins=n_bins, column_types=types)
    data = _one_row_for_each_count(data)
    seed = as_seed(random_state)
    folds = stratified_folds(data.labels, check_integer("n_folds", n_folds, 2), seed)
    if len(alone := data.classes[np.bincount(data.labels) == 1]):
        warnings.warn(
            f"Only one row has the class {listed(alone)}. No model can predict such a row when it "
            "is held out, which raises the log loss of all alike.",
            PbayesWarning,
            stacklevel=2,
        )
    ignored = {column.name: "ignore" for column in data.columns if column.kind == "ignore"}
    estimator = clone(estimator).set_params(column_types={**(types or {}), **ignored})

    proba = {name: np.zeros((len(data.labels), len(data.classes))) for name in (MODEL, *BASELINES)}
    for number, (train, test) in enumerate(folds, 1):
        if progress:
            progress(f"Fold {number} of {len(folds)}")
        for name, (classes, found) in _predict_fold(estimator, data, train, test).items():
            positions, _ = match_labels(classes, data.classes)
            known = positions >= 0  # a declared class may have no row at all
            proba[name][np.ix_(test, positions[known])] = found[:, known]
    return Evaluation(
        scores=_scores(proba, data),
        proba=proba,
        classes=data.classes,
        labels=data.labels,
        weight=data.weight,
        columns=data.columns,
        n_folds=len(folds),
    )


def _one_row_for_each_count(data: TrainingSet) -> TrainingSet:
    """Held out whole, a row that counts many cases would take them all from the training rows."""
    if (data.weight % 1).any() or (data.weight == 1).all():
        return data
    if data.weight.sum() > limits.MAX_COUNTED_ROWS:
        raise InputError(
            f"The weights count {data.weight.sum():,.0f} rows, and evaluate's limit is "
            f"{limits.MAX_COUNTED_ROWS:,}. Scale them down; if they are not counts, to a mean of 1."
        )
    warnings.warn(
        "The weights are whole numbers, so they are taken as counts of separate cases, and spread "
        "over the folds. If they are not counts, that flatters every model: divide them by their "
        "mean.",
        PbayesWarning,
        stacklevel=3,
    )
    rows = np.repeat(np.arange(len(data.labels)), data.weight.astype(np.intp))
    return data.take(rows, weight=np.ones(len(rows)))


def _predict_fold(
    estimator: BasePatchClassifier, data: TrainingSet, train: Any, test: Any
) -> dict[str, tuple[NDArray[Any], NDArray[np.float64]]]:
    """For each model, the classes that it learned and their probabilities on the test rows."""
    X, y, weight = data.frame.take(train), data.classes[data.labels[train]], data.weight[train]
    if np.ptp(data.labels[train]) == 0:
        return dict.fromkeys((MODEL, *BASELINES), (y[:1], np.ones((len(test), 1))))
    held_out = data.frame.take(test)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Values not seen|Column .* is mostly", PbayesWarning)
        model = clone(estimator).fit(X, y, sample_weight=weight)
        found = {MODEL: (model.classes_, model.predict_proba(held_out))}
        fold = training_set(X, y, weight, n_bins=_BASELINE_BINS, column_types=model.column_types)
    return found | {name: (fold.classes, fit(fold, held_out)) for name, fit in BASELINES.items()}


def _scores(proba: dict[str, NDArray[np.float64]], data: TrainingSet) -> pd.DataFrame:
    own = scoring.log_losses(proba[MODEL], data.labels)
    rows = {}
    for name, found in proba.items():
        losses = scoring.log_losses(found, data.labels)
        rows[name] = [
            *scoring.mean_and_error(scoring.mistakes(found, data.labels), data.weight),
            *scoring.mean_and_error(losses, data.weight),
            *scoring.calibration_error(found, data.labels, data.weight),
            *scoring.mean_and_error(losses - own, data.weight),
        ]
    measures = ("error", "log_loss", "calibration_error", "extra_log_loss")
    columns = [measure + suffix for measure in measures for suffix in ("", "_se")]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("model")
