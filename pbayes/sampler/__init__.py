"""The posterior over whole lists of patches, and a Markov chain on it. Read it in this order.

1. `model`: the prior, the scores and the log density, in plain JAX.
2. `kernel`: one sweep of the `moves`, as pure functions of a `state` and the padded `data`.
3. `warmup`: how the first sweeps are tempered.
4. `chains`: the loop that ``fit`` runs.

The moves reach the rows through `rows.RowLayout`. The layout for a CPU is in `_fast`.
"""

from pbayes.outcomes.likelihood import Likelihood, Softmax, from_distribution
from pbayes.sampler.kernel import Kernel
from pbayes.sampler.model import ListPrior

__all__ = ["Kernel", "Likelihood", "ListPrior", "Softmax", "from_distribution"]
