"""How good predictions are: error, log loss and calibration, or the CRPS and the coverage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pbayes._arrays import Floats, Integers

#: Probabilities are raised to this in the log loss, so that one sure miss costs 13.8, not infinity.
SMALLEST_PROBABILITY = 1e-6

#: The columns of a `forecast_of_amounts`.
MEAN, CRPS, BELOW, UP_TO = range(4)
#: The probability inside the intervals whose coverage is a metric.
NOMINAL_COVERAGE = 0.9

#: A forecast of an amount is judged by so many new outcomes, for so many rows at a time.
_N_OUTCOMES, _ROWS_AT_A_TIME = 1000, 5000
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


def forecast_of_amounts(
    mean: Floats, y: Floats, sample: Callable[[Integers, int], Floats] | None
) -> Floats:
    """Return what the metrics need of each row's predictive distribution, as four columns.

    They are its mean; its continuous ranked probability score E|Y − y| − E|Y − Y′| / 2 (Gneiting
    and Raftery, 2007, "Strictly proper scoring rules, prediction, and estimation"); and the
    probabilities that it gives to outcomes below ``y``, and up to ``y``.

    ``sample(rows, n)`` gives n new outcomes for some rows, as draws by rows. Without it, all but
    the mean are NaN.
    """
    forecast, n = np.full((len(y), 4), np.nan), _N_OUTCOMES
    forecast[:, MEAN] = mean
    if sample is None:
        return forecast
    for rows in np.array_split(np.arange(len(y)), -(-len(y) // _ROWS_AT_A_TIME)):
        excess = np.sort(sample(rows, n) - y[rows], axis=0)
        half_distance = (2 * np.arange(n) - n + 1) @ excess / (n * (n - 1))
        forecast[rows, CRPS] = np.abs(excess).mean(axis=0) - half_distance
        # Under a right distribution, y is as likely to have any of n + 1 ranks among the outcomes.
        forecast[rows, BELOW] = (excess < 0).sum(axis=0) / (n + 1)
        forecast[rows, UP_TO] = ((excess <= 0).sum(axis=0) + 1) / (n + 1)
    return forecast


def covered(forecast: Floats, mass: float = NOMINAL_COVERAGE) -> Floats:
    """Return the share of each row's outcome that lies inside its central interval of this mass.

    A count at an end of the interval is only partly inside, so that a right distribution covers
    exactly ``mass`` in the mean. This is the non-randomised probability integral transform of
    Czado, Gneiting and Held (2009), "Predictive model assessment for count data".

    >>> covered(np.array([[0, 0, 0.0, 0.5], [0, 0, 0.4, 0.5], [0, 0, 0.96, 1.0]])).round(2).tolist()
    [0.9, 1.0, 0.0]
    """
    ends = forecast[:, [BELOW, UP_TO]]
    return (np.diff(ends.clip((1 - mass) / 2, (1 + mass) / 2)) / np.diff(ends))[:, 0]


def root_mean_square(errors: Floats, weight: Floats) -> tuple[float, float]:
    """Return the weighted root mean square, and its standard error by the delta method."""
    mean, error = mean_and_error(errors**2, weight)
    return mean**0.5, error / (2 * mean**0.5) if mean else 0.0
