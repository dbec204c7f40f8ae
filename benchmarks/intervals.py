"""How often BayesianPatchClassifier's 90% intervals cover the true probability of a new row.

    python benchmarks/intervals.py

"prior" draws the truth from the model's own prior, where a converged sampler covers 90% exactly.
The other tables are those of bayesian.py, whose truth the model can only approximate.
"""

import argparse

import numpy as np
import pandas as pd
from bayesian import SIMULATED
from scipy.special import expit

import pbayes
from pbayes.sampler import prior

N_TRAIN, N_TEST, N_PATCHES = 500, 500, 16


def from_prior(rng, n):
    """A list of patches on eight two-valued columns, in which each value is a term."""
    bits = rng.integers(0, 2, (n, 8))
    # The last column stands for the term that is never met.
    shares = rng.dirichlet(np.ones(9))
    values = np.column_stack([bits, np.full(n, -1)])
    places = (N_PATCHES, 3)
    meets = values[:, rng.choice(9, places, p=shares)] == rng.integers(0, 2, places)
    covers = (meets | (rng.uniform(size=places) < prior.EMPTY_RATE)).all(axis=2)
    theta = rng.normal(0, rng.lognormal(prior.LOG_SCALE_MEAN, prior.LOG_SCALE_SD), N_PATCHES)
    return pd.DataFrame(bits).add_prefix("x"), covers @ theta + rng.normal(0, prior.INTERCEPT_SCALE)


def trial(simulate, seed, **settings):
    """The share of new rows that are covered, and the mean width of their intervals."""
    rng = np.random.default_rng(seed)
    X, logit = simulate(rng, N_TRAIN + N_TEST)
    truth = expit(np.asarray(logit, float))
    y = (rng.uniform(size=len(X)) < truth).astype(int)
    model = pbayes.BayesianPatchClassifier(classes=[0, 1], random_state=seed, **settings)
    model.fit(X[:N_TRAIN], y[:N_TRAIN])
    lower, upper = (end[:, 1] for end in model.predict_interval(X[N_TRAIN:]))
    return np.mean((lower <= truth[N_TRAIN:]) & (truth[N_TRAIN:] <= upper)), np.mean(upper - lower)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=25, help="for each table; 4 times for prior")
    n_trials = parser.parse_args().trials
    cases = {"prior": (from_prior, 4 * n_trials, {"n_patches": N_PATCHES})}
    cases |= {name: (simulate, n_trials, {}) for name, simulate in SIMULATED.items()}
    print("| Truth | Tables | Coverage | Mean width |\n|---|---|---|---|")
    for name, (simulate, count, settings) in cases.items():
        covered, width = np.transpose([trial(simulate, seed, **settings) for seed in range(count)])
        error = covered.std(ddof=1) / np.sqrt(count)
        print(
            f"| {name} | {count} | {covered.mean():.1%} ± {error:.1%} | {width.mean():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
