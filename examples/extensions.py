"""Add a prior, a family of conditions, a point estimate and a weight rule, and check each.

Nothing here edits or reaches into the package: each is an object that keeps a small protocol.
"""

from dataclasses import dataclass
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.model_selection import cross_val_score

import pbayes
from pbayes import checks, voting
from pbayes.conditions import And, Equals


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SechPrior:
    """The hyperbolic secant: as peaked as a normal, but with exponential tails."""

    scale: float = 1.0

    def log_density(self, theta):
        """The normalised log density of θ."""
        x = theta / self.scale
        return jnp.log(2 / (jnp.pi * self.scale)) - jnp.logaddexp(x, -x)


def three_alike(columns):
    """Three nominal columns that hold the same value."""
    for three in combinations(columns, 3):
        for level in three[0].levels:
            yield And(*(Equals(column.name, level) for column in three))


def only_with_evidence(posterior):
    """The paper's estimate, shrunk by the probability that the patch is needed, at odds 1 to 20."""
    return posterior.projected_theta * jax.nn.sigmoid(posterior.log_bayes_factor - jnp.log(20))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Recent(voting.WeightRule):
    """Weights that follow a moving average of each voter's accuracy."""

    memory: float = 0.5

    def init(self, n_members, n_classes):
        """Everyone starts level."""
        return jnp.full(n_members, 0.5)

    def update(self, state, tally):
        """Move towards this cluster's accuracy. A silent voter stays where it is."""
        return state + (1 - self.memory) * tally.present * (1 - tally.rates - state)

    def weights(self, state):
        """A power, so that one good voter can outvote several poor ones."""
        return state**4


table = pbayes.read_table("tic-tac-toe").sample(frac=1, random_state=0)
X, y = table.iloc[:, :-1], table.iloc[:, -1]

checks.check_prior(SechPrior())
checks.check_family(three_alike, X)
checks.check_estimate(only_with_evidence)
checks.check_rule(Recent())

extended = pbayes.PatchClassifier(
    prior=SechPrior(), conditions=three_alike, estimate=only_with_evidence
)
print(f"Held-out accuracy on tic-tac-toe: {cross_val_score(extended, X, y).mean():.1%}")
print(*extended.fit(X, y).explain(top=3), sep="\n")

# Four voters, of which the first is the expert until halfway, and the last from then on.
generator = np.random.default_rng(0)
labels = generator.integers(3, size=600)
skill = np.repeat([[0.9, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 0.9]], 300, axis=0)
guesses = generator.integers(3, size=skill.shape)
opinions = np.where(generator.random(skill.shape) < skill, labels[:, None], guesses)
print("\nAccuracy when the expert changes halfway")
for name, rule in {"The paper's rule": "bounded", "A moving average": Recent()}.items():
    run = voting.run(opinions, 30, labels, "original", rule=rule)
    print(f"{name}: {np.mean(run.decisions == labels):.1%}")
