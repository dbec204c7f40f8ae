"""Read anyone's predictions or draws, and measure them against the draws of an exact average."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed
from pbayes.estimators.base import PatchEstimator
from pbayes.exact.draws import PosteriorDraws, summarise
from pbayes.model.patches import INTERVAL_MASS
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes.amounts import numbers_by_row
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.distance import (
    Distance,
    batch_means,
    central_interval,
    distance,
    measure_intervals,
    unrounded,
)
from pbayes.tables.frames import Frame
from pbayes.tables.labels import as_numbers
from pbayes.tables.probabilities import read_probabilities

#: The candidate's draws are cut into this many batches, which is a whole number for each of 1, 2,
#: 3, 4 or 6 chains. More would be too short to outlast a slow sampler's autocorrelation.
_N_BATCHES = 12


def compare(
    exact: PosteriorDraws, X: Any, candidate: Any, sample_weight: Any, base: Any
) -> Distance:
    """Return the distance of a candidate, given the arguments of `Average.compare`."""
    outcome, n_chains = exact._outcome, len(next(iter(exact._variables.values())))
    frame, start = exact._scores._inputs(X, base)
    if isinstance(candidate, PosteriorDraws | PatchEstimator | ScoreModel):
        mean, of_draws = _of_a_model(candidate, outcome, X, base)
    else:
        mean, of_draws = _of_an_array(candidate, outcome, frame)
    ends, batches = (None, None) if of_draws is None else np.split(of_draws, [2])

    def summary(draws: Floats, rows: slice) -> Floats:
        by_chain = batch_means(draws, n_chains)
        if ends is None:
            return by_chain
        inside = ((ends[0, rows] <= draws) & (draws <= ends[1, rows])).mean(axis=0, keepdims=True)
        return np.concatenate([by_chain, central_interval(draws, INTERVAL_MASS), inside])

    by_chain, rest = np.split(summarise(exact._scores, frame, start, summary), [n_chains])
    if isinstance(outcome, Classes):
        mean = unrounded(mean, by_chain)
    found = distance(outcome, by_chain, mean, sample_weight, batches)
    if ends is None:
        return found
    return replace(
        found, **measure_intervals(rest[:2], ends, rest[2], INTERVAL_MASS, sample_weight)
    )


def _ends_and_batches(draws: Floats, *_: slice) -> Floats:
    """Return the two ends of the draws' intervals, and after them the means of their batches."""
    batches = batch_means(draws, min(_N_BATCHES, len(draws)))
    return np.concatenate([central_interval(draws, INTERVAL_MASS), batches])


def _of_a_model(model: Any, outcome: Outcome, X: Any, base: Any) -> tuple[Floats, Floats | None]:
    """Return a model's predictions, and `_ends_and_batches` if it has draws."""
    model = model._fitted() if isinstance(model, PatchEstimator) else model
    scores = model._scores if isinstance(model, PosteriorDraws) else model
    own, wanted = (
        each.classes.tolist() if isinstance(each, Classes) else each.n_outputs
        for each in (scores.outcome, outcome)
    )
    if own != wanted:
        raise InputError(f"The average predicts {outcome}, but the other model {scores.outcome}.")
    frame, start = scores._inputs(X, base if scores.outcome.needs_base else None)
    mean = model._expected(frame, start)
    if isinstance(model, ScoreModel) and model.draws is None:
        return mean, None
    return mean, summarise(scores, frame, start, _ends_and_batches)


def _of_an_array(given: Any, outcome: Outcome, frame: Frame) -> tuple[Floats, Floats | None]:
    """Return the predictions or the mean of the draws, and `_ends_and_batches` for draws."""
    read, one = _reader(outcome, frame)
    try:
        shape = np.shape(given)
    except ValueError:
        raise InputError("The draws must all have one shape, and chains one length.") from None
    if isinstance(outcome, Classes) and outcome.n_outputs == 2 and len(shape) > 1:
        # One probability may stand for both, unless the shape could be a mistake for rows by two.
        one = one[:1] if shape[-1] == frame.n_rows > 2 and np.prod(shape[:-1]) > 2 else one
    if len(shape) <= len(one) or shape == (frame.n_rows, 1):
        return read(given), None

    leading = shape[: -len(one)]
    if shape[len(leading) :] != one or len(leading) > 2 or np.prod(leading) < 2:
        of_classes = f" ({listed(outcome.classes)})" if isinstance(outcome, Classes) else ""
        raise InputError(
            f"The draws have shape {shape}. Each must have the shape {one}, for the rows of X and "
            f"what is predicted{of_classes}. In front goes an axis of two or more draws, or one of "
            "chains and one of draws."
        )
    # A list may hold frames, which are matched by their names and index.
    is_list = isinstance(given, list | tuple) and len(leading) == 1
    draws = np.empty((np.prod(leading), frame.n_rows, outcome.n_outputs))
    for number, draw in enumerate(given if is_list else np.reshape(np.asarray(given), (-1, *one))):
        try:
            draws[number] = read(draw)
        except InputError as error:
            raise InputError(f"Draw {number + 1}: {error}") from None
    if isinstance(outcome, Classes):  # which also restores what float32 rounds off near one
        draws /= draws.sum(axis=-1, keepdims=True)
    return draws.mean(axis=0), _ends_and_batches(draws)


def _reader(outcome: Outcome, frame: Frame) -> tuple[Callable[[Any], Floats], tuple[int, ...]]:
    """Return what checks one prediction and gives it as rows by outputs, and its usual shape."""
    shape = (frame.n_rows, outcome.n_outputs)

    def read(given: Any) -> Floats:
        if isinstance(outcome, Classes):
            return read_probabilities(given, frame, outcome.classes, "proba")
        if outcome.n_outputs == 1:
            return numbers_by_row(given, frame, "The prediction")[:, None]
        if (means := as_numbers(given, "The prediction", "")).shape != shape:
            raise InputError(f"The prediction has shape {means.shape}, but the means have {shape}.")
        return means

    return read, shape if isinstance(outcome, Classes) or outcome.n_outputs > 1 else shape[:1]
