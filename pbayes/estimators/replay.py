"""Recover what each patch of a sequential fit saw when it was added."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from pbayes.estimators.training import TrainingSet
from pbayes.model.fitted import PatchModel
from pbayes.outcomes.classes import class_logit
from pbayes.patches.likelihood import Rows


def replay(model: PatchModel, data: TrainingSet, wanted: Any = None) -> Iterator[Rows]:
    """For each patch, the rows that it covers with their logits just before it.

    ``data`` is the batch that the patches were learned from, as `next_batch` gives it.
    ``wanted`` limits the result to some patches, which still come in the model's order.
    """
    scores, patches = data.scores(), model.patches
    chosen = range(len(patches)) if wanted is None else set(map(int, wanted))

    @lru_cache(maxsize=256)  # a condition comes back for each class
    def covered(condition: int) -> Any:
        return np.flatnonzero(model.conditions[condition].covers(data.frame))

    for position in range(max(chosen, default=-1) + 1):
        rows, target = covered(patches.condition[position]), patches.target[position]
        if position in chosen:
            is_class = (data.labels[rows] == target).astype(np.float64)
            yield Rows(class_logit(scores[rows], target), is_class, data.weight[rows])
        scores[rows, target] += patches.theta[position]
