"""BayesianPatchRegressor beside CatBoost, EBM and bartz, on tables of amounts and counts.

    python benchmarks/amounts.py [--sets NAME...] [--models NAME...] [--rows N] [--peers FILE]

A quarter of each table is held out. With --rows, only so many of the other rows are learned from.
With --peers FILE, a CSV with the columns data, model, rmse and crps, the ratios are to CatBoost's
figures there. Times are CPU seconds, of a first fit with its compilation.
"""

import argparse
import time
import warnings

import jax
import numpy as np
import pandas as pd
import protocol
from sklearn.model_selection import train_test_split

import pbayes

AMOUNTS = [
    "concrete", "ames", "abalone", "deliveries", "hotels", "california", "wage", "diamonds",
]  # fmt: skip
COUNTS = ["nmes", "contacts"]
N_DRAWS = 400


def split(name):
    """The training columns, the test columns, and the outcomes of each."""
    table = pd.read_csv(protocol.data_folder().parent / "amounts" / f"{name}.csv.gz")
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    X = X.assign(**{text: X[text].fillna("?") for text in X.select_dtypes("str")})
    return train_test_split(X, y, test_size=0.25, random_state=0)


# Each of these fits a model, and returns a function from new rows to their means and any draws.


def fit_pbayes(X, y, is_count):
    likelihood = "negative-binomial" if is_count else "normal"
    model = pbayes.BayesianPatchRegressor(likelihood, random_state=0).fit(X, y)
    return lambda new: (model.predict(new), model.sample(new, N_DRAWS))


def fit_catboost(X, y, is_count):
    from catboost import CatBoostRegressor

    nominal = list(X.select_dtypes("str"))
    model = CatBoostRegressor(
        cat_features=nominal, thread_count=1, verbose=0, allow_writing_files=False
    ).fit(X, y)
    return lambda new: (model.predict(new), None)


def fit_ebm(X, y, is_count):
    """With two outer bags in place of 14, which take seven times as long."""
    from interpret.glassbox import ExplainableBoostingRegressor

    model = ExplainableBoostingRegressor(outer_bags=2, n_jobs=1).fit(X, y)
    return lambda new: (model.predict(new), None)


def fit_bartz(X, y, is_count):
    """With one chain in place of four. It takes only numbers, so a level is a column of its own."""
    from bartz import Bart

    columns, medians = pd.get_dummies(X).columns, X.median(numeric_only=True)

    def as_numbers(rows):
        rows = pd.get_dummies(rows.fillna(medians)).reindex(columns=columns, fill_value=0)
        return rows.to_numpy(np.float32).T

    model = Bart(as_numbers(X), y.astype(np.float32), num_chains=None, printevery=None)
    jax.block_until_ready(model)

    def predict(new):
        means = np.asarray(model.predict(as_numbers(new), kind="mean_samples"), float)
        chosen = np.linspace(0, len(means) - 1, N_DRAWS).astype(int)
        noise = np.asarray(model.get_error_sdev())[chosen, None]
        return means.mean(axis=0), np.random.default_rng(0).normal(means[chosen], noise)

    return predict


MODELS = {"pbayes": fit_pbayes, "catboost": fit_catboost, "ebm": fit_ebm, "bartz": fit_bartz}


def scores(y, mean, draws):
    """The error of the means, and if there are draws, their CRPS and 90% intervals' coverage.

    A count often lies on an end of its interval, which so holds more than it claims. The randomised
    coverage breaks those ties by lot, and is 90% for a calibrated forecast of any kind.
    """
    found = {"rmse": np.sqrt(np.mean((y - mean) ** 2))}
    if draws is None:
        return found
    draws, n = np.sort(draws, axis=0), len(draws)
    half_spread = (2 * np.arange(n) - n + 1) @ draws / n**2
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="inverted_cdf")
    lot = np.random.default_rng(0).random(len(y))
    level = ((draws < y).sum(axis=0) + lot * (1 + (draws == y).sum(axis=0))) / (n + 1)
    return found | {
        "crps": np.mean(np.abs(draws - y).mean(axis=0) - half_spread),
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "randomised": np.mean(np.abs(level - 0.5) <= 0.45),
    }


def measure(name, model, n_rows):
    X, new, y, actual = split(name)
    start = time.process_time()
    predict = MODELS[model](X[:n_rows], y[:n_rows], name in COUNTS)
    seconds = time.process_time() - start
    return {"data": name, "model": model, **scores(actual, *predict(new)), "seconds": seconds}


def summary(found, peers):
    """For each model, the geometric mean of its ratios to CatBoost, and of its seconds."""
    catboost = peers.query("model == 'catboost'").set_index("data")
    ratios = {
        metric: found[metric] / found["data"].map(catboost[metric])
        for metric in ("rmse", "crps")
        if metric in found and metric in catboost
    }
    logs = np.log(pd.DataFrame(ratios).assign(seconds=found["seconds"]))
    return np.exp(logs.groupby(found["model"]).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=AMOUNTS + COUNTS)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--peers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pbayes.PbayesWarning)
    rows = []
    for name in arguments.sets:
        for model in arguments.models:
            rows.append(row := measure(name, model, arguments.rows))
            figures = (f"{key} {value:.5g}" for key, value in list(row.items())[2:])
            print(name, model, *figures, sep=", ", flush=True)
    found = pd.DataFrame(rows)
    print(summary(found, pd.read_csv(arguments.peers) if arguments.peers else found).round(3))


if __name__ == "__main__":
    main()
