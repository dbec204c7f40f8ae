"""Slow, plain twins of the patch kernels, which share no code with them."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp, softmax

FIXTURES = Path(__file__).parent / "fixtures"
#: Single-patch posteriors, integrated at 30 digits.
CASES = json.loads((FIXTURES / "patch-cases.json").read_text())


def grid_posterior(logit, is_class, weight, log_prior, theta):
    """The normalised mass at each θ of a fine, even grid, and the log Bayes factor."""
    sign = np.where(is_class, 1, -1)
    gain = (log_expit(sign * (logit + theta[:, None])) - log_expit(sign * logit)) @ weight
    joint = gain + log_prior(theta)
    return softmax(joint), logsumexp(joint) + np.log(theta[1] - theta[0])


def projected_theta(logit, is_class, weight, strength):
    theta = np.linspace(-35, 35, 701) / strength**0.75
    if weight.sum() > 300:
        theta = np.linspace(theta[0], theta[-1], 2001)
    mass, _ = grid_posterior(
        logit, is_class, weight, lambda t: strength * (log_expit(t) + log_expit(-t)), theta
    )
    side = 1 if weight @ expit(logit) < weight.sum() / 2 else -1  # sum the small probabilities
    average = mass @ expit(side * (logit + theta[:, None])) @ weight
    return brentq(lambda t: weight @ expit(side * (logit + t)) / average - 1, -60, 60, xtol=1e-12)


def one_at_a_time(X, y, degree, pair_strength, start=None):
    """Training probabilities after adding patches singly, in the table's order of columns."""
    X = pd.DataFrame(X).astype(object).fillna("(missing)")
    classes, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
    targets = np.argsort(-counts)[: 1 if len(classes) == 2 else None]
    scores = np.zeros((len(y), len(classes))) if start is None else np.log(start)
    for size, strength in [(1, 1), (2, pair_strength)][:degree]:
        for names in combinations(X.columns, size):
            for rows in X.groupby(list(names)).indices.values():
                for c in targets:
                    logit = scores[rows, c] - logsumexp(np.delete(scores[rows], c, 1), axis=1)
                    weight = np.ones(len(rows))
                    scores[rows, c] += projected_theta(logit, labels[rows] == c, weight, strength)
    return softmax(scores, axis=1)


def simulated(n_rows=200, n_classes=2, seed=0):
    """A nominal table whose class depends on its first two columns."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=(n_rows, 3))
    effects = np.random.default_rng(1).normal(scale=1.5, size=(2, 3, n_classes))
    scores = effects[0, codes[:, 0]] + effects[1, codes[:, 1]]
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    X = pd.DataFrame(np.array(["red", "green", "blue"])[codes], columns=["a", "b", "c"])
    return X, pd.Series(np.array(["no", "yes", "maybe", "never"])[labels], name="answer")
