"""A model's draws on some rows, as the groups that ArviZ's plots, checks and ``loo`` read."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz
from pbayes.errors import InputError
from pbayes.estimators.training import row_outcomes
from pbayes.outcomes.base import Outcome
from pbayes.tables import limits
from pbayes.tables.frames import Frame, as_array
from pbayes.tables.labels import as_weights


class DrawnScores(Protocol):
    """What scores rows in each of many draws, as the `ScoreModel` of a Bayesian fit does."""

    @property
    def outcome(self) -> Outcome:
        """What the scores mean."""

    @property
    def parameters(self) -> Floats:
        """Those of the likelihood, as draws by parameters."""

    def _inputs(self, X: Any, base: Any) -> tuple[Frame, Floats]:
        """Return the checked table, and what its rows start from."""

    def _scores_by_draw(self, frame: Frame) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, each with its sums of θ as draws by rows by scores."""


class TrainingWeights(NamedTuple):
    """The weights of a fit, and a digest of its outcomes by which to recognise them."""

    digest: str
    weight: Floats

    @classmethod
    def of(cls, y: Any, sample_weight: Any) -> "TrainingWeights | None":
        """The record of these arguments of ``fit``, or None if they have no weights."""
        return None if sample_weight is None else cls(_digest(y), np.array(sample_weight, float))

    def if_those_of(self, y: Any) -> Floats | None:
        """The weights, if these are the training outcomes in their order."""
        return self.weight if _digest(y) == self.digest else None


def _digest(y: Any) -> str:
    return hashlib.sha256(repr(as_array(y).ravel().tolist()).encode()).hexdigest()


def draws_to_arviz(
    model: DrawnScores,
    trace: Mapping[str, Any],
    rows: tuple[Any, Any, Any, Any],
    training_weights: TrainingWeights | None,
    statistics: Mapping[str, Any] | None = None,
) -> Any:
    """Return ArviZ's ``InferenceData`` (0.x) or ``DataTree`` (1.x).

    Parameters
    ----------
    trace, statistics
        Arrays by chain and draw that describe whole draws, and the sampler's steps.
    rows
        The caller's ``X``, ``y``, ``sample_weight`` and base, each of which may be None.
    training_weights
        They stand in for ``sample_weight``, if ``y`` holds the training outcomes.
    """
    (X, y, sample_weight, base), outcome = rows, model.outcome
    dims = {"alpha": ["patch"], "theta": ["patch"]}
    if X is None:
        if y is not None:
            raise InputError("y is given without X. Give both.")
        return to_arviz(trace, statistics, dims=dims)

    frame, start = model._inputs(X, base)
    encoded = None if y is None else outcome.encode(row_outcomes(y, frame.n_rows))
    if sample_weight is None and y is not None and training_weights:
        sample_weight = training_weights.if_those_of(y)
    weight = as_weights(sample_weight, frame.n_rows)
    check_size(frame.n_rows * len(outcome.names), "scores", len(model.parameters))
    scores = np.empty((len(model.parameters), frame.n_rows, len(outcome.names)))
    for some, by_draw in model._scores_by_draw(frame):
        scores[:, some] = by_draw

    def by_chain(values: Any) -> Any:
        return values.reshape(*np.shape(next(iter(trace.values())))[:2], *values.shape[1:])

    name, expected, coords = outcome.for_arviz(outcome.expected(start, scores, model.parameters))
    posterior, dims[name] = {**trace, name: by_chain(expected)}, ["row", *coords]
    if encoded is None:
        return to_arviz(posterior, statistics, coords=coords, dims=dims)

    cases, power = _cases(weight, len(scores))
    of_cases = start[cases], scores[:, cases], model.parameters
    groups = {
        "log_likelihood": by_chain(power * outcome.log_density(*of_cases, encoded[cases])),
        "observed_data": encoded[cases],
    }
    if outcome.can_simulate:
        simulated = outcome.simulate(*of_cases, np.random.default_rng(0))
        groups["posterior_predictive"] = by_chain(simulated)
    return to_arviz(
        posterior,
        statistics,
        coords=coords,
        dims=dims | {"y": ["row" if (weight == 1).all() else "case"]},
        **{group: {"y": values} for group, values in groups.items()},
    )


def _cases(weight: Floats, n_draws: int) -> tuple[NDArray[np.intp], Floats]:
    """The row of each thing that ``loo`` is to leave out, and the power of its likelihood.

    A row that counts several cases is repeated, so a table of counts gives what its rows would.
    """
    if (weight % 1).any():
        return np.flatnonzero(weight), weight[weight > 0]
    check_size(weight.sum(), "cases", n_draws)
    cases = np.repeat(np.arange(len(weight)), weight.astype(np.intp))
    return cases, np.ones(len(cases))


def check_size(count: float, what: str, n_draws: int) -> None:
    """Refuse to hold so many numbers for each draw, if they are past the limit."""
    if count * n_draws > limits.MAX_SCORES:
        raise InputError(
            f"{count:,.0f} {what} in each of {n_draws:,} draws are more than the limit of "
            f"{limits.MAX_SCORES:,}. Give fewer rows, or take fewer draws."
        )
