"""Give the Bayesian model a likelihood with label noise, an ordinal one, and heavier tails.

Nothing here edits or reaches into the package: each is an object that keeps a small protocol.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit

import pbayes
from pbayes import checks
from pbayes.sampler import ListPrior, Softmax


@dataclass(frozen=True)
class LabelNoise:
    """Of two classes, a label is swapped at a rate that is learned."""

    def sizes(self, n_classes):
        """One score, and one parameter."""
        return 1, 1

    def rate(self, parameters):
        """From a standard normal number to a rate below one half, and near 0.1."""
        return jax.nn.sigmoid(parameters[..., 0] - 1.5) / 2

    def log_density(self, scores, y, parameters):
        """The probability is rate + (1 − 2 rate) times that without noise."""
        clean, rate = Softmax().log_density(scores, y, parameters), self.rate(parameters)
        return jnp.logaddexp(jnp.log(rate), jnp.log1p(-2 * rate) + clean)


@dataclass(frozen=True)
class Ordinal:
    """Ordered classes share one score: P(y ≤ c) = sigmoid(cut c − score)."""

    def sizes(self, n_classes):
        """The first cut is at zero, and the logarithm of each further step is learned."""
        return 1, n_classes - 2

    def log_density(self, scores, y, parameters):
        """A difference of two sigmoids, as a product, so that its logarithm stays exact."""
        cuts = jnp.concatenate(
            [jnp.array([-1e4, 0]), jnp.exp(parameters).cumsum(), jnp.array([1e4])]
        )
        lower, upper = cuts[y], cuts[y + 1]
        inside = jax.nn.log_sigmoid(upper - scores[0]) + jax.nn.log_sigmoid(scores[0] - lower)
        return inside + jnp.log(-jnp.expm1(lower - upper))


heavy_tails = ListPrior(theta=dist.StudentT(3.0))
checks.check_list_prior(heavy_tails)
checks.check_likelihood(LabelNoise(), n_classes=2)
checks.check_likelihood(Ordinal(), n_classes=4)

generator = np.random.default_rng(0)
X = pd.DataFrame(generator.choice(list("abc"), (2000, 3)), columns=["first", "second", "third"])
score = 4.0 * ((X["first"] == "a") & (X["second"] != "c")) - 1.0 * (X["third"] == "b")

labels = (score > 0) ^ (generator.random(len(X)) < 0.15)
noisy = pbayes.BayesianPatchClassifier(likelihood=LabelNoise(), prior=heavy_tails, random_state=0)
parameters = noisy.fit(X, labels).to_arviz().posterior["parameters"].to_numpy()
print(f"15% of the labels were swapped. Learned: {LabelNoise().rate(parameters).mean():.1%}")

cuts = np.array([-1.0, 0.5, 3.0])
grades = np.searchsorted(cuts, score + generator.logistic(size=len(X)))
truth = np.diff(expit(cuts - score.to_numpy()[:, None]), prepend=0, append=1)
ordinal = pbayes.BayesianPatchClassifier(likelihood=Ordinal(), random_state=0).fit(X, grades)
error = np.abs(ordinal.predict_proba(X) - truth).mean()
print(f"Four ordered grades, from one list of rules. Mean error in probability: {error:.3f}")
