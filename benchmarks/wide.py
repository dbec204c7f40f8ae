"""BayesianPatchClassifier beside default CatBoost on simulated tables of many numeric columns.

    python benchmarks/wide.py

Each model is fitted once on 500 rows and scored on 5,000 others. No default was chosen on these.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import protocol
from bayesian import CatBoost

import pbayes

N_TRAIN, N_TEST = 500, 5000


def oblique(rng, n):
    """A noisy boundary that leans on all of 30 correlated columns."""
    X = rng.normal(size=(n, 30)) + rng.normal(size=(n, 3)) @ rng.normal(size=(3, 30))
    score = X @ rng.normal(size=30)
    return X, (rng.logistic(size=n) < 5 * score / score.std()).astype(int)


def spectra(rng, n):
    """Forty channels, with a peak whose place tells six classes apart."""
    y = rng.integers(0, 6, n)
    place = rng.normal(5 + 6 * y, 1.2)[:, None]
    peak = rng.lognormal(1.2, 0.3, (n, 1)) * np.exp(-(((np.arange(40) - place) / 4) ** 2))
    return peak + rng.normal(size=(n, 40)), y


def shells(rng, n):
    """Three classes that differ only in their spread, in 15 of 20 columns."""
    y = rng.integers(0, 3, n)
    return rng.normal(size=(n, 20)) * np.where(np.arange(20) < 15, 1.8 ** y[:, None], 1), y


def ratios(rng, n):
    """Four classes by the largest share in a mixture, seen in 24 amounts of unknown total."""
    shares = rng.dirichlet(np.full(4, 0.4), n)
    amounts = shares @ rng.lognormal(0, 0.8, (4, 24)) * rng.lognormal(0, 0.4, (n, 1))
    return amounts * rng.lognormal(0, 0.15, (n, 24)), shares.argmax(axis=1)


def main():
    own, plain, peer = {}, {}, {}
    print("| Data | Log loss | Plain average | CatBoost | Ratio |\n|---|---|---|---|---|")
    for simulate in (oblique, spectra, shells, ratios):
        name = simulate.__name__
        X, y = simulate(np.random.default_rng(0), N_TRAIN + N_TEST)
        X = pd.DataFrame(X).add_prefix("x")
        model = pbayes.BayesianPatchClassifier(random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
        plain_average = replace(model.model_, spread=1.0)
        fitted = model, plain_average, CatBoost().fit(X[:N_TRAIN], y[:N_TRAIN])
        own[name], plain[name], peer[name] = (
            protocol.log_loss(each.predict_proba(X[N_TRAIN:]), y[N_TRAIN:]) for each in fitted
        )
        ratio = protocol.loss_ratio({name: own[name]}, peer)
        print(
            f"| {name} | {own[name]:.4f} | {plain[name]:.4f} | {peer[name]:.4f} | {ratio:.2f} |",
            flush=True,
        )
    print(f"\nLoss ratio to CatBoost: {protocol.loss_ratio(own, peer):.3f}")
    print(f"With the plain average: {protocol.loss_ratio(plain, peer):.3f}")


if __name__ == "__main__":
    main()
