"""Bring an approximation from outside, and sweep it against the built-in ones.

Expectation propagation (EP) replaces the likelihood of each row by a normal factor in that row's
score, and the prior of each patch by one in its θ. It tunes every factor until swapping the true
one back in would move neither the mean nor the variance. See Minka (2001), "Expectation propagation
for approximate Bayesian inference". This version is for two classes, and updates all the factors
at once.

The sweep writes its tables and plots to the folder ep-sweep, or to the one that you name.
"""

import sys

import numpy as np
import numpyro.distributions as dist
from scipy.special import log_expit, softmax

import pbayes

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(48)
DAMPING, TOLERANCE, MOST_ROUNDS = 0.5, 1e-4, 500


def expectation_propagation(posterior, seed):
    """Return a normal distribution of θ, given a `pbayes.exact.JointPosterior`."""
    target, n_patches = posterior.target[0], posterior.n_patches
    # A row of weight w is w equal factors, which share their parameters.
    count = np.concatenate([posterior.weight, np.ones(n_patches)])
    # Each factor sees θ along one direction: a row's sum of patches, or a single patch.
    directions = np.vstack([posterior.covers, np.eye(n_patches)])
    sign = np.where(posterior.labels == target, 1, -1)
    start = posterior.start[:, target] - posterior.start[:, 1 - target]

    def log_factors(values):
        of_rows = log_expit(sign * (start + values[:, :-n_patches]))
        return np.hstack([of_rows, posterior.log_prior(values[:, -n_patches:])])

    # The factors are exp(shift × value − precision × value² / 2). The priors begin a little wide.
    precision, shift = np.zeros((2, len(count)))
    precision[-n_patches:] = 0.25
    for _ in range(MOST_ROUNDS):
        covariance = np.linalg.inv(directions.T * (count * precision) @ directions)
        centre = covariance @ directions.T @ (count * shift)
        mean, variance = directions @ centre, (directions @ covariance * directions).sum(axis=1)

        # Swap the true factor for the normal one, and take the moments by Gauss-Hermite quadrature.
        values = mean + np.sqrt(variance) * NODES[:, None]
        swap = log_factors(values) - shift * values + precision * values**2 / 2
        mass = softmax(np.log(NODE_WEIGHTS)[:, None] + swap, axis=0)
        new_mean = (mass * values).sum(axis=0)
        new_variance = (mass * (values - new_mean) ** 2).sum(axis=0)

        precision += DAMPING * (1 / new_variance - 1 / variance)
        shift += DAMPING * (new_mean / new_variance - mean / variance)
        if np.abs([new_mean - mean, new_variance - variance]).max() < TOLERANCE:
            return dist.MultivariateNormal(centre, covariance)
    raise RuntimeError("Expectation propagation has not settled. Try more damping.")


SPEC = {
    "method": "patches",
    "data": "tic-tac-toe",
    "folds": 3,
    "metrics": ["kl", "coverage", "width_ratio", "seconds"],
    "grid": {
        "approximation": {
            "sequential": "sequential",
            "adf": "adf",
            "laplace": "laplace",
            "mean-field": "mean-field",
            "full-rank": "full-rank",
            "EP": expectation_propagation,
        },
        "train_size": 60,
    },
}

if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else "ep-sweep"
    results = pbayes.sweep(SPEC, folder)
    means = results.summary().set_index("approximation")
    shown = means[["kl", "kl_noise", "coverage", "width_ratio", "seconds"]]
    print(shown.to_string(float_format="{:.3g}".format, na_rep=""))
    print(f"The plots are in {folder}/report.html.")
