"""The moves of a sweep. Each leaves the posterior invariant, and knows nothing of classes."""
