"""Held-out log loss of compact models of 10, 30 and 100 patches, beside the full average.

PBAYES_DATA_DIR=... python benchmarks/compact.py [PEERS.csv]

With a file of peers' losses (columns data, model and log_loss), ratios to CatBoost are shown too.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import protocol

import pbayes

SIZES = (10, 30, 100)


def losses(X, y):
    proba = {size: np.zeros((len(y), y.max() + 1)) for size in (*SIZES, "full")}
    for train, test in protocol.folds(y):
        full = pbayes.BayesianPatchClassifier(random_state=0).fit(X.iloc[train], y[train]).model_
        models = {size: pbayes.compact(full, X.iloc[train], size).model for size in SIZES}
        for size, model in (models | {"full": full}).items():
            proba[size][np.ix_(test, model.classes)] = model.predict_proba(X.iloc[test])
    return {size: protocol.log_loss(found, y) for size, found in proba.items()}


def main(peers=None):
    warnings.filterwarnings("ignore", "Values not seen in training")
    print(f"{'log loss':22}", *(f"{size:>7}" for size in (*SIZES, "full")))
    found = {}
    for name in protocol.BENCHMARK_SETS:
        found[name] = losses(*protocol.load(name))
        print(f"{name:22}", *(f"{loss:7.4f}" for loss in found[name].values()), flush=True)
    table = pd.DataFrame(found).T
    references = {"the full": table["full"]}
    if peers:
        references["CatBoost"] = pd.read_csv(peers, index_col=["model", "data"]).loc[
            "catboost", "log_loss"
        ]
    for name, reference in references.items():
        ratios = (protocol.loss_ratio(table[size].to_dict(), reference) for size in table)
        print(f"{'ratio to ' + name:22}", *(f"{ratio:7.3f}" for ratio in ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
