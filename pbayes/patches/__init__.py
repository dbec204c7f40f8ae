"""Array kernels for patch learning: arrays in, results out.

A patch is a condition, a class and one number α. On rows that meet the condition, the class's
probability is multiplied by α, every other by 1 − α, and the row is normalised again (equation 1).
That adds θ = logit α to the class's score.
"""

from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import BetaPrior, NormalPrior, Prior
from pbayes.patches.projection import Projection, project
from pbayes.patches.quadrature import ThetaPosterior
from pbayes.patches.single import Posterior, posterior

__all__ = [
    "BetaPrior",
    "NormalPrior",
    "PointEstimate",
    "Posterior",
    "Prior",
    "Projection",
    "ThetaPosterior",
    "posterior",
    "project",
]
