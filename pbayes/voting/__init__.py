"""Array kernels for ordered, clustered voting."""
