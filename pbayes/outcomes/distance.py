"""How far some predictions are from those of a reference, and how much of that is its noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.outcomes.base import Outcome
from pbayes.tables.labels import as_weights
from pbayes.tables.probabilities import SMALLEST_PROBABILITY

#: An interval that is narrower than this share of its ends is only their rounding.
_NO_WIDTH = 1e-12


@dataclass(frozen=True)
class Distance:
    """Probabilities, or the means of an amount, beside the exact average. It prints as a sentence.

    The last four attributes need draws of the predictions, and are NaN for their means alone.

    Attributes
    ----------
    kl
        The mean over rows of KL(average ‖ probabilities), in nats.
    gap
        The largest difference in any probability or mean of any row.
    noise
        The ``kl`` that Monte Carlo error alone would give: that of the average, plus that of any
        draws that it is compared with. A ``kl`` of up to three times this cannot be told from zero.
    mean_gap
        The mean over rows of each one's largest difference.
    mean_gap_noise
        The ``mean_gap`` of Monte Carlo error alone.
    agreement
        The share of rows with the same most probable class. For an amount, the share of the
        variance of the average's means that the others account for.
    coverage
        The exact posterior's mass inside the draws' central 90% intervals, in the mean over rows
        and classes. It should be 0.9.
    width_ratio
        The mean width of those intervals, over that of the exact ones. It should be 1.
    coverage_error
        The root mean square of each interval's coverage less 0.9. It shows intervals that are too
        wide on some rows and too narrow on others.
    draws_noise
        The part of ``noise`` that is the compared draws' own, which more of them would lower.
    """

    kl: float
    gap: float
    noise: float
    mean_gap: float
    mean_gap_noise: float
    agreement: float
    coverage: float = np.nan
    width_ratio: float = np.nan
    coverage_error: float = np.nan
    draws_noise: float = np.nan

    def __str__(self) -> str:
        own = f" ({self.draws_noise:.2g} from the draws)" if self.draws_noise > 0 else ""
        text = (
            f"KL from the exact average is {self.kl:.2g}, where Monte Carlo error alone gives "
            f"{self.noise:.2g}{own}. Predictions differ by {self.mean_gap:.3g} on average, and by "
            f"up to {self.gap:.3g}."
        )
        if np.isnan(self.coverage):
            return text
        return (
            f"{text} The 90% intervals hold {self.coverage:.1%} of the exact posterior, and are "
            f"{self.width_ratio:.2f} times as wide as its own."
        )


def distance(
    outcome: Outcome,
    by_chain: Floats,
    other: Floats,
    weight: Any = None,
    by_batch: Floats | None = None,
) -> Distance:
    """Return how far predictions are from the mean of some chains.

    Parameters
    ----------
    outcome
        What is predicted.
    by_chain
        Chains by rows by outputs: the mean predictions of independent chains of equal length. A
        single one is taken to be exact, and has no noise.
    other
        The predictions to measure, as rows by outputs.
    weight
        How often each row counts.
    by_batch
        If ``other`` comes from draws, their `batch_means`. Their noise is then added.

    Examples
    --------
    >>> from pbayes.outcomes.classes import Classes
    >>> by_chain = np.array([[[0.7, 0.3]], [[0.8, 0.2]]])
    >>> found = distance(Classes(classes=np.array([0, 1])), by_chain, np.array([[0.5, 0.5]]))
    >>> round(found.kl, 3), round(found.gap, 3), round(found.noise, 4)
    (0.131, 0.25, 0.0067)
    """
    if (n_rows := by_chain.shape[1]) == 0:
        raise InputError("There are no rows on which to compare the predictions.")
    weight = as_weights(weight, n_rows)

    def over_rows(values: Any) -> float:
        return float(np.average(values, weights=weight))

    average = by_chain.mean(axis=0)
    gaps = np.abs(average - other).max(axis=1)
    noise, gap_noise = _noise_of_mean(outcome, by_chain)
    own_noise, own_gap_noise = (0, 0) if by_batch is None else _noise_of_mean(outcome, by_batch)
    return Distance(
        kl=max(over_rows(outcome.divergence(average, other)), 0.0),
        gap=float(gaps[weight > 0].max()),
        noise=over_rows(noise + own_noise),
        mean_gap=over_rows(gaps),
        mean_gap_noise=over_rows(np.hypot(gap_noise, own_gap_noise)),
        agreement=outcome.agreement(average, other, weight),
        draws_noise=np.nan if by_batch is None else over_rows(own_noise),
    )


def _noise_of_mean(outcome: Outcome, parts: Floats) -> tuple[Any, Any]:
    """Return each row's expected KL and gap from the truth, for the mean of independent parts.

    To second order, the mean of C parts is 1 / (C − 1) as far from the truth, in KL divergence, as
    one of them is from that mean.
    """
    mean, degrees_of_freedom = parts.mean(axis=0), max(len(parts) - 1, 1)
    return (
        np.maximum(outcome.divergence(parts, mean).mean(axis=0), 0) / degrees_of_freedom,
        np.abs(parts - mean).max(axis=2).mean(axis=0) / degrees_of_freedom**0.5,
    )


def batch_means(draws: Floats, n_batches: int) -> Floats:
    """Return the means of so many runs of consecutive draws.

    Runs that outlast the draws' autocorrelation are nearly independent, so their spread tells the
    Monte Carlo error. See Geyer (1992), "Practical Markov chain Monte Carlo".

    >>> batch_means(np.arange(6), 2).tolist()
    [1.0, 4.0]
    """
    return np.stack([batch.mean(axis=0) for batch in np.array_split(draws, n_batches)])


def central_interval(draws: Floats, mass: float) -> Floats:
    """Return the lower and the upper end of the interval that holds this share of the draws."""
    return np.quantile(draws, [(1 - mass) / 2, (1 + mass) / 2], axis=0)


def measure_intervals(
    exact: Floats, other: Floats, inside: Floats, mass: float, weight: Any
) -> dict[str, float]:
    """Return the ``coverage``, ``width_ratio`` and ``coverage_error`` of a `Distance`.

    A prediction of which the posterior has no doubt, as on a row that meets no patch, has no
    interval to cover and is left out. If all are such, there is nothing to return.

    Parameters
    ----------
    exact, other
        The `central_interval` of each, as two ends by rows by outputs.
    inside
        The share of the exact draws that lie in each of the other's intervals.
    """
    width, other_width = exact[1] - exact[0], other[1] - other[0]
    is_in_doubt = width > _NO_WIDTH * np.abs(exact[1])
    if not (weight := as_weights(weight, len(inside))[:, None] * is_in_doubt).any():
        return {}
    return {
        "coverage": float(np.average(inside, weights=weight)),
        "width_ratio": float((weight * other_width).sum() / (weight * width).sum()),
        "coverage_error": float(np.average((inside - mass) ** 2, weights=weight) ** 0.5),
    }


def unrounded(proba: Floats, by_chain: Floats) -> Floats:
    """Return saved probabilities with a sum of exactly one, and with none rounded to zero.

    A zero counts as 1e-6, or as the chains' mean where that is smaller.
    """
    proba = np.where(proba > 0, proba, np.minimum(by_chain.mean(axis=0), SMALLEST_PROBABILITY))
    return proba / proba.sum(axis=1, keepdims=True)
