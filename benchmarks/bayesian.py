"""BayesianPatchClassifier beside default CatBoost: log loss, error and fit time.

    python benchmarks/bayesian.py accuracy [--sets benchmark|numeric|simulated|NAME...]
    python benchmarks/bayesian.py time
    python benchmarks/bayesian.py rows [--rows N...]

"accuracy" follows protocol.py. With --peers FILE, a CSV with the columns data, model,
error_percent and log_loss, CatBoost's figures are read from there for the sets that it has.
"time" fits both on the first fold of each set, encoding included, on all the cores of this process.
"rows" times short fits of a simulated table at sizes ten times apart.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import protocol
from sklearn import datasets

import pbayes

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
    """CatBoost's defaults, with one-hot nominal columns in which a gap is a value of its own."""

    def fit(self, X, y):
        """Fit on all cores, and write no files."""
        from catboost import CatBoostClassifier

        self.nominal = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        self.model = CatBoostClassifier(
            one_hot_max_size=255, cat_features=self.nominal, verbose=0, allow_writing_files=False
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


def plain_average(model):
    """The same draws with spread=1, which needs no second fit."""
    return replace(model.model_, spread=1.0)


def own_figures(X, y, seed):
    """The log loss and error of the default model, and the log loss of its plain average."""
    proba, plain = np.zeros((2, len(y), y.max() + 1))
    for train, test in protocol.folds(y):
        model = pbayes.BayesianPatchClassifier(random_state=seed).fit(X.iloc[train], y[train])
        cells = np.ix_(test, model.classes_)
        proba[cells] = model.predict_proba(X.iloc[test])
        plain[cells] = plain_average(model).predict_proba(X.iloc[test])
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
        loss[name], error[name], plain[name] = own_figures(X, y, seed)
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


def seconds(model, X, y):
    """The wall and CPU time of a fit."""
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(X, y)
    return time.perf_counter() - wall, time.process_time() - cpu


def fit_time(names):
    times = []
    print("| Data | First fit | Warm fit | CatBoost | Ratio |\n|---|---|---|---|---|")
    for name in names:
        X, y = load(name)
        train, _ = next(iter(protocol.folds(y)))
        X, y = X.iloc[train], y[train]
        model = pbayes.BayesianPatchClassifier(random_state=0)
        first, warm = seconds(model, X, y), seconds(model, X, y)
        peer = min(seconds(CatBoost(), X, y) for _ in range(2))
        times.append((first, warm, peer))
        print(
            f"| {name} | {first[0]:.1f} s | {warm[0]:.2f} s | {peer[0]:.2f} s "
            f"| {warm[0] / peer[0]:.2f} |",
            flush=True,
        )
    first, warm, peer = np.moveaxis(times, 1, 0)
    wall, cpu = map(protocol.geometric_mean, (warm / peer).T)
    print(f"\nWarm fit time over CatBoost's, geometric mean: {wall:.2f} (CPU time: {cpu:.2f})")
    print(f"Compilation, median: {np.median((first - warm)[:, 0]):.1f} s")


def growth(sizes):
    warnings.filterwarnings("ignore", "The chains disagree")
    rng, before = np.random.default_rng(0), None
    print("| Rows | Warm fit | Over the last |\n|---|---|---|")
    for n_rows in sizes:
        X, logit = sharp(rng, n_rows)
        X = X.join(rare(rng, n_rows)[0].add_prefix("nominal_"))
        y = rng.logistic(size=n_rows) < logit.to_numpy()
        pbayes.BayesianPatchClassifier(n_sweeps=1).fit(X, y)
        wall, _ = seconds(pbayes.BayesianPatchClassifier(n_sweeps=9, random_state=0), X, y)
        ratio = f"{wall / before:.1f}" if before else ""
        print(f"| {n_rows:,} | {wall:.2f} s | {ratio} |", flush=True)
        before = wall


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["accuracy", "time", "rows"])
    parser.add_argument("--sets", nargs="+", default=["benchmark"])
    parser.add_argument("--peers", metavar="FILE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 20_000])
    options = parser.parse_args()
    names = [name for group in options.sets for name in GROUPS.get(group, [group])]
    warnings.filterwarnings("ignore", "The least populated class|Values not seen in training")
    if options.measure == "accuracy":
        accuracy(names, options.peers, options.seed)
    elif options.measure == "time":
        fit_time(names)
    else:
        growth(options.rows)


if __name__ == "__main__":
    main()
