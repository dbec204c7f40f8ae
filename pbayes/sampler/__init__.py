"""Markov chain Monte Carlo over whole lists of patches, conditions included.

A classifier gives each class a list of patches and an intercept. A patch is a conjunction of up to
three terms (conditions on one column) and a θ that it adds to the score of its class. With the
other classes held fixed, one list is a logistic regression with an offset, so a sweep visits the
classes in turn:

1. `terms`: each place of each patch is redrawn from the exact conditional over all terms.
2. `effects`: Hamiltonian Monte Carlo moves all of the list's θ at once.

Then `scale` and `shares` update what the prior learns: how large θ tends to be, and which columns
tend to be used. `prior` states the model.
"""

from pbayes.sampler.chains import Run, sample
from pbayes.sampler.problem import Problem, Vocabulary, make_problem

__all__ = ["Problem", "Run", "Vocabulary", "make_problem", "sample"]
