"""Patch learning: arrays in, results out. Read `pbayes.patches.equations` first.

A patch is a condition, a class and one number α. On rows that meet the condition, the class's
probability is multiplied by α, every other by 1 − α, and the row is normalised again (equation 1).
That adds θ = logit α to the class's score.
"""

from pbayes.patches.design import Design
from pbayes.patches.estimates import PointEstimate, ThetaPosterior
from pbayes.patches.fitting import Fit, fit, predict
from pbayes.patches.priors import BetaPrior, NormalPrior, Prior
from pbayes.patches.projection import Projection, project
from pbayes.patches.single import Posterior, posterior

__all__ = [
    "BetaPrior",
    "Design",
    "Fit",
    "NormalPrior",
    "PointEstimate",
    "Posterior",
    "Prior",
    "Projection",
    "ThetaPosterior",
    "fit",
    "posterior",
    "predict",
    "project",
]
