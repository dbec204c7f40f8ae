"""Ways to combine a crowd's answers without labels, on six public crowds and on simulated ones.

    python benchmarks/crowds.py table [--exact NAME...]   accuracy, log loss and time
    python benchmarks/crowds.py thinned                   with three answers from each voter
    python benchmarks/crowds.py million                   the time and memory of a large crowd

The crowds lie beside PBAYES_DATA_DIR, in crowds/. Their true classes only score. A tie counts by
its share. "table" needs crowd-kit.
"""

import argparse
import resource
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import protocol
from speed import first_and_warm

from pbayes import exact, voting
from pbayes.exact.stopwatch import Stopwatch

CROWDS = ["bluebird", "rte", "dog", "web", "face", "product"]
N_CLUSTERS = 20


def load(name):
    folder = protocol.data_folder().parent / "crowds" / name
    truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
    return pd.read_csv(folder / "answers.csv"), truth


def gather(rows):
    return voting.answers(rows["item"], rows["worker"], rows["label"])


def majority(rows):
    counts = pd.crosstab(rows["item"], rows["label"]).to_numpy()
    return counts / counts.sum(axis=1, keepdims=True), None


def rule(name, ordering, rows):
    """The decisions as they were made in the pass, and the shares under the last weights."""
    answers = gather(rows)
    run = voting.run(answers, N_CLUSTERS, ordering=ordering, rule=name)
    decided = run.decisions[:, None] == answers.classes
    return voting.shares(answers, answers.classes, name, run.state), decided


def infer(rows):
    return voting.infer(gather(rows)).proba, None


def crowd_kit(rows):
    from crowdkit.aggregation import DawidSkene

    proba = DawidSkene().fit_predict_proba(rows.rename(columns={"item": "task"}))
    return proba.sort_index().sort_index(axis=1).to_numpy(), None


def scores(rows, truth, proba, decided=None):
    """The accuracy in percent, and the log loss, on the answered items that have a truth."""
    truth = truth.reindex(np.unique(rows["item"]))
    is_right = truth.to_numpy()[:, None] == np.unique(rows["label"])
    decided = np.isclose(proba, proba.max(axis=1, keepdims=True)) if decided is None else decided
    right = (decided * is_right).sum(axis=1) / decided.sum(axis=1)
    loss = -np.log(np.maximum((proba * is_right).sum(axis=1), 1e-6))
    return 100 * right[truth.notna()].mean(), loss[truth.notna()].mean()


METHODS = {
    "Majority": majority,
    "`bounded`": partial(rule, "bounded", "descending"),
    "`beta`, descending": partial(rule, "beta", "descending"),
    "`beta`, ascending": partial(rule, "beta", "ascending"),
    "`dirichlet`, descending": partial(rule, "dirichlet", "descending"),
    "`dirichlet`, ascending": partial(rule, "dirichlet", "ascending"),
    "crowd-kit's Dawid-Skene": crowd_kit,
    "`infer`": infer,
}


def table(sampled):
    print("| |", " | ".join(CROWDS), "| Mean | Time |\n|---" + "|--:" * 8 + "|")
    for label, method in METHODS.items():
        found, times = [], []
        for rows, truth in map(load, CROWDS):
            found.append(scores(rows, truth, *method(rows)))
            times.append(min(first_and_warm(partial(method, rows), 1)))
        cells = " | ".join("{:.1f}, {:.2f}".format(*x) for x in [*found, np.mean(found, axis=0)])
        print(f"| {label} | {cells} | {1000 * protocol.geometric_mean(times):.0f} ms |", flush=True)
    for name in sampled:
        rows, truth = load(name)
        with Stopwatch() as watch:
            average = exact.voting.average(gather(rows), max_draws=2000)
        accuracy, loss = scores(rows, truth, average.proba)
        print(f"Exact, {name}: {accuracy:.1f}, {loss:.2f}, {watch.seconds:.0f} s. {average}")
        for label in ("`infer`", "`dirichlet`, ascending", "Majority"):
            print(f"    {label}: {average.compare(METHODS[label](rows)[0])}", flush=True)


def thinned(n_trials=10):
    print("| |", " | ".join(CROWDS), "|\n|---" + "|--:" * 6 + "|")
    for label in ("Majority", "`infer`"):
        found = np.empty((len(CROWDS), n_trials))
        for position, (rows, truth) in enumerate(map(load, CROWDS)):
            for seed in range(n_trials):
                few = rows.sample(frac=1, random_state=seed).groupby("worker").head(3)
                found[position, seed] = scores(few, truth, *METHODS[label](few))[0]
        print(f"| {label} |", " | ".join(f"{x:.1f}" for x in found.mean(axis=1)), "|", flush=True)


def million(n_answers=1_000_000, n_voters=50_000, n_classes=4):
    generator = np.random.default_rng(0)
    item, voter = np.arange(n_answers) // 5, generator.integers(n_voters, size=n_answers)
    truth = generator.integers(n_classes, size=n_answers // 5)
    knows = generator.random(n_answers) < generator.beta(1.5, 1.5, n_voters)[voter]
    answer = np.where(knows, truth[item], generator.integers(n_classes, size=n_answers))
    with Stopwatch() as watch:
        found = voting.infer(voting.answers(item, voter, answer))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
    print(f"{watch.seconds:.1f} s, {peak:.2f} GB, {np.mean(found.decisions == truth):.1%} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["table", "thinned", "million"])
    parser.add_argument("--exact", nargs="*", default=[], metavar="NAME")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    measures = {"table": partial(table, options.exact), "thinned": thinned, "million": million}
    measures[options.measure]()
