"""The data sets, folds and ratios that the accuracy benchmarks share.

Ten stratified folds, shuffled with seed 0; predictions pooled over the folds; probabilities clipped
at 1e-6. The data sets are UCI's, as ARFF files in the folder that PBAYES_DATA_DIR names.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np

import pbayes
from pbayes.estimators.folds import stratified_folds

#: Error rates in percent from Table 1 of Sicard, Artières and Petit: naive Bayes, PL1 and PL2.
TABLE_1 = {
    "audiology": (26.6, 19.1, 16.4),
    "hepatitis": (17.5, 18.1, 16.8),
    "kr-vs-kp": (12.1, 5.4, 2.9),
    "mushroom": (4.2, 0.05, 0.0),
    "primary-tumor": (49.9, 53.4, 54.3),
    "splice": (4.7, 3.6, 3.6),
    "vote": (9.9, 3.9, 3.2),
    "zoo": (6.8, 2.8, 3.8),
}
BENCHMARK_SETS = sorted(
    [*TABLE_1, "breast-cancer", "car", "credit-g", "lymph", "soybean", "tic-tac-toe"]
)


def load(name):
    """The features of a data set, without columns that name the row, and its class codes."""
    if "PBAYES_DATA_DIR" not in os.environ:
        sys.exit("Set PBAYES_DATA_DIR to a folder with the UCI data sets as ARFF files.")
    table = pbayes.read_table(Path(os.environ["PBAYES_DATA_DIR"]) / f"{name}.arff")
    X = table.iloc[:, :-1].drop(columns=["Instance_name", "animal"], errors="ignore")
    return X, np.unique(table.iloc[:, -1].to_numpy(), return_inverse=True)[1]


def folds(y):
    return stratified_folds(y, 10, random_state=0)


def held_out(make_model, X, y):
    """Pooled held-out probabilities. A class that a training fold lacks gets zero."""
    proba = np.zeros((len(y), y.max() + 1))
    for train, test in folds(y):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values not seen in training")
            model = make_model().fit(X.iloc[train], y[train])
            proba[np.ix_(test, model.classes_)] = model.predict_proba(X.iloc[test])
    return proba


def error_percent(proba, y):
    return 100 * np.mean(proba.argmax(axis=1) != y)


def log_loss(proba, y):
    return -np.mean(np.log(np.maximum(proba[np.arange(len(y)), y], 1e-6)))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def loss_ratio(own, peer):
    """The geometric mean over data sets of (own log loss + 0.01) / (the peer's + 0.01)."""
    return geometric_mean((own[name] + 0.01) / (peer[name] + 0.01) for name in own)


def error_ratio(errors):
    """The mean over Table 1's sets of the error divided by the naive Bayes error printed there."""
    return float(np.mean([errors[name] / printed[0] for name, printed in TABLE_1.items()]))
