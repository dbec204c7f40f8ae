"""How often BayesianPatchClassifier's 90% intervals hold the truth.

    python benchmarks/intervals.py rows      the true probability of a new row
    python benchmarks/intervals.py effects   the true effect of a column, on a planted table

Among the rows, "prior" draws the truth from `exact.list_model`, where a converged sampler covers
90% exactly. The other tables are those of bayesian.py, whose truth the model can only approximate.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from bayesian import SIMULATED
from numpyro import handlers
from scipy.special import expit

import pbayes

N_TRAIN, N_TEST = 500, 500


def from_prior(rng, n):
    """A classifier from the prior, on eight columns of two values."""
    X = pd.DataFrame(rng.integers(0, 2, (n, 8))).add_prefix("x")
    model = handlers.seed(pbayes.exact.list_model, int(rng.integers(2**31)))
    sites = handlers.trace(model).get_trace(pbayes.BayesianPatchClassifier(), X)
    proba = np.asarray(sites["probability"]["value"], float)
    return X, np.log(proba[:, 1]) - np.log(proba[:, 0])


def trial(simulate, seed):
    """The share of new rows that are covered, and the mean width of their intervals."""
    rng = np.random.default_rng(seed)
    X, logit = simulate(rng, N_TRAIN + N_TEST)
    truth = expit(np.asarray(logit, float))
    y = (rng.uniform(size=len(X)) < truth).astype(int)
    model = pbayes.BayesianPatchClassifier(classes=[0, 1], random_state=seed)
    model.fit(X[:N_TRAIN], y[:N_TRAIN])
    lower, upper = (end[:, 1] for end in model.predict_interval(X[N_TRAIN:]))
    return np.mean((lower <= truth[N_TRAIN:]) & (truth[N_TRAIN:] <= upper)), np.mean(upper - lower)


def rows(n_trials):
    print("| Truth | Tables | Coverage | Mean width |\n|---|---|---|---|")
    for name, simulate in ({"prior": from_prior} | SIMULATED).items():
        count = n_trials * (4 if name == "prior" else 1)
        covered, width = np.transpose([trial(simulate, seed) for seed in range(count)])
        error = covered.std(ddof=1) / np.sqrt(count)
        print(
            f"| {name} | {count} | {covered.mean():.1%} ± {error:.1%} | {width.mean():.2f} |",
            flush=True,
        )


def effects(n_trials, n_rows=4000):
    """A sine curve, an effect of one level, and an idle column."""
    found = []
    for seed in range(n_trials):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"curve": rng.uniform(-3, 3, n_rows), "idle": rng.normal(size=n_rows)})
        X["level"] = rng.choice(list("abc"), n_rows)
        y = rng.logistic(size=n_rows) < 1.5 * np.sin(X["curve"]) + (X["level"] == "a")
        by_column = pbayes.BayesianPatchClassifier(random_state=seed).fit(X, y).effects()
        curve = by_column["curve"]
        truth = 1.5 * np.sin(curve.values)
        truth -= curve.share @ truth
        errors = np.abs(curve.effect[:, 1] - truth)
        is_covered = (curve.lower[:, 1] <= truth) & (truth <= curve.upper[:, 1])
        is_in_order = list(by_column) == ["curve", "level", "idle"]
        found.append([is_in_order, errors.mean(), errors.max(), is_covered.mean()])
    print(
        "True order: {:.0%}. Error of the curve: {:.3f} in the mean, and {:.2f} at its worst. "
        "Coverage: {:.0%}.".format(*np.mean(found, axis=0))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["rows", "effects"])
    parser.add_argument("--trials", type=int, default=10, help="for each table; 4 times for prior")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pbayes.PbayesWarning)
    {"rows": rows, "effects": effects}[options.measure](options.trials)
