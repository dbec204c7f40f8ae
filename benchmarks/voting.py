"""Voting over many orderings: one vmapped call beside a NumPy loop and a compiled Numba loop.

    python benchmarks/voting.py

Every contender gets the same opinions and permutations, and returns each ordering's clusters,
decisions and weights. They take turns, and the least time of each is reported, compilation apart.
"""

import argparse
import os
import platform
import time

import jax
import numba
import numpy as np

from pbayes import voting
from pbayes.voting import steps

N_EXAMPLES, N_VOTERS, N_CLASSES, N_CLUSTERS = 278, 5, 5, 20
TIE = 1 - 1e-14


def disagreement(opinions):
    agreeing = (opinions[:, :, None] == opinions[:, None, :]).sum(axis=(1, 2))
    return np.sqrt(1 - agreeing / N_VOTERS**2)


def numpy_loop(opinions, labels, orders):
    """For each ordering, a loop over clusters, with each cluster's work done by array calls."""
    s, n = disagreement(opinions), N_VOTERS
    agrees = (opinions[:, :, None] == opinions[:, None, :]).astype(float)
    cluster, decisions = np.empty_like(orders), np.empty_like(orders)
    weights = np.full((len(orders), N_CLUSTERS + 1, n), 0.5)
    for run, order in enumerate(orders):
        midpoints = np.cumsum(s[order]) - s[order] / 2
        along = np.minimum(N_CLUSTERS * midpoints / s.sum(), N_CLUSTERS - 1).astype(int)
        cluster[run, order] = along
        starts, r = np.searchsorted(along, np.arange(N_CLUSTERS + 1)), weights[run, 0]
        for k in range(N_CLUSTERS):
            rows = order[starts[k] : starts[k + 1]]
            if len(rows):
                support = agrees[rows] @ r
                winner = (support >= TIE * support.max(axis=1, keepdims=True)).argmax(axis=1)
                decisions[run, rows] = decided = opinions[rows, winner]
                target = decided if labels is None else labels[rows]
                rates = (opinions[rows] != target[:, None]).mean(axis=0)
                mean = rates.mean()
                r = r + r * (n - r) / (n - 1) * mean * (mean - rates)
            weights[run, k + 1] = r
    return cluster, decisions, weights


def scalar_loops(opinions, labels, orders, s):
    """The same for Numba, which takes the sizes above as constants and unrolls over them."""
    n, scale = N_VOTERS, N_CLUSTERS / s.sum()
    cluster, decisions = np.empty_like(orders), np.empty_like(orders)
    weights = np.empty((len(orders), N_CLUSTERS + 1, n))
    for run in numba.prange(len(orders)):
        order, before = orders[run], 0.0
        for i in order:
            cluster[run, i] = min(int(scale * (before + s[i] / 2)), N_CLUSTERS - 1)
            before += s[i]
        r, support, conflicts = np.full(n, 0.5), np.zeros(N_CLASSES), np.zeros(n)
        weights[run, 0], place = 0.5, 0
        for k in range(N_CLUSTERS):
            start = place
            conflicts[:] = 0
            while place < N_EXAMPLES and cluster[run, order[place]] == k:
                i, place = order[place], place + 1
                for c in range(N_CLASSES):
                    support[c] = 0
                for j in range(n):
                    support[opinions[i, j]] += r[j]
                decided, most = 0, 0.0
                for j in range(n):
                    if TIE * support[opinions[i, j]] > most:
                        decided, most = opinions[i, j], support[opinions[i, j]]
                decisions[run, i] = decided
                target = decided if labels is None else labels[i]
                for j in range(n):
                    conflicts[j] += opinions[i, j] != target
            size = max(place - start, 1)
            mean = conflicts.sum() / (n * size)
            for j in range(n):
                r[j] += r[j] * (n - r[j]) / (n - 1) * mean * (mean - conflicts[j] / size)
                weights[run, k + 1, j] = r[j]
    return cluster, decisions, weights


def numba_loop(parallel):
    compiled = numba.njit(scalar_loops, parallel=parallel, error_model="numpy")
    return lambda opinions, labels, orders: compiled(
        opinions, labels, orders, disagreement(opinions)
    )


def tuned(opinions, labels, order):
    run = voting.run(opinions, N_CLUSTERS, labels, order)
    return run.cluster, run.decisions, run.weights


def definition(opinions, labels, order):
    """`steps.clustered_voting`, in a given order."""
    opinions, rule, classes = opinions.astype(float), voting.Bounded(), np.arange(N_CLASSES)
    s = steps.nominal_variance(opinions) ** 0.5
    cluster = steps.cut(s[order], N_CLUSTERS)[order.argsort()]
    membership, state = jax.nn.one_hot(cluster, N_CLUSTERS, axis=0), rule.init(N_VOTERS, None)
    chosen, weights, _ = steps.scan_clusters(rule, state, opinions, labels, classes, membership)
    return cluster, chosen.argmax(axis=1), weights


def vmapped(one, float64):
    compiled = jax.jit(jax.vmap(one, (None, None, 0)))

    def call(*arguments):
        with jax.enable_x64(float64):
            return jax.device_get(compiled(*arguments))

    return call


def timed(function, arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def compare(arguments, repeats):
    contenders = {
        "NumPy loop": numpy_loop,
        "Numba, one thread": numba_loop(parallel=False),
        "Numba, all threads": numba_loop(parallel=True),
        "pbayes, float32": vmapped(tuned, float64=False),
        "pbayes, float64": vmapped(tuned, float64=True),
        "Definition, float64": vmapped(definition, float64=True),
    }
    first = {name: timed(function, arguments) for name, function in contenders.items()}
    least = dict.fromkeys(contenders, np.inf)
    for repeat in range(repeats):
        for name, function in contenders.items():
            if not name.startswith(("NumPy", "Definition")) or repeat % 5 == 0:
                least[name] = min(least[name], timed(function, arguments)[0])

    print(
        f"{'':20}{'first, s':>9}{'warm, ms':>10}{'x NumPy':>9}{'x Numba':>9}{'same decisions':>16}"
    )
    for name, (seconds, (_, decisions, _)) in first.items():
        same = np.mean(decisions == first["NumPy loop"][1][1])
        if same < 0.99:
            raise SystemExit(f"{name} agrees with the NumPy loop on only {same:.1%} of decisions.")
        ratios = (least[peer] / least[name] for peer in ("NumPy loop", "Numba, one thread"))
        print(f"{name:20}{seconds:9.2f}{1000 * least[name]:10.1f}", end="")
        print("".join(f"{ratio:9.2f}" for ratio in ratios) + f"{same:16.4%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orderings", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=40)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    labels = rng.integers(N_CLASSES, size=N_EXAMPLES, dtype=np.int32)
    guesses = rng.integers(N_CLASSES, size=(N_EXAMPLES, N_VOTERS), dtype=np.int32)
    knows = rng.random(guesses.shape) < np.linspace(0.2, 0.6, N_VOTERS)
    opinions = np.where(knows, labels[:, None], guesses)
    rows = np.tile(np.arange(N_EXAMPLES, dtype=np.int32), (options.orderings, 1))
    orders = rng.permuted(rows, axis=1)

    print(
        f"{options.orderings:,} orderings, {N_EXAMPLES} examples, {N_VOTERS} voters, "
        f"K = {N_CLUSTERS}. JAX {jax.__version__} on {jax.devices()[0].device_kind}, "
        f"Numba {numba.__version__}, {os.cpu_count()} {platform.machine()} cores."
    )
    for title, shown in (("Without labels", None), ("With labels", labels)):
        print(f"\n{title}")
        compare((opinions, shown, orders), options.repeats)


if __name__ == "__main__":
    main()
