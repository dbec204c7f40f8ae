"""The standard models that `evaluate` sets beside a model, on the same encoding."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError
from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.classes import softmax
from pbayes.outcomes.family import AmountFamily
from pbayes.outcomes.normal import Normal
from pbayes.outcomes.scoring import forecast_of_amounts
from pbayes.tables.encoding import encode, n_codes
from pbayes.tables.frames import Frame
from pbayes.tools.compaction import likeliest_parameters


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


def linear_model(train: TrainingSet, test: Frame, y: Floats, offset: Floats | None) -> Floats:
    """Return the forecast of ``y`` by a generalised linear model on the `designs`.

    Its penalty is that of `logistic_regression`. Around its means lies the outcome's own family,
    with one spread for all rows. If no built-in family is like it, it is a normal with no offset.
    """
    outcome: Any = train.outcome
    start = train.scores()
    if outcome.built_in is None:
        start, offset = 0 * start, None
    given = None if offset is None else start[:, 0]
    family = (outcome.built_in or Normal).learn(train.labels, train.weight, given, False)
    design, held_out = designs(train, test)
    new_start = family.start(offset, test)
    # The model learns outcomes relative to the origin, so that their units do not matter.
    relative, factor = _relative(family, train.labels, family.origin + start[:, 0])
    alpha = 1 / (train.weight @ factor)
    model = TweedieRegressor(power=family.variance_power, alpha=alpha, max_iter=1000)
    with quiet_logistic():
        model.fit(design, relative / family.unit, train.weight * factor)

    def scores(rows: Any) -> Floats:
        return family.origin + family.unit * (rows @ model.coef_ + model.intercept_)[:, None]

    parameters = likeliest_parameters(family, start, scores(design), train.labels, train.weight)
    new_scores, generator = scores(held_out), np.random.default_rng(0)

    def sample(rows: Integers, n_draws: int) -> Floats:
        repeated = np.broadcast_to(new_scores[rows], (n_draws, len(rows), 1))
        return family.simulate(new_start[rows], repeated, parameters, generator)

    return forecast_of_amounts(family.expected(new_start, new_scores, parameters)[:, 0], y, sample)


def _relative(family: AmountFamily, y: Floats, offset: Floats) -> tuple[Floats, Floats]:
    """The outcomes without their offsets, and the weights that leave the likelihood the same."""
    if not family.mean_scale.multiplies:
        return y - offset, np.ones(len(y))
    return y * np.exp(-offset), np.exp((2 - family.variance_power) * offset)


def fit_rival(
    rival: Any, outcome: Any, X: Any, y: Any, weight: Floats, offset: Floats | None = None
) -> Any:
    """Return a fitted clone of any scikit-learn estimator.

    A regressor that takes no offset learns the outcomes without theirs, such as the rates, and
    gets them back in its predictions.
    """
    given = {} if (weight == 1).all() else {"sample_weight": weight}
    if offset is None:
        return clone(rival).fit(X, y, **given)
    if has_fit_parameter(rival, "offset"):
        return clone(rival).fit(X, y, offset=offset, **given)
    if outcome.built_in is None:
        raise InputError(f"Under this likelihood, {rival} must take the offset itself.")
    family = outcome.built_in()
    relative, factor = _relative(family, y, offset)
    if has_fit_parameter(rival, "sample_weight"):
        given = {"sample_weight": weight * factor / factor.mean()}
    return _WithOffset(clone(rival).fit(X, relative, **given), family.mean_scale.multiplies)


@dataclass(frozen=True)
class _WithOffset:
    """A regressor of outcomes without their offsets."""

    regressor: Any
    multiplies: bool

    def predict(self, X: Any, offset: Floats) -> Floats:
        """Return the mean outcomes."""
        relative = np.ravel(self.regressor.predict(X))
        return relative * np.exp(offset) if self.multiplies else relative + offset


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
