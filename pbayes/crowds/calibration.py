"""The second stage of `pbayes.exact.voting.crowd_model`, approximated: from looks to classes.

Without labels, the prior's centre stands in for its draws. With them, the scale of the correlation
is chosen from a grid, and the rest is found by EM, with each label judged by the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pbayes._arrays import Floats, Integers
from pbayes.crowds import equations, priors

#: The scales that are tried, in standard deviations of their prior.
_DEVIATIONS = np.linspace(-4, 3, 15)
_EM_STEPS = 15


class Calibration(NamedTuple):
    """How far an item's answers are discounted, and which classes lie behind each look.

    Attributes
    ----------
    correlation, scale
        The correlation that the answers show, and the factor by which the true one is larger.
    classes_by_look
        For each look, the probability of each true class.
    """

    correlation: float
    scale: float
    classes_by_look: Floats

    def discount(self, n_answers: Integers) -> Floats:
        """Return what the log odds of each item's look are divided by."""
        return equations.discount(n_answers, self.correlation, self.scale)

    def soften(self, log_looks: Floats, n_answers: Integers) -> Floats:
        """Return the probabilities of the items' looks, with their answers discounted."""
        return softmax(log_looks / self.discount(n_answers)[:, None], axis=1)


def calibrate(
    log_looks: Floats, n_answers: Integers, labels: Integers, correlation: float, common: Floats
) -> tuple[Calibration, Floats]:
    """Return the calibration, and the probabilities that each labelled item has without its label.

    Parameters
    ----------
    log_looks, n_answers, labels
        Those of the labelled items, of which there may be none. The looks know nothing of an item's
        own label.
    correlation
        That which the answers show.
    common
        How common each look is.
    """

    def fit(deviation: float) -> tuple[float, Calibration, Floats]:
        scale = np.exp(priors.SCALE.centre + priors.SCALE.spread * deviation)
        rough = Calibration(correlation, scale, np.eye(len(common)))
        looks = rough.soften(log_looks, n_answers)
        score, classes_by_look, held_out = _fit_disguises(looks, labels, correlation, common)
        return score - deviation**2 / 2, rough._replace(classes_by_look=classes_by_look), held_out

    fits = map(fit, _DEVIATIONS if len(labels) else [0.0])
    return max(fits, key=lambda found: found[0])[1:]


def _fit_disguises(
    looks: Floats, labels: Integers, correlation: float, common: Floats
) -> tuple[float, Floats, Floats]:
    """The log posterior, the classes behind each look, and the held-out probabilities."""
    rows, prior = np.arange(len(labels)), priors.DISGUISE_STRENGTH * common
    misled, sound = equations.misleading_counts(correlation)
    share = misled / (misled + sound)
    # For each item and look, the probability that the item has this look and misleads.
    own, counts = np.zeros_like(looks), np.zeros((len(common), len(common)))
    for _ in range(_EM_STEPS if len(labels) else 0):
        others = counts.sum(axis=1) - own + prior.sum()
        own = share * looks * (counts.T[labels] - own + prior[labels, None]) / others
        own /= own.sum(axis=1, keepdims=True) + (1 - share) * looks[rows, labels, None]
        counts[:] = 0
        np.add.at(counts.T, labels, own)
        share = (misled + own.sum()) / (misled + sound + len(labels))

    weights = share * looks / (counts.sum(axis=1) - own + prior.sum())
    held_out = (1 - share) * looks + weights @ (counts + prior)
    held_out[rows, labels] -= (weights * own).sum(axis=1)
    score = np.log(held_out[rows, labels]).sum() + misled * np.log(share) + sound * np.log1p(-share)
    disguises = (counts + prior) / (counts + prior).sum(axis=1, keepdims=True)
    return score, (1 - share) * np.eye(len(common)) + share * disguises, held_out
