"""The ways to feed a sequential fit.

python benchmarks/patches.py stream    partial_fit on 20 batches, beside one fit of all the rows
python benchmarks/patches.py columns   the estimator beside patches.fit, as columns come and go

A stream is scored by its held-out log loss. Times are CPU seconds, with no cache on disk.
"""

import argparse
import time

import numpy as np
import protocol

import pbayes


def stream():
    print("| | Data | One fit | Shuffled | In the file's order | Sorted by class |")
    print("|---|---|--:|--:|--:|--:|")
    for degree, name in [
        *((1, name) for name in ("vote", "kr-vs-kp", "mushroom", "credit-g", "splice", "car")),
        *((2, name) for name in ("vote", "car")),
    ]:
        X, y = protocol.load(name)
        train, test = protocol.quarter_held_out(y)
        by_class = train[np.argsort(y[train], kind="stable")]
        losses = []
        for rows, n_batches in ((train, 1), (train, 20), (np.sort(train), 20), (by_class, 20)):
            model = pbayes.PatchClassifier(degree, classes=np.unique(y))
            for batch in np.array_split(rows, n_batches):
                model.partial_fit(X.iloc[batch], y[batch])
            losses.append(protocol.log_loss(model.predict_proba(X.iloc[test]), y[test]))
        print(f"| PL{degree} | {name} |", *(f"{loss:.3f} |" for loss in losses), flush=True)


def columns():
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    X, y = protocol.load("kr-vs-kp")
    print("| Columns | `PatchClassifier.fit` | `design` and `patches.fit` |\n|--:|--:|--:|")
    for table in (X, X, X.assign(copy=X.iloc[:, 0])):
        n_columns, start = table.shape[1], time.process_time()
        model = pbayes.PatchClassifier(2).fit(table, y)
        fitted = time.process_time()
        pbayes.patches.fit(model.design(table, y))
        print(f"| {n_columns} | {fitted - start:.2f} s | {time.process_time() - fitted:.2f} s |")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (stream, columns)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    measures[parser.parse_args().measure]()
