"""The fitted list of patches: predict, explain, save and load. NumPy only."""
