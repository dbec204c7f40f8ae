"""The patch experiments' results, as tidy tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import sem

from pbayes._arrays import Floats
from pbayes.experiments.papers import printed
from pbayes.experiments.papers.methods import METHODS
from pbayes.experiments.papers.patch_experiment import Measured


def tables(found: Measured) -> dict[str, pd.DataFrame]:
    """Each table, under its name in the command's JSON."""
    makers = {"errors": _errors, "ratios": _ratios, "weka_folds": _weka_folds, "curves": _curves}
    return {name: make(found) for name, make in makers.items()}


def ratio_and_se(errors: Mapping[str, Floats]) -> tuple[float, float]:
    """The error ratio of rows' errors by data set, or of their differences between two methods."""
    ses = [sem(rows) / printed.ERRORS[name]["NB"] for name, rows in errors.items()]
    ratio = printed.error_ratio({name: float(rows.mean()) for name, rows in errors.items()})
    return ratio, float(np.linalg.norm(ses) / len(ses))


def _errors(found: Measured) -> pd.DataFrame:
    """Table 1, with the printed error where the paper has the method."""
    rows = [
        (name, method, errors.mean(), sem(errors), printed.ERRORS[name].get(method, np.nan))
        for name, methods in found.errors.items()
        for method, errors in methods.items()
    ]
    table = pd.DataFrame(rows, columns=["data", "method", "error", "error_se", "printed"])
    losses = [found.losses[name][method] for name, method, *_ in rows]
    return table.assign(log_loss=list(map(np.mean, losses)), log_loss_se=list(map(sem, losses)))


def _ratios(found: Measured) -> pd.DataFrame:
    """The last row of Table 1, over the data sets that were run, and that of the printed errors."""
    rows = [
        (
            method,
            *ratio_and_se({name: errors[method] for name, errors in found.errors.items()}),
            printed.error_ratio({n: printed.ERRORS[n].get(method, np.nan) for n in found.errors}),
        )
        for method in METHODS
    ]
    return pd.DataFrame(rows, columns=["method", "ratio", "ratio_se", "printed"])


def _curves(found: Measured) -> pd.DataFrame:
    """Figure 1: the mean error over the runs."""
    rows = [
        (name, method, percent, size, errors.mean(), sem(errors))
        for name, methods in found.curves.items()
        for method, runs in methods.items()
        for percent, size, errors in zip(found.percents, found.sizes[name], runs.T, strict=True)
    ]
    columns = ["data", "method", "train_size", "n_train", "error", "error_se"]
    return pd.DataFrame(rows, columns=columns)


def _weka_folds(found: Measured) -> pd.DataFrame:
    rows = [
        (name, method, error, printed.ERRORS[name][method])
        for name, methods in found.weka_folds.items()
        for method, error in methods.items()
    ]
    return pd.DataFrame(rows, columns=["data", "method", "error", "printed"])
