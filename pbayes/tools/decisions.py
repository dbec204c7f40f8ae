"""How well probabilities rank the rows, and what decisions by them cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, listed
from pbayes.tables.labels import match_labels


@dataclass(frozen=True)
class Costs:
    """What a false alarm and a miss cost, for one class of interest."""

    false_alarm: float
    miss: float

    @property
    def threshold(self) -> float:
        """Above this probability, raising the alarm costs less in the mean than not raising it.

        >>> Costs(false_alarm=1, miss=4).threshold
        0.2
        """
        return self.false_alarm / (self.false_alarm + self.miss)

    def of_decisions(self, chance: Floats, is_case: Any, weight: Floats) -> dict[str, float]:
        """The mean cost, the precision and the recall of alarms above the threshold."""
        is_flagged = chance > self.threshold
        flagged, cases, found = (weight @ x for x in (is_flagged, is_case, is_flagged & is_case))
        total = self.false_alarm * (flagged - found) + self.miss * (cases - found)
        return {
            "cost": total / weight.sum(),
            "precision": found / flagged if flagged else np.nan,
            "recall": found / cases if cases else np.nan,
        }


def as_costs(costs: Any) -> Costs:
    """Check a pair of costs."""
    try:
        false_alarm, miss = map(float, costs)
    except (TypeError, ValueError):
        false_alarm = miss = np.nan
    if isinstance(costs, str) or not (0 < false_alarm < np.inf and 0 < miss < np.inf):
        raise InputError(
            "costs (--costs) must be two positive numbers: that of a false alarm, and that of a "
            f"miss. They are {costs!r}."
        )
    return Costs(false_alarm, miss)


def class_of_interest(
    positive: Any, classes: NDArray[Any], labels: Integers, weight: Floats
) -> int | None:
    """The position of the class that was named, or else of the rarer of two."""
    if positive is None:
        return int(np.bincount(labels, weight, 2) @ [1, -1] >= 0) if len(classes) == 2 else None
    [position], _ = match_labels([positive], classes)
    if position < 0:
        raise InputError(f"positive (--positive) is {positive!r}, not one of {listed(classes)}.")
    return int(position)


def ranking(proba: Floats, labels: Integers, weight: Floats, of: int | None) -> dict[str, float]:
    """ROC AUC and average precision: of one class against the rest, or their mean over classes.

    They are scikit-learn's, which the report on a saved model must do without.
    """
    present = np.unique(labels[weight > 0])
    classes = [c for c in present if of in (None, c)] if len(present) > 1 else []
    found = [_ranking(proba[:, c], labels == c, weight) for c in classes] or [(np.nan, np.nan)]
    return dict(zip(("roc_auc", "average_precision"), np.mean(found, axis=0), strict=True))


def _ranking(chance: Floats, is_case: Any, weight: Floats) -> tuple[float, float]:
    """Both figures for one class, from the weights at each probability, the highest first."""
    rank = np.unique(-chance, return_inverse=True)[1]
    cases, others = np.bincount(rank, weight * is_case), np.bincount(rank, weight * ~is_case)
    found, flagged = cases.cumsum(), (cases + others).cumsum()
    auc = others @ (found - cases / 2) / (cases.sum() * others.sum())
    return auc, cases @ (found / np.where(flagged > 0, flagged, 1)) / cases.sum()
