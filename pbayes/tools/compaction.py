"""A few rules that stand in for a whole model: the paper's KL projection, of the classifier."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.utils.validation import check_is_fitted

from pbayes._arrays import Floats, Integers
from pbayes._jax import pytree
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.base import PatchEstimator
from pbayes.model.conditions import (
    AtLeast,
    Below,
    Condition,
    Equals,
    In,
    Missing,
    conjunction,
    number_terms,
    terms,
)
from pbayes.model.matching import Masks
from pbayes.model.patches import make_patches
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.distance import distance
from pbayes.patches.compaction import Candidates, Teacher, Terms, choose_patches, fit_patches
from pbayes.tables.constraints import Constraints
from pbayes.tables.encoding import Column
from pbayes.tables.frames import Frame
from pbayes.tables.labels import as_weights
from pbayes.tables.levels import with_lookalikes
from pbayes.tools.vocabulary import vocabulary

_MOST_ROWS = 15_000
_MOST_TERMS = 1500
_MIXED_ROWS = 2000
_ROWS_FOR_PARAMETERS = 10_000
#: All mixed rows together weigh this share of the real ones, but at most as much as so many.
_MIXED_WEIGHT, _MOST_MIXED_WEIGHT = 0.5, 150
_MIXED_SHARE = 0.25  # of a row's cells
#: A column with more levels than this keeps only those that a rule names.
_LEVELS_KEPT = 20
#: A set of levels is harder to read than one level, and counts as so many terms.
_LENGTH_OF_A_SET = 1.7


@pytree
class Compaction:
    """The result of `compact`. Its fidelity is measured on the rows that it was fitted to.

    Attributes
    ----------
    model
        The compact model: a `PatchModel` or a `RegressionModel` of one plain list of patches.
    kl
        The mean KL divergence of its predictions from the full model's, in nats. For an amount,
        that is of the means alone, at the spread of the training outcomes.
    mean_gap, largest_gap
        The mean and the maximum, over rows, of the largest difference in a probability or a mean.
    agreement
        The share of rows on which both predict the same class. For an amount, the share of the
        variance of the full model's means that it keeps.
    converged
        Whether the optimiser met its tolerance.
    """

    model: Any
    kl: float
    mean_gap: float
    largest_gap: float
    agreement: float
    converged: bool


def compact(
    model: PatchEstimator | ScoreModel[Any],
    X: Any,
    n_patches: int = 30,
    *,
    sample_weight: Any = None,
    base_proba: Any = None,
    offset: Any = None,
    random_state: Any = 0,
) -> Compaction:
    """Project a fitted model onto at most ``n_patches`` patches.

    The patches are chosen among conjunctions of the table's levels and round thresholds, and their
    θ minimise the KL divergence from the model's predictions. They obey the model's constraints.

    Parameters
    ----------
    model
        A fitted patch classifier or regressor, or its ``model_``.
    X, sample_weight, base_proba, offset
        Rows like those that will be predicted, usually the training rows. No labels are needed.
    n_patches
        The most patches to keep, at most 1,000. A patch is one condition for one class.
    random_state
        For the rows that are mixed from those of the table.
    """
    if isinstance(model, PatchEstimator):
        check_is_fitted(model)
        model = model.model_
    if not isinstance(model, ScoreModel):
        raise InputError(f"compact takes a fitted patch estimator, not {type(model).__name__}.")
    n_patches = check_integer("n_patches", n_patches, 1, 1000)
    generator = np.random.default_rng(as_seed(random_state))
    base = base_proba if offset is None else offset
    frame, start = model._inputs(X, base)
    base = model._base(base, frame)
    if not frame.n_rows:
        raise InputError("compact needs rows on which to compare the models, but X is empty.")
    weight = as_weights(sample_weight, frame.n_rows)

    rows, origin, row_weight = _rows_to_imitate(frame, weight, generator)
    expected = model._expected(rows, start[origin])
    plain = model.outcome.plain(expected)
    plain_start = plain.start(base, frame)
    teacher = Teacher(plain, expected, plain_start[origin], row_weight)
    words, candidates = _terms(model, frame, weight, rows, teacher, n_patches)
    chosen, target, theta = choose_patches(candidates, teacher, n_patches)
    theta, converged = fit_patches(candidates, chosen, target, theta, teacher)

    conditions = [_in_words([words[i] for i in each], model.columns) for each in chosen]
    theta = plain.units[target] * theta + plain.origins[target] * [not each for each in chosen]
    kept = tuple(dict.fromkeys(conditions))
    support = [weight[condition.covers(frame)].sum() for condition in conditions]
    small = replace(
        model,
        columns=_columns_in_use(model, kept),
        conditions=kept,
        patches=make_patches(
            list(map(kept.index, conditions)), target, theta=theta, support=support
        ),
        draws=None,
        spread=1.0,
        outcome=plain,
        parameters=np.zeros((1, 0)),
    )
    real = np.flatnonzero(weight)
    small = replace(small, background=small._background(frame.take(real), weight[real]))

    if plain.n_parameters:
        some = generator.choice(frame.n_rows, _ROWS_FOR_PARAMETERS, p=weight / weight.sum())
        parameters = _parameters(model, small, frame.take(some), start[some], generator)
        small = replace(small, parameters=parameters[None])

    full = model._expected(frame, start)
    found = distance(plain, full[None], small._expected(frame, plain_start), weight)
    return Compaction(small, found.kl, found.mean_gap, found.gap, found.agreement, converged)


def _parameters(
    model: ScoreModel[Any],
    small: ScoreModel[Any],
    rows: Frame,
    start: Floats,
    generator: np.random.Generator,
) -> Floats:
    """The small model's spread and shapes, under which the full model's outcomes are likeliest.

    That is the same projection, so the spread takes in what the few patches fail to explain.
    """
    outcomes = []
    for some, scores in model._scores_by_draw(rows):
        simulated = model.outcome.simulate(start[some], scores, model.parameters, generator)
        draw = generator.integers(len(scores), size=scores.shape[1])
        outcomes.append(simulated[draw, np.arange(scores.shape[1])])
    y, scores = np.concatenate(outcomes).astype(float).ravel(), small._scorer(rows)
    return likeliest_parameters(small.outcome, start, scores, y)


def likeliest_parameters(
    outcome: Outcome, start: Floats, scores: Floats, y: Floats, weight: Any = 1.0
) -> Floats:
    """Return the likelihood's parameters at their posterior mode, given scores and outcomes."""

    def loss(parameters: Floats) -> float:
        log_likelihood = (weight * outcome.log_density(start, scores, parameters, y)).sum()
        return float(parameters @ parameters / 2 - log_likelihood)

    first = np.zeros(outcome.n_parameters)
    return minimize(loss, first, method="Powell", tol=1e-4).x if len(first) else first


def _terms(
    model: ScoreModel[Any],
    frame: Frame,
    weight: Floats,
    rows: Frame,
    teacher: Teacher,
    n_patches: int,
) -> tuple[list[Condition], Candidates]:
    """The terms, and which of the ``rows`` meet them. Of those with the same real rows, one."""
    n_bins = 8 if n_patches <= 15 else 16 if n_patches <= 50 else 32
    words = vocabulary(model.columns, frame, weight, n_bins, model.constraints.monotone)
    if model.draws is None:  # no seed has chosen these
        words += number_terms(model.conditions)[0]
    meets = np.hstack([mask for _, mask in Masks(words).chunks(rows)])
    real = meets[:, :-_MIXED_ROWS]
    first: Any = (
        np.sort(np.unique(np.packbits(real, axis=1), axis=0, return_index=True)[1]) if words else []
    )
    first = [i for i in first if real[i].any() and not real[i].all()]
    if len(first) > _MOST_TERMS:
        residual = teacher.expected - np.average(teacher.expected, axis=0, weights=teacher.weight)
        gain = np.abs([teacher.weight[meets[i]] @ residual[meets[i]] for i in first]).max(axis=1)
        first = sorted(np.take(first, np.argsort(-gain, kind="stable")[:_MOST_TERMS]))
    words = [words[i] for i in first]
    length = np.array([_LENGTH_OF_A_SET if isinstance(word, In) else 1 for word in words])
    with_gaps = [word.column for word in words if isinstance(word, Missing)]

    def side(word: Condition) -> int:
        if isinstance(word, Below | AtLeast) and word.column in with_gaps:
            return (1 + with_gaps.index(word.column)) * (-1 if isinstance(word, Below) else 1)
        return 0

    sides, signs = np.array(list(map(side, words)), int), _signs(model, teacher, words)
    may_interact = _interaction_test(model.constraints, words)
    return words, Candidates(meets[first], length, sides, signs, may_interact)


def _signs(model: ScoreModel[Any], teacher: Teacher, words: Sequence[Any]) -> Integers:
    """The sign that θ must have beside each term, for the model to be monotone, or else 0."""
    levels = {column.name: column.levels for column in model.columns}

    def sign(word: Any) -> int:
        direction = model.constraints.monotone.get(word.column, 0)
        if not direction or isinstance(word, Missing):
            return 0
        if isinstance(word, Below | AtLeast):
            return direction if isinstance(word, AtLeast) else -direction
        named = word.values if isinstance(word, In) else [word.value]
        return direction if levels[word.column][-1] in named else -direction

    # Of two classes it is the first that gets the patches, and the second that is constrained.
    of_score = 1 if teacher.outcome.opposite(0) is None else -1
    return of_score * np.array(list(map(sign, words)), int)


def _interaction_test(
    constraints: Constraints, words: Sequence[Any]
) -> Callable[[Terms], bool] | None:
    """A function that says whether some terms may stand in one condition, or None if all may."""
    if not constraints.interactions:
        return None
    columns, allows = [word.column for word in words], cache(constraints.allows)
    return lambda positions: allows(frozenset(columns[position] for position in positions))


def _in_words(parts: list[Condition], columns: Sequence[Column]) -> Condition:
    """A conjunction with its terms in the order of the table, and an interval's lower end first."""
    position = {column.name: i for i, column in enumerate(columns)}
    flat = terms(conjunction(parts))
    return conjunction(sorted(flat, key=lambda t: (position[t.column], isinstance(t, Below))))


def _columns_in_use(model: ScoreModel[Any], conditions: Sequence[Condition]) -> tuple[Column, ...]:
    """The model's columns, with no more in them than the conditions need."""
    by_column = defaultdict(list)
    for term in number_terms(conditions)[0]:
        by_column[term.column].append(term)

    def trimmed(column: Column) -> Column:
        own = by_column[column.name]
        if not own:
            return Column(column.name, "ignore")
        cuts = {term.threshold for term in own if isinstance(term, Below | AtLeast)}
        if column.kind == "numeric":
            return replace(column, cuts=tuple(sorted(cuts)))
        if len(column.levels) <= _LEVELS_KEPT or column.name in model.constraints.monotone:
            return column
        named = {term.value for term in own if isinstance(term, Equals)}
        named.update(*(term.values for term in own if isinstance(term, In)))
        levels = tuple(with_lookalikes(named, column.levels))
        return replace(column, levels=levels, has_more_levels=True)

    return tuple(map(trimmed, model.columns))


def _rows_to_imitate(
    frame: Frame, weight: Floats, generator: np.random.Generator
) -> tuple[Frame, Integers, Floats]:
    """The rows to imitate the model on: the given ones, and some that mix two of them.

    A small table has many patches that agree on all its rows and differ on new ones. The mixed
    rows settle such ties as the model would. With the rows come the position of the given row that
    each is mostly made of, and their weights.
    """
    real = np.flatnonzero(weight)
    if len(real) > _MOST_ROWS:
        real = np.random.default_rng(0).choice(real, _MOST_ROWS, replace=False)
    first, second = generator.choice(len(weight), (2, _MIXED_ROWS), p=weight / weight.sum())
    swapped = generator.random((len(frame.names), _MIXED_ROWS)) < _MIXED_SHARE
    sources = np.hstack([np.tile(real, (len(swapped), 1)), np.where(swapped, second, first)])
    share = min(_MIXED_WEIGHT, _MOST_MIXED_WEIGHT / len(real))
    mixed_weight = np.full(_MIXED_ROWS, share * weight[real].sum() / _MIXED_ROWS)
    weight = np.concatenate([weight[real], mixed_weight])
    return frame.take(sources), np.concatenate([real, first]), weight * len(real) / weight.sum()
