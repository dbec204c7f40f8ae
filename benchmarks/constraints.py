"""What monotone constraints cost in log loss, beside CatBoost and EBM under the same ones.

    python benchmarks/constraints.py [MODEL ...]     pbayes, compact, catboost or ebm; default all

A violation is a step against a constraint, on a fine grid along that column through a test row.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import protocol
from bayesian import CatBoost

import pbayes

WORK = {"education-num": 1, "hours-per-week": 1}
CASES = [
    ("telco", {}),
    ("telco", {"tenure": -1, "MonthlyCharges": 1, "SeniorCitizen": 1}),
    ("adult", {}),
    ("adult", WORK),
]
N_ROWS, N_POINTS, ROUNDING = 10, 100, 1e-12


def fit_pbayes(X, y, signs):
    return pbayes.BayesianPatchClassifier(monotonic_cst=signs, random_state=0).fit(X, y).model_


def fit_catboost(X, y, signs):
    peer = CatBoost(one_hot_max_size=None)
    peer.settings |= {"monotone_constraints": signs or None}
    return peer.fit(X, y)


def fit_ebm(X, y, signs):
    from interpret.glassbox import ExplainableBoostingClassifier

    by_position = [signs.get(name, 0) for name in X] if signs else None
    peer = ExplainableBoostingClassifier(outer_bags=2, n_jobs=1, monotone_constraints=by_position)
    return peer.fit(X, y)


def count_violations(model, X, signs):
    """The steps against the signs, in the prediction and in each draw that the model has."""
    count = 0
    for name, sign in signs.items():
        low, high = X[name].min(), X[name].max()
        beyond = np.linspace(2 * low - high, 2 * high - low, N_POINTS)
        grid = np.union1d(beyond, X[name].quantile(np.linspace(0, 1, N_POINTS)))
        rows = pd.concat([X[:N_ROWS].assign(**{name: value}) for value in grid], ignore_index=True)
        proba = model.predict_proba(rows)[None]
        if getattr(model, "draws", None) is not None:
            by_draw = [each for _, each in model._expected_by_draw(*model._inputs(rows, None))]
            proba = np.concatenate([proba, np.concatenate(by_draw, axis=1)])
        steps = np.diff(proba[..., 1].reshape(len(proba), len(grid), N_ROWS), axis=1)
        count += np.count_nonzero(sign * steps < -ROUNDING)
    return count


def main(wanted):
    warnings.simplefilter("ignore")
    print("| Table | Constrained | Model | Log loss | Violations | CPU seconds |")
    for table, signs in CASES:
        X, y = protocol.load(table)
        train, test = protocol.quarter_held_out(y)
        fitted = {}
        fits = {
            "pbayes": fit_pbayes,
            "compact": lambda X, *_, fitted=fitted: pbayes.compact(fitted["pbayes"], X, 30).model,
            "catboost": fit_catboost,
            "ebm": fit_ebm,
        }
        for name in wanted or fits:
            started = time.process_time()
            model = fitted[name] = fits[name](X.iloc[train], y[train], signs)
            seconds = time.process_time() - started
            loss = protocol.log_loss(model.predict_proba(X.iloc[test]), y[test])
            violations = count_violations(model, X.iloc[test], signs)
            cells = table, ", ".join(signs), name, f"{loss:.4f}", violations, f"{seconds:.0f}"
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
