"""How far anyone's probabilities are from a sampled average, and how much of that is noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.tables.labels import as_weights
from pbayes.tables.probabilities import SMALLEST_PROBABILITY


@dataclass(frozen=True)
class Distance:
    """Probabilities beside the exact average. It prints as a sentence.

    Attributes
    ----------
    kl
        The mean over rows of KL(average ‖ probabilities), in nats.
    gap
        The largest difference in any probability of any row.
    noise
        The ``kl`` that the true average itself would get, from Monte Carlo error alone. A ``kl``
        of about this size cannot be told from zero.
    mean_gap
        The mean over rows of each one's largest difference.
    mean_gap_noise
        The ``mean_gap`` of Monte Carlo error alone.
    agreement
        The share of rows with the same most probable class.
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
            f"{self.noise:.2g}. Probabilities differ by {self.mean_gap:.3f} on average, and by "
            f"up to {self.gap:.3f}."
        )


def distance(by_chain: Floats, proba: Floats, sample_weight: Any = None) -> Distance:
    """Return how far probabilities are from the mean of some chains.

    The mean p of C chains has variance v = var(chains) / C, so to second order its KL from the
    truth is Σ v / (2 p), summed over the classes.

    Parameters
    ----------
    by_chain
        Chains by rows by classes: the mean probabilities of independent chains of equal length. A
        single one is taken to be exact, and has no noise.
    proba
        Rows by classes. A zero counts as 1e-6.
    sample_weight
        How often each row counts.

    Examples
    --------
    >>> found = distance(np.array([[[0.7, 0.3]], [[0.8, 0.2]]]), np.array([[0.5, 0.5]]))
    >>> round(found.kl, 3), round(found.gap, 3), round(found.noise, 4)
    (0.131, 0.25, 0.0067)
    """
    n_chains, n_rows, _ = by_chain.shape
    if n_rows == 0:
        raise InputError("There are no rows on which to compare the probabilities.")
    weight = as_weights(sample_weight, n_rows)
    average = by_chain.mean(axis=0)
    # Saved probabilities are rounded: to a sum that is not quite one, and some of them to zero.
    proba = np.where(proba > 0, proba, np.minimum(average, SMALLEST_PROBABILITY))
    proba = proba / proba.sum(axis=1, keepdims=True)

    def over_rows(values: Any) -> float:
        return float(np.average(values, weights=weight))

    gaps = np.abs(average - proba).max(axis=1)
    errors = (by_chain - average) / np.sqrt(
        max(n_chains - 1, 1)
    )  # each as large as that of the mean
    variance = (errors**2).mean(axis=0)
    return Distance(
        kl=max(over_rows(rel_entr(average, proba).sum(axis=1)), 0.0),
        gap=float(gaps[weight > 0].max()),
        noise=over_rows((variance / (2 * average + np.finfo(float).tiny)).sum(axis=1)),
        mean_gap=over_rows(gaps),
        mean_gap_noise=over_rows(np.abs(errors).max(axis=2).mean(axis=0)),
        agreement=over_rows(average.argmax(axis=1) == proba.argmax(axis=1)),
    )
