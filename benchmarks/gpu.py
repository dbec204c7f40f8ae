"""Run the main kernels on the GPU and on two CPU cores, and compare their answers and times.

    python benchmarks/gpu.py

The fits and sweeps use the mid-size tables, which protocol.py finds. The exit status is 1 if any
answer differs by more than its tolerance.
Without a GPU, --stand-in puts two virtual CPU devices in its place, which tries the script and
measures nothing. --quick makes every problem small, and needs no data files.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """A function that gives an array, and how far apart the two sides' arrays may lie."""

    run: Any
    tolerance: float
    distance: Any = np.max


def cases(quick, seed):
    """Samplers get another ``seed`` on each side, as their draws differ between devices anyway."""
    import jax
    import protocol

    import pbayes
    from pbayes import exact, patches, voting

    board = pbayes.read_table("tic-tac-toe")
    small = board.iloc[:, :-1], board.iloc[:, -1]
    (X, y), medium = (small, small) if quick else map(protocol.load, ["adult", "telco"])
    rng, n_patches = np.random.default_rng(0), 4 if quick else 200
    q = rng.uniform(0.05, 0.95, (n_patches, 16))
    is_class = rng.random(q.shape) < 0.7
    labels = rng.integers(3, size=300)
    opinions = np.where(rng.random((300, 5)) < 0.5, labels[:, None], rng.integers(3, size=(300, 5)))

    def sweep(method, n_seeds, metric, **grid):
        table = medium[0].assign(answer=medium[1]) if method == "patches" else board
        spec = {"method": method, "data": table, "seeds": 1 if quick else n_seeds, "grid": grid}
        return lambda: pbayes.sweep(spec).table[metric].to_numpy()

    def posteriors():
        return [patches.posterior(*patch).bma for patch in zip(q, is_class, strict=True)]

    def projection():
        return patches.project(q[0], q[1]).theta

    def nuts():
        return exact.sample_patches(q, is_class, random_state=seed).alpha.mean(axis=(0, 1))

    def sequential():
        return pbayes.PatchClassifier(degree=2).fit(X, y).predict_proba(X)

    def bayesian():
        return pbayes.BayesianPatchClassifier(random_state=seed).fit(X, y).predict_proba(X)

    def bootstraps():
        train = pbayes.PatchClassifier().fit(X, y).design(X, y)
        weights = np.random.default_rng(0).poisson(1.0, (4 if quick else 256, len(y)))
        return jax.vmap(lambda weight: patches.fit(train, weight).theta)(weights)

    def average():
        return exact.average(pbayes.PatchClassifier(), *medium, None, seed).predict_proba(medium[0])

    def vote():
        return voting.run(opinions, 20, labels).weights

    @jax.jit
    @jax.grad
    def slope(step):
        relaxed = voting.relax(opinions, 10, labels, rule=voting.Bounded(step))
        return relaxed.probabilities[np.arange(len(labels)), labels].mean()

    def gradient():
        with jax.enable_x64(True):
            return np.asarray(slope(1.0))

    priors = [(k, k) for k in np.geomspace(0.5, 16, 2 if quick else 25)]
    rules = [voting.Bounded(step) for step in np.linspace(0.1, 1, 2 if quick else 10)]
    return {
        "Sweep of PL2": Case(sweep("patches", 2, "log_loss", degree=2, prior=priors), 1e-6),
        "Sweep of votes": Case(
            sweep("voting", 500, "error", rule=rules, n_clusters=range(2, 42, 2)), 1e-6, np.mean
        ),
        "patches.posterior": Case(posteriors, 1e-8),
        "patches.project": Case(projection, 1e-5),
        "exact.sample_patches": Case(nuts, 0.03),
        "PatchClassifier": Case(sequential, 1e-6),
        "Bootstraps of patches.fit": Case(bootstraps, 1e-5),
        "exact.average": Case(average, 0.01, np.mean),
        "BayesianPatchClassifier": Case(bayesian, 0.03, np.mean),
        "voting.run": Case(vote, 1e-9),
        "Gradient of voting.relax": Case(gradient, 1e-8),
    }


def measure(side, path, options):
    """One side, in a process of its own, as JAX chooses its devices once."""
    if side == "cpu" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    import jax

    if side == "cpu" or options.stand_in:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 1 if side == "cpu" else 2)
    elif jax.default_backend() == "cpu":
        sys.exit("JAX finds no GPU. Install pbayes[cuda], or try the script with --stand-in.")
    print(
        f"{side.upper()}: {jax.local_device_count()} × {jax.devices()[0].device_kind}", flush=True
    )

    found = {}
    for name, case in cases(options.quick, seed=int(side == "gpu")).items():
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            found[name] = np.asarray(case.run())
            seconds.append(time.perf_counter() - start)
        found[f"{name} seconds"] = seconds
    np.savez(path, **found)


def report(gpu, cpu, checks):
    """Print a line for each case, and say whether all agree."""
    print(f"{'Seconds':<26}{'CPU':>9}{'GPU':>9}{'Ratio':>7}{'GPU, first':>12}  Difference")
    all_agree = True
    for name, case in checks.items():
        (first, warm), (_, reference) = gpu[f"{name} seconds"], cpu[f"{name} seconds"]
        difference = case.distance(np.abs(gpu[name] - cpu[name]))
        agrees = difference <= case.tolerance  # which NaN does not
        all_agree &= agrees
        print(
            f"{name:<26}{reference:9.3f}{warm:9.3f}{reference / warm:7.1f}{first:12.1f}  "
            f"{difference:.0e} {'within' if agrees else 'EXCEEDS'} {case.tolerance:.0e}"
        )
    return all_agree


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small problems")
    parser.add_argument("--stand-in", action="store_true", help="the CPU in place of a GPU")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure, options)
        return

    sides = []
    with tempfile.TemporaryDirectory() as folder:
        for side in ("gpu", "cpu"):
            path = Path(folder) / f"{side}.npz"
            command = [sys.executable, __file__, *sys.argv[1:], "--measure", side, path]
            if status := subprocess.run(command, check=False).returncode:
                sys.exit(status)
            with np.load(path) as saved:
                sides.append(dict(saved))
    all_agree = report(*sides, cases(options.quick, seed=0))
    if options.stand_in:
        print("The CPU stood in: nothing here was measured on a GPU.")
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()
