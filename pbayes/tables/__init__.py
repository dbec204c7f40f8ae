"""Frames into codes: one spelling for each value, the kinds of columns, and labels. No JAX."""
