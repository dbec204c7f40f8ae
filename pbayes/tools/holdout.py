"""Hold out a quarter of a table, on which to compare models of the other rows."""

from typing import Any, NamedTuple

from sklearn.base import clone

from pbayes._arrays import Integers
from pbayes.estimators.folds import stratified_folds
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.classes import softmax

_N_FOLDS = 4


class Part(NamedTuple):
    """Some rows, as the arguments of ``fit``."""

    X: Any
    y: Any
    sample_weight: Any = None
    base_proba: Any = None


def hold_out(
    estimator: PatchClassifier, data: TrainingSet, needs_base: bool, seed: int
) -> tuple[PatchClassifier, Part, Part]:
    """The estimator, set to the whole table's classes and types; the training rows; the others."""

    def part(rows: Integers) -> Part:
        base = softmax(data.scores()[rows]) if needs_base else None
        return Part(data.frame.take(rows), data.classes[data.labels[rows]], data.weight[rows], base)

    # To set a column to be nominal would bring back its rare levels.
    types = {column.name: column.kind for column in data.columns if not column.has_more_levels}
    train, test = stratified_folds(data.labels, _N_FOLDS, seed)[0]
    estimator = clone(estimator).set_params(classes=data.classes, column_types=types)
    return estimator, part(train), part(test)
