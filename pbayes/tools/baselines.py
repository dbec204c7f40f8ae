"""The standard classifiers that `evaluate` sets beside a model, on the same encoding."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.classes import softmax
from pbayes.tables.encoding import encode, n_codes
from pbayes.tables.frames import Frame


def naive_bayes(train: TrainingSet, test: Frame) -> NDArray[np.float64]:
    """With Laplace's correction, and numeric columns in their intervals. Skips unseen values."""
    sizes = np.array([n_codes(column) for column in train.used])
    model = CategoricalNB(min_categories=sizes)  # with one more for the levels that are not kept
    model.fit(np.where(train.codes.T < 0, sizes, train.codes.T), train.labels, train.weight)
    scores = np.tile(model.class_log_prior_, (test.n_rows, 1))
    for column, log_likelihood in zip(train.used, model.feature_log_prob_, strict=True):
        codes = encode(column, test[column.name])
        scores[codes >= 0] += log_likelihood.T[codes[codes >= 0]]
    return softmax(scores)


def logistic_regression(train: TrainingSet, test: Frame) -> NDArray[np.float64]:
    """With C = 1, on the `designs`."""
    design, held_out = designs(train, test)
    with quiet_logistic():
        model = LogisticRegression(max_iter=1000).fit(design, train.labels, train.weight)
    return model.predict_proba(held_out)


def designs(train: TrainingSet, test: Frame) -> tuple[Any, Any]:
    """Both tables as one-hot nominal columns and standardised numeric ones, sparse if that pays."""

    def features(frame: Frame) -> NDArray[Any]:
        table = np.column_stack(
            [
                frame[c.name].row_numbers if c.kind == "numeric" else encode(c, frame[c.name])
                for c in train.used
            ]
        )
        return np.where(np.isfinite(table), table, np.nan)

    is_numeric = np.array([column.kind == "numeric" for column in train.used])
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), is_numeric),
        (OneHotEncoder(handle_unknown="ignore"), ~is_numeric),
    )
    return columns.fit_transform(features(train.frame)), columns.transform(features(test))


@contextmanager
def quiet_logistic() -> Iterator[None]:
    """Fit a baseline without scikit-learn's advice, which the user could not act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


BASELINES = {"naive Bayes": naive_bayes, "logistic regression": logistic_regression}
