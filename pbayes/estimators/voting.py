"""Ordered, clustered voting over scikit-learn classifiers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from pbayes import voting
from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, check_choice, check_integer
from pbayes.estimators import voters
from pbayes.estimators.folds import group_folds, row_codes, stratified_folds
from pbayes.estimators.training import row_labels
from pbayes.tables.labels import as_labels, encode_labels, find_classes, warn_of_other_order
from pbayes.tables.values import factorize
from pbayes.voting.ballots import NO_EXAMPLES, read_ballots
from pbayes.voting.settings import FEEDBACK


class ClusteredVotingClassifier(ClassifierMixin, BaseEstimator):
    """A weighted vote of classifiers, with weights learned by ordered, clustered voting.

    Only the voters' ``predict`` is used. A voter that predicts None or NaN abstains.

    Parameters
    ----------
    estimators : list of classifiers, or of (name, classifier) pairs
        At least two. They are cloned and fitted on the original labels, and the weights are
        learned from their out-of-fold opinions. Wrap one that is already fitted in
        `sklearn.frozen.FrozenEstimator`, and then give ``fit`` rows that it was not trained on.
    n_clusters : int, default=20
        How often the weights are recalculated in a batch: at most once for each row.
    ordering : str or `pbayes.voting.Ordering`, default="auto"
    ordinal : bool or list, default=False
        Whether classes lie on a scale. For text, give the classes from lowest to highest.
    rule : str or `pbayes.voting.WeightRule`, default="bounded"
    cut : {"midpoint", "threshold"}, default="midpoint"
        These are as for `pbayes.voting.run`.
    feedback : {"labels", "decisions"}, default="labels"
        What conflicts are counted against. The paper uses the ensemble's own decisions.
    cv : int or cross-validation splitter, default=5
        The folds for the out-of-fold opinions. An int gives shuffled, stratified folds.
    random_state : int, RandomState or None, default=0
        For the folds and a random ordering.

    Attributes
    ----------
    classes_ : ndarray
        The classes in ``y``, and any others that a fitted voter knows.
    estimators_ : list
        The voters, fitted on all the rows.
    named_estimators_ : `sklearn.utils.Bunch`
    weights_ : ndarray of shape (voters,)
    run_ : `pbayes.voting.Run`
        The pass over the latest batch.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> classifiers = [DummyClassifier(), DummyClassifier(), GaussianNB()]
    >>> model = ClusteredVotingClassifier(classifiers).fit(X, y)
    >>> int(model.weights_.argmax()), model.score(X, y)
    (2, 0.96)
    """

    def __init__(
        self,
        estimators: Sequence[Any],
        n_clusters: int = 20,
        *,
        ordering: str | voting.Ordering = "auto",
        ordinal: bool | Sequence[Any] = False,
        rule: str | voting.WeightRule = "bounded",
        cut: str = "midpoint",
        feedback: str = "labels",
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.estimators = estimators
        self.n_clusters = n_clusters
        self.ordering = ordering
        self.ordinal = ordinal
        self.rule = rule
        self.cut = cut
        self.feedback = feedback
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the voters, and learn the weights afresh. If all are frozen, y may be None.

        With ``groups``, one for each row, the out-of-fold opinions keep each group together.
        """
        return self._start(X, y, None, groups)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Order and cluster a batch of new rows, and carry the weights on through it.

        The first call is `fit`. Later ones leave the voters as they are, so the rows must be new
        to them. Without ``y``, conflicts are counted against the ensemble's own decisions.

        Parameters
        ----------
        X, y
            The batch.
        classes : array-like, optional
            In the first call, every class that later batches may hold.
        """
        if not hasattr(self, "run_"):
            return self._start(X, y, classes)
        if classes is not None:
            encode_labels(as_labels(classes), self.classes_)
        opinions = self._opinions(X)
        labels = None if y is None else row_labels(y, len(opinions))
        self._check_settings()
        self._learn(opinions, labels, self.classes_, self.run_.state)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the vote: under the Bayesian rules, its posterior probability."""
        opinions, scale = self._opinions(X), self._scale(self.classes_)
        return np.array(
            voting.shares(_on_scale(scale, opinions), scale, self.rule, self.run_.state)
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the largest share. A tie goes to the first in ``classes_``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings. With ``deep``, also each named voter and its own, as ``name__setting``."""
        params = super().get_params(deep)
        for name, voter in voters.by_name(self.estimators) if deep else ():
            params[name] = voter
            if hasattr(voter, "get_params"):
                params |= {f"{name}__{key}": value for key, value in voter.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings, replace a named voter, or change one of its settings."""
        self.estimators = params.pop("estimators", self.estimators)
        named = voters.by_name(self.estimators)
        if any(name in params for name, _ in named):
            self.estimators = [(name, params.pop(name, voter)) for name, voter in named]
        return super().set_params(**params)

    def _start(self, X: Any, y: Any, declared: Any, groups: Any = None) -> Self:
        warn_of_other_order(X, y=y, groups=groups)
        named = voters.checked(self.estimators, reserved_names=self.get_params(deep=False))
        self._check_settings()
        (X,) = indexable(_rows(X))
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if n_rows == 0:
            raise InputError(NO_EXAMPLES)
        to_train = [name for name in named if not voters.is_frozen(named[name])]
        if y is None and to_train:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Give labels, or wrap voters that are already fitted in FrozenEstimator."
            )
        labels = None if y is None else row_labels(y, n_rows)
        known = None if labels is None else find_classes(labels)
        if declared is not None:
            known = as_labels(declared)
            if labels is not None:
                encode_labels(labels, known)  # refuses a label that was not declared

        fitted = named | {name: clone(named[name]).fit(X, labels) for name in to_train}
        classes = voters.all_classes(known, fitted)
        folds = self._folds(X, labels, groups) if to_train else []
        opinions = [
            voters.ask_out_of_fold(name, voter, X, labels, folds, classes)
            if name in to_train
            else voters.ask(name, voter, X, classes)
            for name, voter in named.items()
        ]
        self._learn(np.column_stack(opinions), labels, classes, None)
        validate_data(self, X, skip_check_array=True)
        self.classes_ = classes
        self.estimators_ = list(fitted.values())
        self.named_estimators_ = Bunch(**fitted)
        return self

    def _check_settings(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        check_choice("feedback", self.feedback, FEEDBACK)

    def _folds(self, X: Any, labels: Any, groups: Any) -> list[tuple[Any, Any]]:
        codes = factorize(labels).codes
        if len(codes) == 1:
            raise InputError("Out-of-fold opinions need more than 1 sample. Give more rows.")
        if isinstance(self.cv, int | np.integer):
            n_folds = check_integer("cv", self.cv, 2)
            if groups is None:
                return stratified_folds(codes, n_folds, self.random_state)
            return group_folds(row_codes(groups, len(codes), "groups"), n_folds, self.random_state)
        folds = list(check_cv(self.cv, codes, classifier=True).split(X, codes, groups))
        if any(len(np.intersect1d(train, test)) for train, test in folds):
            raise InputError("cv tests voters on rows they were trained on. Give disjoint folds.")
        return folds

    def _opinions(self, X: Any) -> Integers:
        check_is_fitted(self)
        named, X = self.named_estimators_.items(), _rows(X)
        return np.column_stack([voters.ask(name, voter, X, self.classes_) for name, voter in named])

    def _is_ordinal(self) -> bool:
        return np.ndim(self.ordinal) > 0 or bool(self.ordinal)

    def _scale(self, classes: NDArray[Any]) -> Floats:
        """The number that stands for each class in the kernels."""
        if not self._is_ordinal():
            return np.arange(len(classes), dtype=np.float64)
        order = self.ordinal if np.ndim(self.ordinal) else None
        return read_ballots(np.column_stack([classes] * 2), None, order, True).opinions[:, 0]

    def _learn(self, opinions: Integers, labels: Any, classes: NDArray[Any], state: Any) -> None:
        """Run over a batch and keep the result. An error leaves the weights as they were."""
        scale = self._scale(classes)
        truth = None if labels is None else scale[encode_labels(labels, classes)]
        run = voting.run(
            _on_scale(scale, opinions),
            voting.clusters_for_budget(len(opinions), self.n_clusters),
            truth if self.feedback == "labels" else None,
            self.ordering,
            self._is_ordinal(),
            self.rule,
            classes=scale,
            cut=self.cut,
            ties="lowest-class",
            state=state,
            random_state=self.random_state,
        )
        decided = np.asarray(run.decisions)[:, None] == scale
        decisions = classes[decided.argmax(axis=1)]
        if not decided.any(axis=1).all():
            decisions = np.where(decided.any(axis=1), decisions, np.array(None))
        self.run_ = dataclasses.replace(run, decisions=decisions)
        self.weights_ = np.array(run.weights[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [voters.tags(voter).input_tags for _, voter in voters.by_name(self.estimators)]
        for kind in ("allow_nan", "categorical", "sparse", "string"):
            setattr(tags.input_tags, kind, all(getattr(accepted, kind) for accepted in inputs))
        tags.input_tags.positive_only = any(accepted.positive_only for accepted in inputs)
        return tags


def _rows(X: Any) -> Any:
    if hasattr(X, "shape") or isinstance(X, list | tuple):
        return X
    return pd.DataFrame(X) if isinstance(X, Mapping) else np.asarray(X)


def _on_scale(scale: Floats, opinions: Integers) -> Floats:
    """Opinions that are positions among the classes as numbers on the scale; -1 as NaN."""
    return np.append(scale, np.nan)[opinions]
