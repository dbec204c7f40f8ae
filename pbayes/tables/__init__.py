"""Read files, and turn frames into codes and back. No JAX."""
