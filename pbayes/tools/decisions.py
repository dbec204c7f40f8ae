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
    """ROC AUC and average precision: of one class against the rest, or their mean over classes."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    present = np.unique(labels)
    classes = [c for c in present if of in (None, c)] if len(present) > 1 else []
    measures = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    return {
        name: np.mean([measure(labels == c, proba[:, c], sample_weight=weight) for c in classes])
        if classes
        else np.nan
        for name, measure in measures.items()
    }
