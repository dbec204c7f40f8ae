"""Convert between scores and probabilities, and take another classifier's as a start."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.tables.frames import Frame
from pbayes.tables.probabilities import SMALLEST_PROBABILITY, read_probabilities


def softmax(scores: Floats) -> Floats:
    """Probabilities from scores, along the last axis (equation 4)."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def class_logit(scores: Floats, target: int) -> Floats:
    """The log odds of one class against all the others, for each row."""
    others = scores - scores[:, target, None]
    others[:, target] = -np.inf
    peak = others.max(axis=1)
    return -peak - np.log(np.exp(others - peak[:, None]).sum(axis=1))


def base_scores(base_proba: Any, rows: Frame, classes: NDArray[Any]) -> Floats:
    """Return the logarithms of another classifier's probabilities. No patch could move a zero."""
    proba = read_probabilities(base_proba, rows, classes, "base_proba")
    return np.log(np.maximum(proba, SMALLEST_PROBABILITY))
