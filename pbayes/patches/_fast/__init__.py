"""The tuned path. Its results are tested against `pbayes.patches.equations`."""
