"""The tuned forms of `pbayes.voting.steps`, which the tests hold equal to it."""
