"""BayesianPatchClassifier beside default CatBoost: log loss, error and fit time.

    python benchmarks/bayesian.py tables [--sets NAME...]
    python benchmarks/bayesian.py accuracy [--sets benchmark|numeric|simulated|NAME...]
    python benchmarks/bayesian.py times [--sets NAME...]
    python benchmarks/bayesian.py rows [--rows N...]

"tables" fits both on each mid-size table, encoding included, on all the cores of this process.
"accuracy" uses ten folds. With --peers FILE, a CSV with the columns data, model, error_percent and
log_loss, CatBoost's figures are read from there for the sets that it has.
"times" fits both on all rows of each small set, twice, and times the second fit.
"rows" times one chain on a simulated table at sizes ten times apart.
"""

import argparse
import resource
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import protocol
from joblib import cpu_count
from sklearn import datasets

import pbayes
from pbayes.exact.stopwatch import Stopwatch

BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "wdbc": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}


def sharp(rng, n):
    """Narrow tails and a small box of numeric columns decide the class."""
    X = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
    box = (X.x1 > 0.37) & (X.x2 < -0.21)
    return X, -3 + 7 * (X.x0 > 1.83) + 6 * box + 6 * (X.x3 < -2.05)


def smooth(rng, n):
    """Friedman's first function, with five idle columns."""
    X = pd.DataFrame(rng.uniform(size=(n, 10))).add_prefix("x")
    value = 10 * np.sin(np.pi * X.x0 * X.x1) + 20 * (X.x2 - 0.5) ** 2 + 10 * X.x3 + 5 * X.x4
    return X, (value - 14.4) / 2


def rare(rng, n):
    """Five of sixty values in a nominal column, and a rare flag, decide the class."""
    codes = rng.integers(0, [60, 60, 4, 4, 4, 4], (n, 6))
    X = ("v" + pd.DataFrame(codes).astype(str)).add_prefix("x")
    X["flag"] = (rng.uniform(size=n) < 0.015).astype(int)
    return X, -3 + 6 * (codes[:, 0] < 5) + 7 * X.flag + 1.0 * (codes[:, 2] == 0)


SIMULATED = {"sharp": sharp, "smooth": smooth, "rare": rare}
GROUPS = {
    "benchmark": protocol.BENCHMARK_SETS,
    "numeric": ["autos", "cleveland", "heart-statlog", "page-blocks", *BUNDLED],
    "simulated": list(SIMULATED),
}
DEFAULT_SETS = {
    "tables": protocol.TABLES,
    "accuracy": ["benchmark"],
    "times": ["benchmark"],
}


def load(name):
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True, as_frame=True)
        return X, y.to_numpy()
    if name in SIMULATED:
        rng = np.random.default_rng(0)
        X, logit = SIMULATED[name](rng, 1500)
        return X, (rng.logistic(size=len(X)) < np.asarray(logit)).astype(int)
    return protocol.load(name)


class CatBoost:
    """CatBoost's defaults, with nominal columns in which a gap is a value of its own."""

    def __init__(self, one_hot_max_size=255):
        self.settings = {"one_hot_max_size": one_hot_max_size, "thread_count": cpu_count()}

    def fit(self, X, y):
        """Fit on all cores, and write no files."""
        from catboost import CatBoostClassifier

        self.nominal = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        self.model = CatBoostClassifier(
            cat_features=self.nominal, verbose=0, allow_writing_files=False, **self.settings
        ).fit(self._as_text(X), y)
        self.classes_ = self.model.classes_
        return self

    def predict_proba(self, X):
        """The probability of each class in ``classes_``."""
        return self.model.predict_proba(self._as_text(X))

    def _as_text(self, X):
        return X.assign(**{name: X[name].astype(object).fillna("?") for name in self.nominal})


def peer_figures(X, y):
    proba = protocol.held_out(CatBoost, X, y)
    return protocol.log_loss(proba, y), protocol.error_percent(proba, y)


def own_figures(name, X, y, seed):
    """The log loss and error of the default model, and the log loss of its plain average."""
    proba, plain = np.zeros((2, len(y), y.max() + 1))
    for fold, (train, test) in enumerate(protocol.folds(y)):
        model = protocol.default_model(f"{name}-{fold}", X.iloc[train], y[train], seed)
        cells = np.ix_(test, model.classes)
        proba[cells] = model.predict_proba(X.iloc[test])
        plain[cells] = replace(model, spread=1.0).predict_proba(X.iloc[test])
    return (
        protocol.log_loss(proba, y),
        protocol.error_percent(proba, y),
        protocol.log_loss(plain, y),
    )


def accuracy(names, peers, seed):
    stored = {}
    if peers:
        rows = pd.read_csv(peers).query("model == 'catboost'")
        stored = {row.data: (row.log_loss, row.error_percent) for row in rows.itertuples()}
    loss, error, plain, peer_loss = {}, {}, {}, {}
    print("| Data | Log loss | Plain average | CatBoost | Ratio | Error % | CatBoost |")
    print("|---" * 7 + "|")
    for name in names:
        X, y = load(name)
        loss[name], error[name], plain[name] = own_figures(name, X, y, seed)
        peer_loss[name], peer_error = stored.get(name) or peer_figures(X, y)
        ratio = protocol.loss_ratio({name: loss[name]}, peer_loss)
        print(
            f"| {name} | {loss[name]:.4f} | {plain[name]:.4f} | {peer_loss[name]:.4f} "
            f"| {ratio:.2f} | {error[name]:.2f} | {peer_error:.2f} |",
            flush=True,
        )
    print(f"\nLoss ratio to CatBoost: {protocol.loss_ratio(loss, peer_loss):.3f}")
    print(f"With the plain average: {protocol.loss_ratio(plain, peer_loss):.3f}")
    if set(protocol.TABLE_1) <= set(error):
        print(f"Error ratio on Table 1's sets: {protocol.error_ratio(error):.3f}")


def own_on_table(name):
    """The log loss, the seconds without compilation, the peak gigabytes, and the file's size."""
    warnings.simplefilter("ignore", pbayes.PbayesWarning)
    X, y = protocol.load(name)
    train, test = protocol.quarter_held_out(y)
    with Stopwatch() as watch:
        model = pbayes.BayesianPatchClassifier(random_state=0).fit(X.iloc[train], y[train])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.json"))
        megabytes = path.stat().st_size / 1e6
    loss = protocol.log_loss(model.predict_proba(X.iloc[test]), y[test])
    return loss, watch.seconds, peak, megabytes, length_of(model)


def tables(names):
    loss, peer_loss, time_ratios = {}, {}, []
    print("| Table | Log loss | CatBoost | Ratio | Warm fit | CatBoost | Memory | File ", end="")
    print("| Sweeps | Stated error |\n|---" + "|--:" * 9 + "|")
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # for its own peak memory
            loss[name], seconds, peak, megabytes, length = pool.submit(own_on_table, name).result()
        X, y = protocol.load(name)
        train, test = protocol.quarter_held_out(y)
        with Stopwatch() as watch:
            peer = CatBoost(one_hot_max_size=None).fit(X.iloc[train], y[train])
        peer_loss[name] = protocol.log_loss(peer.predict_proba(X.iloc[test]), y[test])
        time_ratios.append(seconds / watch.seconds)
        print(
            f"| {name} | {loss[name]:.4f} | {peer_loss[name]:.4f} "
            f"| {protocol.loss_ratio({name: loss[name]}, peer_loss):.3f} | {seconds:.0f} s "
            f"| {watch.seconds:.0f} s | {peak:.1f} GB | {megabytes:.0f} MB | {length} |",
            flush=True,
        )
    print(f"\nLoss ratio to CatBoost: {protocol.loss_ratio(loss, peer_loss):.3f}")
    print(f"Warm fit over CatBoost's, geometric mean: {protocol.geometric_mean(time_ratios):.2f}")


def length_of(model):
    """A fit's sweeps and stated error, with a star if it warned."""
    found = model.diagnostics_
    return f"{model.n_sweeps_} | {found.error:.3f}{'' if found.converged else '*'}"


def times(names):
    ratios = []
    print("| Data | Sweeps | Stated error | Warm fit | CatBoost |\n|---" + "|--:" * 4 + "|")
    for name in names:
        X, y = load(name)
        seconds = []
        for model in (own := pbayes.BayesianPatchClassifier(random_state=0), CatBoost()):
            model.fit(X, y)
            with Stopwatch() as watch:
                model.fit(X, y)
            seconds.append(watch.seconds)
        ratios.append(seconds[0] / seconds[1])
        print(
            f"| {name} | {length_of(own)} | {seconds[0]:.1f} s | {seconds[1]:.1f} s |", flush=True
        )
    print(f"\nWarm fit over CatBoost's, geometric mean: {protocol.geometric_mean(ratios):.2f}")


def growth(sizes):
    rng, before = np.random.default_rng(0), None
    print("| Rows | Warm fit | Over the last |\n|---|---|---|")
    for n_rows in sizes:
        X, logit = sharp(rng, n_rows)
        X = X.join(rare(rng, n_rows)[0].add_prefix("nominal_"))
        y = rng.logistic(size=n_rows) < logit.to_numpy()
        with Stopwatch() as watch:
            pbayes.BayesianPatchClassifier(n_chains=1, random_state=0).fit(X, y)
        wall = watch.seconds
        ratio = f"{wall / before:.1f}" if before else ""
        print(f"| {n_rows:,} | {wall:.2f} s | {ratio} |", flush=True)
        before = wall


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=[*DEFAULT_SETS, "rows"])
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--peers", metavar="FILE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", type=int, default=[20_000, 200_000])
    options = parser.parse_args()
    sets = options.sets or DEFAULT_SETS.get(options.measure, [])
    names = [name for group in sets for name in GROUPS.get(group, [group])]
    warnings.filterwarnings("ignore", "The least populated|Values not seen|NOT CONVERGED")
    if options.measure == "accuracy":
        accuracy(names, options.peers, options.seed)
    elif options.measure == "rows":
        growth(options.rows)
    else:
        {"tables": tables, "times": times}[options.measure](names)


if __name__ == "__main__":
    main()
