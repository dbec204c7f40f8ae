"""How good a table of predicted probabilities is: error, log loss and calibration."""

from dataclasses import dataclass

import numpy as np

from pbayes._arrays import Floats, Integers

#: Probabilities are raised to this in the log loss, so that one sure miss costs 13.8, not infinity.
SMALLEST_PROBABILITY = 1e-6

_N_BINS = 10
_N_RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class Reliability:
    """For each tenth of confidence that occurs: the mean confidence, the accuracy and the rows."""

    confidence: Floats
    accuracy: Floats
    rows: Floats


def mean_and_error(values: Floats, weight: Floats) -> tuple[float, float]:
    """A weighted mean over rows, and its standard error."""
    share = weight / weight.sum()
    mean = share @ values
    return float(mean), float(np.sqrt(np.sum((share * (values - mean)) ** 2)))


def mistakes(proba: Floats, labels: Integers) -> Floats:
    """One for each row whose most probable class is wrong."""
    return (proba.argmax(axis=1) != labels).astype(np.float64)


def log_losses(proba: Floats, labels: Integers) -> Floats:
    """Each row's log loss, in nats."""
    return -np.log(np.maximum(proba[np.arange(len(labels)), labels], SMALLEST_PROBABILITY))


def mean_log_loss(proba: Floats, labels: Integers, weight: Floats) -> float:
    """The weighted mean of the rows' log losses."""
    return float(np.average(log_losses(proba, labels), weights=weight))


def confusion(proba: Floats, labels: Integers, weight: Floats) -> Floats:
    """The weight of the rows, by true class and then by predicted class."""
    n = proba.shape[1]
    counts = np.bincount(labels * n + proba.argmax(axis=1), weight, n * n)
    return counts.astype(np.float64).reshape(n, n)


def reliability(proba: Floats, labels: Integers, weight: Floats) -> Reliability:
    """How often the predicted class is right, by the probability that it was given."""
    return how_often(proba.max(axis=1), 1 - mistakes(proba, labels), weight)


def how_often(confidence: Floats, right: Floats, weight: Floats) -> Reliability:
    """How often something was so, by the probability that it was given."""
    rows, sure, hit = (np.bincount(_bin(confidence), weight * x) for x in (1, confidence, right))
    kept = rows > 0
    return Reliability(sure[kept] / rows[kept], hit[kept] / rows[kept], rows[kept].astype(float))


def calibration_error(proba: Floats, labels: Integers, weight: Floats) -> tuple[float, float]:
    """The mean distance of `reliability` from the diagonal, and its bootstrap standard error."""
    bins, excess = _bin(proba.max(axis=1)), proba.max(axis=1) - 1 + mistakes(proba, labels)

    def distance(weight: Floats) -> float:
        return float(np.abs(np.bincount(bins, weight * excess)).sum() / weight.sum())

    generator = np.random.default_rng(0)
    again = [distance(weight * generator.exponential(size=len(bins))) for _ in range(_N_RESAMPLES)]
    return distance(weight), float(np.std(again))


def _bin(confidence: Floats) -> Integers:
    return np.minimum((confidence * _N_BINS).astype(np.intp), _N_BINS - 1)
