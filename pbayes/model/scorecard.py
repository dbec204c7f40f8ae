"""A short list of patches as whole points, to be added up by hand."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.model.conditions import Condition, terms
from pbayes.model.contents import ModelContents
from pbayes.outcomes.classes import softmax

_MOST_LINES = 1000


@dataclass(frozen=True, kw_only=True)
class Scorecard:
    """A model in whole points. It prints as a table, with what the rounding costs.

    Attributes
    ----------
    lines
        Each condition with a class and its points. Of two classes, all are for the second.
    points_to_double
        So many points double a class's odds.
    largest_shift
        The most by which the rounding can change a probability, on any row.
    mean_gap, largest_gap
        The changes in probability on the rows that were given, if any were.
    """

    lines: tuple[tuple[Condition, Any, int], ...]
    points_to_double: float
    largest_shift: float
    mean_gap: float | None
    largest_gap: float | None

    def __str__(self) -> str:
        lines = [
            f"{points:+6} for {label} {'if ' * bool(terms(condition))}{condition}"
            for condition, label, points in self.lines
        ]
        loss = f"Rounding moves no probability by more than {self.largest_shift:.3f}."
        if self.mean_gap is not None:
            loss += (
                f" On the given rows it moves them by {self.mean_gap:.4f} on average, and by at "
                f"most {self.largest_gap:.4f}."
            )
        reading = (
            f"Add up each class's points. Every {self.points_to_double:g} points by which it leads "
            "another double its odds against that one."
        )
        return "\n".join([*lines, reading, loss])


def make_scorecard(model: ModelContents[Any], points_to_double: float, met: Any) -> Scorecard:
    """Round the patches. ``met`` is None, or says which conditions some rows meet."""
    if model.draws is not None or model.needs_base or len(model.patches) > _MOST_LINES:
        raise InputError(
            f"A scorecard needs one list of at most {_MOST_LINES:,} rules that starts from even "
            "odds. Make one with pbayes.compact or 'pbayes fit --compact 30'."
        )
    if not model.outcome.scale(0).multiplies:
        raise InputError("Points double odds or a rate. This model adds amounts: use explain().")
    if not 0 < points_to_double < 1e9:
        raise InputError(f"points_to_double must be a positive number, not {points_to_double!r}.")
    theta = model._theta
    theta = theta - theta[:, :1] if model.outcome.opposite(0) else theta
    unit = math.log(2) / points_to_double
    points = np.rint(theta / unit).astype(int)

    # Scores whose errors span s change a probability by at most tanh(s / 4).
    error = unit * points - theta
    span = np.maximum(error[:, :, None] - error[:, None], 0).sum(axis=0).max()
    gaps: Floats | None = None
    if met is not None:
        gaps = np.abs(softmax(met.T @ (unit * points)) - softmax(met.T @ theta)).max(axis=1)
    labels = model.outcome.names.tolist()
    lines = [(model.conditions[i], labels[c], int(points[i, c])) for i, c in np.argwhere(points)]
    return Scorecard(
        lines=tuple(sorted(lines, key=lambda line: (bool(terms(line[0])), -abs(line[2])))),
        points_to_double=points_to_double,
        largest_shift=math.tanh(span / 4),
        mean_gap=None if gaps is None else float(gaps.mean()),
        largest_gap=None if gaps is None else float(gaps.max()),
    )
