"""The patch paper's Table 1 and Figure 1, as computed here."""

import math
from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from pbayes.report.page import plain_log_ticks
from pbayes.report.reproduction import Section, plot_with_band, plus_minus
from pbayes.report.tabular import Table

SETTINGS_NOTE = (
    "Lg is nearly unregularised, as the paper's was. Under 'Lg tuned', that takes its place."
)


def sections(tables: Mapping[str, pd.DataFrame], n_folds: int, n_runs: int) -> list[Section]:
    """The results, from the tables of `pbayes.experiments.papers.patch_experiment`."""
    curves = tables["curves"]
    return [
        Section(
            "Table 1: error in percent",
            f"Pooled over {n_folds} stratified folds, with the printed error in brackets. The "
            "ratio is the mean of the error over the printed error of NB, ± its standard error; "
            "in brackets, that of the printed errors.",
            _errors(tables["errors"], tables["ratios"]),
        ),
        Section(
            "NB and AODE on Weka's folds",
            "With the default folds of the paper's software, on the whole of each nominal set.",
            _beside_printed(tables["weka_folds"]),
        ),
        Section(
            "Figure 1: error in percent by training size",
            f"The mean over {n_runs} random splits, ± its standard error. The plot shades two.",
            _curves(curves),
            ("patches-learning-curves", partial(curves_figure, curves)),
        ),
    ]


def _with_printed(text: str, printed: float, digits: int) -> str:
    return text if math.isnan(printed) else f"{text} ({printed:.{digits}f})"


def _beside_printed(errors: pd.DataFrame) -> Table:
    def cell(error: float, printed: float) -> str:
        digits = 2 if 0 < error < 0.1 or 0 < printed < 0.1 else 1
        return _with_printed(f"{error:.{digits}f}", printed, digits)

    rows = [
        (name, *map(cell, own["error"], own["printed"]))
        for name, own in errors.groupby("data", sort=False)
    ]
    return Table(("Data", *errors["method"].unique()), rows)


def _errors(errors: pd.DataFrame, ratios: pd.DataFrame) -> Table:
    table = _beside_printed(errors)
    last = [
        _with_printed(plus_minus(row.ratio, row.ratio_se, 2), row.printed, 2)
        for row in ratios.itertuples()
    ]
    return table._replace(rows=[*table.rows, ("Error ratio", *last)])


def _curves(curves: pd.DataFrame) -> Table:
    rows = [
        (name, f"{percent:.2g}%", f"{size:,}", *map(plus_minus, own["error"], own["error_se"]))
        for (name, percent, size), own in curves.groupby(
            ["data", "train_size", "n_train"], sort=False
        )
    ]
    return Table(("Data", "Share", "Rows", *curves["method"].unique()), rows)


def curves_figure(curves: pd.DataFrame) -> Figure:
    """Error against the training size, with a panel for each data set."""
    figure = Figure(figsize=(9, 4))
    by_set = curves.groupby("data", sort=False)
    for axes, (name, points) in zip(figure.subplots(1, len(by_set)), by_set, strict=True):
        for method, own in points.groupby("method", sort=False):
            style = "-" if method.startswith("PL") else "--"
            plot_with_band(axes, own["train_size"], own["error"], own["error_se"], method, style)
        axes.set(title=name, xscale="log", yscale="log")
        axes.set(xlabel="Training rows, % of the data set", ylabel="Error on the other rows, %")
        plain_log_ticks(axes.xaxis)
        plain_log_ticks(axes.yaxis)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure
