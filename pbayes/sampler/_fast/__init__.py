"""The tuned forms of the model's data and of its scores, tested against `sampler.model`."""
