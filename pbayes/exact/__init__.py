"""The NumPyro models, and the yardsticks built on them. Those of voting are in `exact.voting`."""

from pbayes._convergence import Diagnostics
from pbayes.exact import voting
from pbayes.exact.approximations import Approximation
from pbayes.exact.averaging import Average, average
from pbayes.exact.enumeration import Enumeration, enumerate_lists
from pbayes.exact.joint import joint_model
from pbayes.exact.lists import list_model
from pbayes.exact.patch import PatchDraws, patch_model, sample_patches
from pbayes.exact.posterior import JointPosterior
from pbayes.outcomes.distance import Distance

__all__ = [
    "Approximation",
    "Average",
    "Diagnostics",
    "Distance",
    "Enumeration",
    "JointPosterior",
    "PatchDraws",
    "average",
    "enumerate_lists",
    "joint_model",
    "list_model",
    "patch_model",
    "sample_patches",
    "voting",
]
