"""The patch paper's Table 1 and Figure 1, as computed here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pbayes.experiments.papers import datasets, patch_claims, patch_experiment, patch_tables
from pbayes.report.plots import legend_above, plot_with_band
from pbayes.report.reproduction import plus_minus, reproduction_report
from pbayes.report.sections import Plot, Report, Section, Table

_SETTINGS = (
    "Lg is nearly unregularised, as the paper's was. Under 'Lg tuned', that takes its place."
)


def reproduce(
    data_dir: Path | None,
    quick: bool,
    seed: int,
    checkpoint: Path | None,
    progress: Callable[[str], None],
) -> Report:
    """Run the paper's experiments, and judge its claims."""
    plan = patch_experiment.QUICK if quick else patch_experiment.FULL
    data = datasets.load(plan.data_sets, data_dir, progress)
    found = patch_experiment.measure(data, plan, seed, checkpoint, progress)
    tables, findings = patch_tables.tables(found), patch_claims.judge(found)
    results = _sections(tables, plan.n_folds, plan.n_runs)
    return reproduction_report("patches", quick, seed, tables, results, findings, _SETTINGS)


def _sections(tables: Mapping[str, pd.DataFrame], n_folds: int, n_runs: int) -> list[Section]:
    pooled = (
        f"Pooled over {n_folds} stratified folds, with the printed error in brackets. The ratio is "
        "the mean of the error over the printed error of NB, ± its standard error; in brackets, "
        "that of the printed errors."
    )
    weka = "With the default folds of the paper's software, on the whole of each nominal set."
    splits = f"The mean over {n_runs} random splits, ± its standard error. The plot shades two."
    curves = tables["curves"]
    plot = Plot("patches-learning-curves", "Learning curves", partial(draw_curves, curves))
    return [
        Section("Table 1: error in percent", [pooled, _errors(tables["errors"], tables["ratios"])]),
        Section("NB and AODE on Weka's folds", [weka, _beside_printed(tables["weka_folds"])]),
        Section("Figure 1: error in percent by training size", [splits, plot, _curves(curves)]),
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
    return replace(table, rows=[*table.rows, ("Error ratio", *last)])


def _curves(curves: pd.DataFrame) -> Table:
    rows = [
        (name, f"{percent:.2g}%", f"{size:,}", *map(plus_minus, own["error"], own["error_se"]))
        for (name, percent, size), own in curves.groupby(
            ["data", "train_size", "n_train"], sort=False
        )
    ]
    return Table(("Data", "Share", "Rows", *curves["method"].unique()), rows)


def draw_curves(curves: pd.DataFrame, figure: Figure) -> None:
    """Draw the error against the training size, with a panel for each data set."""
    figure.set_size_inches(9, 4)
    by_set = curves.groupby("data", sort=False)
    for axes, (name, points) in zip(figure.subplots(1, len(by_set)), by_set, strict=True):
        for method, own in points.groupby("method", sort=False):
            style = {"label": method, "linestyle": "-" if method.startswith("PL") else "--"}
            plot_with_band(axes, own["train_size"], own["error"], 2 * own["error_se"], **style)
        axes.set(title=name, xscale="log", yscale="log")
        axes.set(xlabel="Training rows, % of the data set", ylabel="Error on the other rows, %")
    legend_above(axes)
