"""A model's draws on some rows, as the groups that ArviZ's plots, checks and ``loo`` read."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz
from pbayes.errors import InputError
from pbayes.model.score_model import ScoreModel
from pbayes.tables import limits
from pbayes.tables.frames import Frame, as_array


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
    model: ScoreModel[Any],
    trace: Mapping[str, Any],
    rows: tuple[Frame, Floats],
    y: NDArray[Any] | None,
    weight: Floats,
) -> Any:
    """Return ArviZ's ``InferenceData`` (0.x) or ``DataTree`` (1.x).

    Parameters
    ----------
    trace
        Arrays by chain and draw that describe whole draws.
    rows
        A checked table, and what its rows start from.
    y, weight
        Their encoded outcomes or None, and how often each row counts.
    """
    (frame, start), outcome = rows, model.outcome
    chains_and_draws = np.shape(next(iter(trace.values())))[:2]
    scores = np.empty((len(model._lists), frame.n_rows, model._n_scores))
    for some, by_draw in model._scores_by_draw(frame):
        scores[:, some] = by_draw

    def by_chain(values: Any) -> Any:
        return values.reshape(*chains_and_draws, *values.shape[1:])

    name, expected, coords = outcome.for_arviz(outcome.expected(start, scores, model.parameters))
    posterior, dims = {**trace, name: by_chain(expected)}, {name: ["row", *coords]}
    if y is None:
        return to_arviz(posterior, coords=coords, dims=dims)

    cases, power = _cases(weight, len(scores))
    of_cases = start[cases], scores[:, cases], model.parameters
    groups = {
        "log_likelihood": by_chain(power * outcome.log_density(*of_cases, y[cases])),
        "observed_data": y[cases],
    }
    if outcome.can_simulate:
        simulated = outcome.simulate(*of_cases, np.random.default_rng(0))
        groups["posterior_predictive"] = by_chain(simulated)
    return to_arviz(
        posterior,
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
    if weight.sum() * n_draws > limits.MAX_SCORES:
        raise InputError(
            f"{weight.sum():,.0f} cases in each of {n_draws:,} draws are more than the limit of "
            f"{limits.MAX_SCORES:,}. Give fewer rows, or fit with fewer draws."
        )
    cases = np.repeat(np.arange(len(weight)), weight.astype(np.intp))
    return cases, np.ones(len(cases))
