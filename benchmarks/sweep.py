"""Sweeps of 1,000 cells on vote, each beside a loop that computes the same cells one at a time.

    python benchmarks/sweep.py [--rounds 3] [--every 1]

Both sides start from a frame in memory, and end with each cell's error on its test rows. They take
turns, and each one's least time counts. The loop is warm and is given its rows ready made, while
the sweep's time includes checking the spec, making the folds and saving every batch.
"""

import argparse
import itertools
import tempfile
import time
import warnings

import numpy as np
from protocol import load

import pbayes
from pbayes import voting
from pbayes.estimators.folds import stratified_folds
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import read_spec
from pbayes.experiments.voting_ensembles import prototype_ensembles

PRIORS = [(k, k) for k in (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 16)]
CLUSTERS = [1, 2, 3, 5, 10, 15, 20, 30, 40, 80]


def patch_case(X, y, degree, priors, n_seeds):
    """A spec, and for each of its cells a function that gives the error."""
    grid = {"degree": degree, "prior": priors}
    spec = {"method": "patches", "data": X.assign(target=y), "seeds": n_seeds, "grid": grid}
    folds = [
        (X.iloc[train], y[train], X.iloc[test], y[test])
        for seed in range(n_seeds)
        for train, test in stratified_folds(y, 10, seed)
    ]

    def error(prior, fold):
        X_train, y_train, X_test, y_test = fold
        model = pbayes.PatchClassifier(degree, prior=prior).fit(X_train, y_train)
        return np.mean(model.predict(X_test) != y_test)

    return spec, error, list(itertools.product(priors, folds))


def voting_case(X, y):
    grid = {"n_clusters": CLUSTERS}
    spec = {"method": "voting", "data": X.assign(target=y), "seeds": 100, "grid": grid}
    codes = [X[name].cat.codes.to_numpy() for name in X]
    features = np.hstack([column[:, None] == np.unique(column) for column in codes], dtype=float)
    ensembles = [prototype_ensembles(features, y, 1, random_state=seed) for seed in range(100)]

    def error(n_clusters, ensemble):
        [opinions], [labels] = ensemble
        return np.mean(voting.run(opinions, n_clusters, labels).decisions != labels)

    return spec, error, list(itertools.product(CLUSTERS, ensembles))


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def compare(name, spec, error, cells, rounds, every):
    def sweep():
        with tempfile.TemporaryDirectory() as folder:
            return run_sweep(read_spec(spec), folder).table["error"].to_numpy()

    def loop():
        return np.array([error(*cell) for cell in cells[::every]])

    first, found = timed(sweep)
    for cell in cells[::47]:
        error(*cell)
    sweeps, loops = zip(*((timed(sweep), timed(loop)) for _ in range(rounds)), strict=True)
    expected = loops[0][1]
    warm = min(seconds for seconds, _ in sweeps)
    looped = min(seconds for seconds, _ in loops) * len(cells) / len(expected)
    n_equal = np.isclose(found[::every], expected, rtol=0, atol=1e-12).sum()
    print(
        f"{name:<34}{looped:8.2f}{warm:8.2f}{looped / warm:7.1f}{first:13.1f}"
        f"{f'{n_equal}/{len(expected)}':>14}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, help="loop over every Nth cell, and scale")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Values not seen in training|New rows are unlike")
    X, y = load("vote")
    print(f"{'Seconds for 1,000 cells':<34}    Loop   Sweep  Ratio  First sweep  Equal errors")
    for name, case in [
        ("PL1, 10 priors × 100 splits", patch_case(X, y, 1, PRIORS, 10)),
        ("PL1, 1,000 splits", patch_case(X, y, 1, [(1, 1)], 100)),
        ("PL2, 10 priors × 100 splits", patch_case(X, y, 2, PRIORS, 10)),
        ("Voting, 10 K × 100 ensembles", voting_case(X, y)),
    ]:
        compare(name, *case, options.rounds, options.every)


if __name__ == "__main__":
    main()
