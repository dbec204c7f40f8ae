"""Held-out log loss of compact models of 10, 30 and 100 patches, beside the full average.

PBAYES_DATA_DIR=... python benchmarks/compact.py [--folds N] [--spread S] [--peers PEERS.csv]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import protocol

import pbayes

SIZES = (10, 30, 100)


def fold_losses(model, X, y, train, test):
    """Each model's log loss on each test row."""
    full = model.fit(X.iloc[train], y[train]).model_
    models = {size: pbayes.compact(full, X.iloc[train], size).model for size in SIZES}
    losses = {}
    for size, each in (models | {"full": full}).items():
        of_truth = (each.predict_proba(X.iloc[test]) * (each.classes == y[test, None])).sum(axis=1)
        losses[size] = -np.log(np.maximum(of_truth, 1e-6))
    return pd.DataFrame(losses)


def show(table, peers):
    print(table.round(4).to_string())
    references = {"the full average": table["full"]}
    if peers:
        known = pd.read_csv(peers, index_col=["model", "data"])["log_loss"]
        references["CatBoost"] = known["catboost"]
    for name, reference in references.items():
        ratios = (protocol.loss_ratio(table[size].to_dict(), reference) for size in table)
        print(f"Loss ratio to {name}:", *(f"{ratio:.3f}" for ratio in ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folds", type=int, default=10, help="use the first N of the ten folds")
    parser.add_argument("--peers", help="ten-fold losses, in the columns data, model and log_loss")
    model = pbayes.BayesianPatchClassifier(random_state=0)
    parser.add_argument("--spread", type=float, default=model.spread, help="of the full model")
    options = parser.parse_args()
    if options.peers and options.folds < 10:
        parser.error("the peers' losses are over all ten folds")
    warnings.filterwarnings("ignore", "Values not seen in training")
    model.set_params(spread=options.spread)
    found = {}
    for name in protocol.BENCHMARK_SETS:
        X, y = protocol.load(name)
        folds = protocol.folds(y)[: options.folds]
        found[name] = pd.concat(fold_losses(model, X, y, *fold) for fold in folds).mean()
    show(pd.DataFrame(found).T, options.peers)


if __name__ == "__main__":
    main()
