"""The NumPyro models, and NUTS over them. Those of the voting rules are in `exact.voting`."""

from pbayes.exact import voting
from pbayes.exact.joint import joint_model
from pbayes.exact.patch import PatchDraws, patch_model, sample_patches

__all__ = ["PatchDraws", "joint_model", "patch_model", "sample_patches", "voting"]
