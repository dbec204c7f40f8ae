"""The patch experiments' results, as tidy tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pbayes.experiments.papers import printed
from pbayes.experiments.papers.claims import mean_and_se
from pbayes.experiments.papers.methods import METHODS
from pbayes.experiments.papers.patch_experiment import Floats, Measured


def tables(found: Measured) -> dict[str, pd.DataFrame]:
    """Under their names in the command's JSON."""
    makers = {"errors": _errors, "ratios": _ratios, "weka_folds": _weka_folds, "curves": _curves}
    return {name: make(found) for name, make in makers.items()}


def ratio_and_se(errors: Mapping[str, Floats]) -> tuple[float, float]:
    """The error ratio of rows' errors by data set, or of their differences between two methods."""
    ses = [mean_and_se(rows)[1] / printed.ERRORS[name]["NB"] for name, rows in errors.items()]
    ratio = printed.error_ratio({name: float(rows.mean()) for name, rows in errors.items()})
    return ratio, float(np.linalg.norm(ses) / len(ses))


def _errors(found: Measured) -> pd.DataFrame:
    """Table 1, with the printed error where the paper has the method."""
    rows = [
        (
            *(name, method, *mean_and_se(errors), printed.ERRORS[name].get(method, np.nan)),
            *mean_and_se(found.losses[name][method]),
        )
        for name, methods in found.errors.items()
        for method, errors in methods.items()
    ]
    measures = ["error", "error_se", "printed", "log_loss", "log_loss_se"]
    return pd.DataFrame(rows, columns=["data", "method", *measures])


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
        (name, method, *point)
        for name, methods in found.curves.items()
        for method, runs in methods.items()
        for point in zip(found.percents, found.sizes[name], *mean_and_se(runs), strict=True)
    ]
    return pd.DataFrame(
        rows, columns=["data", "method", "train_size", "n_train", "error", "error_se"]
    )


def _weka_folds(found: Measured) -> pd.DataFrame:
    rows = [
        (name, method, error, printed.ERRORS[name][method])
        for name, methods in found.weka_folds.items()
        for method, error in methods.items()
    ]
    return pd.DataFrame(rows, columns=["data", "method", "error", "printed"])
