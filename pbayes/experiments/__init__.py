"""Sweeps over grids of settings, and the experiments of the two papers."""
