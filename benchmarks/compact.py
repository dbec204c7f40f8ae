"""Compact models of 10, 30 and 100 rules: their held-out log loss, and how much seeds share.

    python benchmarks/compact.py small  --peers FILE [--sizes N...]   the 14 sets, on ten folds
    python benchmarks/compact.py tables --peers FILE [--sets NAME...]  the mid-size tables
    python benchmarks/compact.py stability [--sets NAME...]

FILE has the peers' losses, in the columns data, model and log_loss.
"""

import argparse
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import protocol

import pbayes


def losses(name, sizes):
    """The log loss of the compact model of each size, and of the full one."""
    X, y = protocol.load(name)
    splits = [protocol.quarter_held_out(y)] if name in protocol.TABLES else protocol.folds(y)
    found = []
    for fold, (train, test) in enumerate(splits):
        full = protocol.default_model(f"{name}-{fold}", X.iloc[train], y[train])
        models = {size: pbayes.compact(full, X.iloc[train], size).model for size in sizes}
        of_truth = {
            size: (each.predict_proba(X.iloc[test]) * (each.classes == y[test, None])).sum(axis=1)
            for size, each in (models | {"full": full}).items()
        }
        found.append(-np.log(pd.DataFrame(of_truth).clip(lower=1e-6)))
    return pd.concat(found).mean()


def accuracy(names, sizes, peers):
    known, found = pd.read_csv(peers, index_col=["model", "data"])["log_loss"], {}
    for name in names:
        found[name] = losses(name, sizes)
        print(name, found[name].round(4).to_dict(), flush=True)
    table = pd.DataFrame(found).T
    if "ebm" in known:
        table["ebm"] = known["ebm"]
    subsets = {len(each): each for each in (table.dropna(axis=1), table.dropna()) if len(each)}
    for subset in subsets.values():
        ratios = (protocol.loss_ratio(subset[size].to_dict(), known["catboost"]) for size in subset)
        print(f"Loss ratio to CatBoost on {len(subset)} sets:", end=" ")
        print(*(f"{size}: {ratio:.3f}" for size, ratio in zip(subset, ratios, strict=True)))


def stability(names, n_seeds=4):
    """Two rules are the same if they split the rows alike."""
    for name in names:
        X, y = protocol.load(name)
        lists = []
        for seed in range(n_seeds):
            full = protocol.default_model(f"{name}-all", X, y, seed)
            model = pbayes.compact(full, X, 10, random_state=seed).model
            covers = [condition.covers(X) for condition in model.conditions]
            lists.append({(rows ^ rows[0]).tobytes() for rows in covers})
        shared = [len(a & b) / max(len(a), len(b)) for a, b in combinations(lists, 2)]
        print(f"{name}: ten-rule lists share {np.mean(shared):.0%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sets = {"small": protocol.BENCHMARK_SETS, "tables": protocol.TABLES, "stability": ["telco"]}
    parser.add_argument("measure", choices=sets)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 30, 100])
    parser.add_argument("--peers", metavar="FILE")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pbayes.PbayesWarning)
    if options.measure == "stability":
        stability(options.sets or sets["stability"])
    elif options.peers:
        accuracy(options.sets or sets[options.measure], options.sizes, options.peers)
    else:
        parser.error("give --peers")
