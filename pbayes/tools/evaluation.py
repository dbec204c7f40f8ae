"""Cross-validate a patch classifier beside naive Bayes, logistic regression and any rivals."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite its name

from pbayes._arrays import Floats, Integers
from pbayes._jax import pytree
from pbayes._seeds import as_seed
from pbayes.errors import InputError, PbayesWarning, check_integer, listed, warn
from pbayes.estimators.base import BasePatchClassifier
from pbayes.estimators.folds import group_folds, row_codes, stratified_folds, time_folds
from pbayes.estimators.training import TrainingSet, training_set
from pbayes.tables import limits
from pbayes.tables.encoding import Column
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_weights, declared_order, match_labels, warn_of_other_order
from pbayes.tools import scoring
from pbayes.tools.baselines import BASELINES
from pbayes.tools.compaction import compact
from pbayes.tools.decisions import Costs, as_costs, class_of_interest, ranking

MODEL, COMPACT = "patches", "compact"
#: Warnings that say nothing of the scores, or that the whole table has had already.
_ON_EVERY_FOLD = (
    "Values not seen|New rows are unlike|Column .* is mostly|The chains disagree"
    "|The weights look like"
)
_BASELINE_BINS = 4


@pytree
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    scores
        A row for "patches" and for each other model. The columns are ``error``, ``log_loss``,
        ``calibration_error`` and ``extra_log_loss`` (over that of the patches, paired by row), each
        followed by its standard error, as in ``error_se``; then ``roc_auc`` and
        ``average_precision``; and with costs, the ``cost`` of a row, ``precision`` and ``recall``.
    proba
        The held-out probabilities of each of those, with one column for each of ``classes``.
    labels, weight
        Each row's position in ``classes``, and its weight. A row of weight zero is left out, and
        one that counts several cases is repeated. Folds by time leave out the first period.
    columns
        The columns, with the types that the whole table gives them.
    positive, threshold
        The class of interest, and with costs the probability above which a row is taken for it.
    """

    scores: pd.DataFrame
    proba: dict[str, NDArray[np.float64]]
    classes: NDArray[Any]
    labels: NDArray[np.integer]
    weight: NDArray[np.float64]
    columns: tuple[Column, ...]
    n_folds: int
    positive: Any = None
    threshold: float | None = None


def evaluate(
    estimator: BasePatchClassifier,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    n_folds: int = 10,
    random_state: Any = 0,
    progress: Callable[[str], None] | None = None,
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    costs: tuple[float, float] | None = None,
    compact: int | None = None,
    rivals: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Cross-validated error, log loss, calibration and ranking, beside other models.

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
    groups, time
        A value for each row. Folds then keep each group together, or test each period on a model
        of the earlier ones. A time is a number or a date.
    positive
        The class of interest, for ranking and costs. By default the rarer of two; of more classes,
        the ranking is their mean.
    costs
        That of a false alarm and that of a miss. They fix the threshold, so no row tunes it.
    compact
        Also score a compact model of so many rules, made within each fold.
    rivals
        Any scikit-learn classifiers by name. They get the rows of ``X`` as they are.
    """
    if not isinstance(estimator, BasePatchClassifier):
        raise InputError(f"evaluate takes a patch classifier, not {type(estimator).__name__}.")
    settings = estimator.get_params()
    types, n_bins = settings["column_types"], check_integer("n_bins", settings["n_bins"], 2, 1000)
    warn_of_other_order(X, groups=groups, time=time)
    data = training_set(X, y, sample_weight, n_bins=n_bins, column_types=types)
    n_rows, seed = as_frame(X).n_rows, as_seed(random_state)
    cases = _cases(data.weight)
    origin = np.flatnonzero(as_weights(sample_weight, n_rows))[cases]
    if len(cases) > len(data.weight):
        data = data.take(cases, np.ones(len(cases)))

    n_folds = check_integer("n_folds", n_folds, 2)
    if groups is not None and time is not None:
        raise InputError("Folds go by group or by time, and not by both. Leave one out.")
    if groups is not None:
        folds = group_folds(row_codes(groups, n_rows, "groups (--group)")[origin], n_folds, seed)
    elif time is not None:
        folds = time_folds(
            row_codes(time, n_rows, "time (--time)", as_numbers=True)[origin], n_folds
        )
    else:
        folds = stratified_folds(data.labels, n_folds, seed)
    of_interest = class_of_interest(positive, data.classes, data.labels, data.weight)
    priced = None if costs is None else as_costs(costs)
    if priced and of_interest is None:
        raise InputError("Costs are for one class against the rest. Name it: positive, --positive.")
    if len(alone := data.classes[np.bincount(data.labels) == 1]):
        warn(
            f"Only one row has the class {listed(alone)}. No model can predict such a row when it "
            "is held out, which raises the log loss of all alike."
        )
    ignored = {column.name: "ignore" for column in data.columns if column.kind == "ignore"}
    estimator = clone(estimator).set_params(column_types={**(types or {}), **ignored})
    if settings.get("likelihood") is not None and settings["classes"] is None and declared_order(y):
        # The folds get plain labels, which have lost their order.
        positions, _ = match_labels(declared_order(y), data.classes)
        estimator.set_params(classes=data.classes[positions[positions >= 0]])

    contest = _Contest(estimator, data, X, origin, compact, _checked_rivals(rivals))
    proba = {name: np.zeros((len(data.labels), len(data.classes))) for name in contest.names}
    for number, (train, test) in enumerate(folds, 1):
        if progress:
            progress(f"Fold {number} of {len(folds)}")
        for name, (classes, found) in zip(proba, contest.predict(train, test), strict=True):
            positions, _ = match_labels(classes, data.classes)
            known = positions >= 0  # a declared class may have no row at all
            proba[name][np.ix_(test, positions[known])] = found[:, known]

    tested = np.sort(np.concatenate([test for _, test in folds]))
    proba = {name: found[tested] for name, found in proba.items()}
    labels, weight = data.labels[tested], data.weight[tested]
    return Evaluation(
        scores=_scores(proba, labels, weight, of_interest, priced),
        proba=proba,
        classes=data.classes,
        labels=labels,
        weight=weight,
        columns=data.columns,
        n_folds=len(folds),
        positive=None if of_interest is None else data.classes.tolist()[of_interest],
        threshold=priced.threshold if priced else None,
    )


def _cases(weight: Floats) -> Integers:
    """Each case's row. Held out whole, a row that counts many would take them all from training."""
    if (weight % 1).any() or (weight == 1).all():
        return np.arange(len(weight))
    if weight.sum() > limits.MAX_COUNTED_ROWS:
        raise InputError(
            f"The weights count {weight.sum():,.0f} rows, and evaluate's limit is "
            f"{limits.MAX_COUNTED_ROWS:,}. Scale them down; if they are not counts, to a mean of 1."
        )
    warn(
        "The weights are whole numbers, so they are taken as counts of separate cases, and spread "
        "over the folds. If they are not counts, that flatters every model: divide them by their "
        "mean."
    )
    return np.repeat(np.arange(len(weight)), weight.astype(np.intp))


def _checked_rivals(rivals: Any) -> Mapping[str, Any]:
    rivals = {} if rivals is None else rivals
    if not isinstance(rivals, Mapping) or {MODEL, COMPACT, *BASELINES} & rivals.keys():
        raise InputError("rivals must be a dict from new names to scikit-learn classifiers.")
    if unfit := [name for name, rival in rivals.items() if not hasattr(rival, "predict_proba")]:
        raise InputError(f"The rival {listed(unfit)} has no predict_proba.")
    return rivals


@dataclass(frozen=True)
class _Contest:
    """All the models. ``origin`` is the row of ``X`` that each row of ``data`` is."""

    estimator: BasePatchClassifier
    data: TrainingSet
    X: Any
    origin: Integers
    compact: int | None
    rivals: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        return [MODEL, *[COMPACT] * (self.compact is not None), *BASELINES, *self.rivals]

    def predict(self, train: Integers, test: Integers) -> list[tuple[Any, Floats]]:
        """For each model, the classes that it learned and their probabilities on the test rows."""
        data = self.data
        X, y, weight = data.frame.take(train), data.classes[data.labels[train]], data.weight[train]
        if np.ptp(data.labels[train]) == 0:
            return [(y[:1], np.ones((len(test), 1)))] * len(self.names)
        held_out, types = data.frame.take(test), self.estimator.get_params()["column_types"]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _ON_EVERY_FOLD, PbayesWarning)
            models = [clone(self.estimator).fit(X, y, sample_weight=weight).model_]
            if self.compact is not None:
                models.append(compact(models[0], X, self.compact, sample_weight=weight).model)
            found = [(model.classes, model.predict_proba(held_out)) for model in models]
            fold = training_set(X, y, weight, n_bins=_BASELINE_BINS, column_types=types)
        found += [(fold.classes, fit(fold, held_out)) for fit in BASELINES.values()]

        as_given = pd.DataFrame(self.X) if isinstance(self.X, Mapping) else self.X
        weights = {} if (weight == 1).all() else {"sample_weight": weight}
        for rival in self.rivals.values():
            fitted = clone(rival).fit(_safe_indexing(as_given, self.origin[train]), y, **weights)
            proba = fitted.predict_proba(_safe_indexing(as_given, self.origin[test]))
            found.append((fitted.classes_, proba))
        return found


def _scores(
    proba: dict[str, Floats], labels: Integers, weight: Floats, of: int | None, costs: Costs | None
) -> pd.DataFrame:
    own = scoring.log_losses(proba[MODEL], labels)
    rows: dict[str, dict[str, float]] = {}
    for name, found in proba.items():
        losses = scoring.log_losses(found, labels)
        measures = {
            "error": scoring.mean_and_error(scoring.mistakes(found, labels), weight),
            "log_loss": scoring.mean_and_error(losses, weight),
            "calibration_error": scoring.calibration_error(found, labels, weight),
            "extra_log_loss": scoring.mean_and_error(losses - own, weight),
        }
        rows[name] = {}
        for measure, (mean, error) in measures.items():
            rows[name] |= {measure: mean, f"{measure}_se": error}
        rows[name] |= ranking(found, labels, weight, of)
        if costs:
            rows[name] |= costs.of_decisions(found[:, of], labels == of, weight)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
