"""How well the sampler's chains agree on their predictions for some of the training rows."""

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes._convergence import Diagnostics
from pbayes.errors import warn
from pbayes.estimators.training import TrainingSet
from pbayes.outcomes.base import Outcome
from pbayes.sampler.chains import ChainDraws
from pbayes.sampler.model import ListPosterior

#: Past either of these, a fit warns: the worst row's R-hat, and the chains' disagreement.
WARNING_R_HAT, WARNING_DISAGREEMENT = 1.2, 0.1


def on_watched_rows(
    draws: ChainDraws, posterior: ListPosterior, data: TrainingSet, rows: Integers
) -> tuple[Floats, Floats]:
    """The expected outcomes on the watched rows, and the densities of their actual ones.

    Both are by chain, draw and row, and the first has a last axis of outputs.
    """
    outcome, parameters = data.outcome, np.asarray(draws.lists.parameters, float)
    sampled = np.moveaxis(draws.watched - posterior.start[:, rows], -2, -1)
    of_rows = data.scores()[rows], outcome.scores_of(sampled), parameters
    return outcome.expected(*of_rows), np.exp(outcome.log_density(*of_rows, data.labels[rows]))


def disagreement(outcome: Outcome, expected: Floats, weight: Floats) -> float:
    """The mean total variation distance of the farthest chain's predictions from those of all."""
    by_chain = expected.mean(axis=1)
    distance = outcome.total_variation(by_chain.mean(axis=0), by_chain)
    return float(np.average(distance, axis=1, weights=weight).max())


def warn_of_doubts(diagnostics: Diagnostics, distance: float, n_sweeps: int) -> None:
    """Warn if the intervals cannot be trusted, and say what to raise."""
    if diagnostics.r_hat > WARNING_R_HAT or distance > WARNING_DISAGREEMENT:
        warn(
            f"The chains disagree: R-hat is {diagnostics.r_hat:.2f} on the worst row, and on a "
            f"typical one a chain puts {distance:.1%} of the probability elsewhere than their "
            f"average does. That may still predict well, but raise n_sweeps from {n_sweeps:,} "
            "(--sweeps) before trusting intervals and single rules."
        )
