"""The data sets, folds and ratios that the accuracy benchmarks share.

Ten stratified folds, shuffled with seed 0; predictions pooled over the folds; probabilities clipped
at 1e-6. The data sets are UCI's, as ARFF files in the folder that PBAYES_DATA_DIR names.
The mid-size tables lie beside that folder, in tables/, and have one quarter held out instead.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import pbayes
from pbayes.estimators.folds import stratified_folds
from pbayes.experiments.papers import datasets, printed
from pbayes.outcomes import scoring

#: The error rates that the patch paper prints, by data set and method.
TABLE_1 = printed.ERRORS
BENCHMARK_SETS = sorted(
    [*TABLE_1, "breast-cancer", "car", "credit-g", "lymph", "soybean", "tic-tac-toe"]
)
#: Mid-size tables, from the smallest to the largest. docs/benchmarks.md says where they are from.
TABLES = ["dropout", "telco", "shoppers", "coupon", "magic", "adult", "insteval", "flights"]


def data_folder():
    if "PBAYES_DATA_DIR" not in os.environ:
        sys.exit("Set PBAYES_DATA_DIR to a folder with the UCI data sets as ARFF files.")
    return Path(os.environ["PBAYES_DATA_DIR"]).resolve()


def load(name):
    """The features of a data set, without columns that name the row, and its class codes."""
    if name not in TABLES:
        return datasets.as_data_set(pbayes.read_table(data_folder() / f"{name}.arff"))
    folder = data_folder().parent / "tables"
    table = pd.read_csv(folder / f"{name}.csv.gz")
    codes = json.loads((folder / "codes.json").read_text())[name]
    nominal = [*codes, *table.select_dtypes(exclude="number")]
    return datasets.as_data_set(table.astype(dict.fromkeys(nominal, "category")))


def quarter_held_out(y):
    """The training rows and the test rows of a mid-size table."""
    return train_test_split(np.arange(len(y)), test_size=0.25, random_state=0, stratify=y)


def folds(y):
    return stratified_folds(y, 10, random_state=0)


def default_model(name, X, y, seed=0):
    """The default Bayesian model of these rows. With PBAYES_MODELS set, that folder keeps it."""
    path = Path(os.environ.get("PBAYES_MODELS", ""), f"{name}-{seed}.json")
    if "PBAYES_MODELS" in os.environ and path.exists():
        return pbayes.load(path)
    model = pbayes.BayesianPatchClassifier(random_state=seed).fit(X, y).model_
    if "PBAYES_MODELS" in os.environ:
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
    return model


def held_out(make_model, X, y):
    """Pooled held-out probabilities. A class that a training fold lacks gets zero."""
    proba = np.zeros((len(y), y.max() + 1))
    for train, test in folds(y):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values not seen in training|New rows are unlike")
            model = make_model().fit(X.iloc[train], y[train])
            proba[np.ix_(test, model.classes_)] = model.predict_proba(X.iloc[test])
    return proba


def error_percent(proba, y):
    return 100 * scoring.mistakes(proba, y).mean()


def log_loss(proba, y):
    return scoring.log_losses(proba, y).mean()


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def loss_ratio(own, peer):
    """The geometric mean over data sets of (own log loss + 0.01) / (the peer's + 0.01)."""
    return geometric_mean((own[name] + 0.01) / (peer[name] + 0.01) for name in own)


def error_ratio(errors):
    """The mean over Table 1's sets of the error divided by the naive Bayes error printed there."""
    return printed.error_ratio({name: errors[name] for name in TABLE_1})
