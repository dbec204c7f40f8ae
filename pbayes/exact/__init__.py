"""The NumPyro models, and NUTS over them. Those of the voting rules are in `exact.voting`."""

from pbayes.exact.patch import PatchDraws, patch_model, sample_patches

__all__ = ["PatchDraws", "patch_model", "sample_patches"]
