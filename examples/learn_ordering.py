"""Learn the initial weights, the step and the ordering by gradient, and test what was learned.

Learning uses the relaxation, on ensembles made from one half of scikit-learn's digits. The result
is judged with the hard dynamics, on other ensembles made from the other half. Voter j keeps j
prototypes of each digit, so that a position in the ensemble means the same everywhere.
"""

import dataclasses

import jax
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from pbayes import prototype_ensembles, voting

N_CLUSTERS, N_EXAMPLES, PROTOTYPES = 10, 120, (1, 2, 3, 4, 5)


def ensembles(X, y, count):
    """Each ensemble votes on its own random sample of the rows."""
    opinions, labels = prototype_ensembles(X, y, count, prototypes=PROTOTYPES)
    rows = np.random.default_rng(0).random(labels.shape).argsort(axis=1)[:, :N_EXAMPLES]
    return np.take_along_axis(opinions, rows[..., None], 1), np.take_along_axis(labels, rows, 1)


@jax.jit
def accuracy(opinions, labels, rule, ordering):
    def one(opinions, labels):
        run = voting.run(opinions, N_CLUSTERS, labels, ordering, rule=rule)
        return 100 * (run.decisions == labels).mean()

    return jax.vmap(one)(opinions, labels)


def main():
    X, y = load_digits(return_X_y=True)
    X_learn, X_test, y_learn, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    opinions, labels = ensembles(X_learn, y_learn, 100)
    learned = voting.learn(opinions, N_CLUSTERS, labels, n_steps=150)
    print(f"Relaxed error: {learned.loss[:15].mean():.1%}, then {learned.loss[-15:].mean():.1%}")
    print(f"Step: {learned.rule.step:.2f}. Initial weights: {learned.rule.initial.round(2)}")
    print(f"Ordering scores, least to most disputed: {learned.ordering.knots.round(2)}")

    paper = voting.Bounded(1.0, np.full(len(PROTOTYPES), 0.5))
    descending = voting.LearnedOrdering(np.linspace(0, 1, len(learned.ordering.knots)))
    settings = {
        "The paper's settings": (paper, descending),
        "Learned ordering": (paper, learned.ordering),
        "Learned step": (dataclasses.replace(paper, step=learned.rule.step), descending),
        "Learned initial weights": (dataclasses.replace(learned.rule, step=1.0), descending),
        "All three": (learned.rule, learned.ordering),
    }
    held_out = ensembles(X_test, y_test, 300)
    start = accuracy(*held_out, paper, descending)
    print("\nHard dynamics on 300 other ensembles: accuracy, and gain ± its standard error")
    for name, (rule, ordering) in settings.items():
        percent = accuracy(*held_out, rule, ordering)
        gain = np.asarray(percent - start)
        error = gain.std(ddof=1) / np.sqrt(len(gain))
        print(f"{name:25}{percent.mean():6.2f}%  {gain.mean():+.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
