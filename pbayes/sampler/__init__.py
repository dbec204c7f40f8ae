"""The average over whole classifiers. Read `pbayes.sampler.model` first.

A sweep visits the lists in turn, with the others held fixed, and makes the `moves`:

1. `tables`: each column of many levels or bins gets new effects, by a Newton proposal.
2. `conditions`: each place of each rule is redrawn from its exact conditional.
3. `thetas`: Hamiltonian Monte Carlo moves the θ of the rules and the small columns together.

Then `stretch` and `scales` update what the prior learns. Public here is what a researcher replaces.
"""

from pbayes.sampler.likelihood import Likelihood, Softmax
from pbayes.sampler.model import ListPrior

__all__ = ["Likelihood", "ListPrior", "Softmax"]
