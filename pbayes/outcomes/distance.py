"""How far some predictions are from those of a reference, and how much of that is its noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.outcomes.base import Outcome
from pbayes.tables.labels import as_weights
from pbayes.tables.probabilities import SMALLEST_PROBABILITY


@dataclass(frozen=True)
class Distance:
    """Probabilities, or the means of an amount, beside the exact average. It prints as a sentence.

    Attributes
    ----------
    kl
        The mean over rows of KL(average ‖ probabilities), in nats.
    gap
        The largest difference in any probability or mean of any row.
    noise
        The ``kl`` that the true average itself would get, from Monte Carlo error alone. A ``kl``
        of about this size cannot be told from zero.
    mean_gap
        The mean over rows of each one's largest difference.
    mean_gap_noise
        The ``mean_gap`` of Monte Carlo error alone.
    agreement
        The share of rows with the same most probable class. For an amount, the share of the
        variance of the average's means that the others account for.
    """

    kl: float
    gap: float
    noise: float
    mean_gap: float
    mean_gap_noise: float
    agreement: float

    def __str__(self) -> str:
        return (
            f"KL from the exact average is {self.kl:.2g}, where Monte Carlo error alone gives "
            f"{self.noise:.2g}. Predictions differ by {self.mean_gap:.3g} on average, and by "
            f"up to {self.gap:.3g}."
        )


def distance(outcome: Outcome, by_chain: Floats, other: Floats, weight: Any = None) -> Distance:
    """Return how far predictions are from the mean of some chains.

    To second order, the mean of C chains is 1 / (C − 1) as far from the truth, in KL divergence, as
    one of them is from that mean.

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

    Examples
    --------
    >>> from pbayes.outcomes.classes import Classes
    >>> by_chain = np.array([[[0.7, 0.3]], [[0.8, 0.2]]])
    >>> found = distance(Classes(classes=np.array([0, 1])), by_chain, np.array([[0.5, 0.5]]))
    >>> round(found.kl, 3), round(found.gap, 3), round(found.noise, 4)
    (0.131, 0.25, 0.0067)
    """
    n_chains, n_rows, _ = by_chain.shape
    if n_rows == 0:
        raise InputError("There are no rows on which to compare the predictions.")
    weight, degrees_of_freedom = as_weights(weight, n_rows), max(n_chains - 1, 1)

    def over_rows(values: Any) -> float:
        return float(np.average(values, weights=weight))

    average = by_chain.mean(axis=0)
    gaps = np.abs(average - other).max(axis=1)
    chain_gaps = np.abs(by_chain - average).max(axis=2)
    return Distance(
        kl=max(over_rows(outcome.divergence(average, other)), 0.0),
        gap=float(gaps[weight > 0].max()),
        noise=over_rows(outcome.divergence(by_chain, average).mean(axis=0)) / degrees_of_freedom,
        mean_gap=over_rows(gaps),
        mean_gap_noise=over_rows(chain_gaps.mean(axis=0)) / degrees_of_freedom**0.5,
        agreement=outcome.agreement(average, other, weight),
    )


def unrounded(proba: Floats, by_chain: Floats) -> Floats:
    """Return saved probabilities with a sum of exactly one, and with none rounded to zero.

    A zero counts as 1e-6, or as the chains' mean where that is smaller.
    """
    proba = np.where(proba > 0, proba, np.minimum(by_chain.mean(axis=0), SMALLEST_PROBABILITY))
    return proba / proba.sum(axis=1, keepdims=True)
