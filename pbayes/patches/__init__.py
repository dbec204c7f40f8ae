"""Array kernels for patch learning."""
