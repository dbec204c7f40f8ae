"""The plots of a sweep: for one setting, its means and its paired differences."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pbayes.experiments.sweeps.results import METRICS, OF_A_REGRESSOR, SweepResults
from pbayes.report.plots import COLOURS, plot_with_band
from pbayes.report.sections import Plot, shortened

#: The metrics that are shown in percent.
SHARES = ("error", "coverage")
_CURVES = ("train_size", "n_clusters")
_MOST_DATA_SETS = 16
_MOST_NAMED = 20


def shown(results: SweepResults) -> dict[str, str]:
    """The metrics that are plotted and printed, with their titles: the main ones, and any extra."""
    usual = {*results.grid, *METRICS[results.method], "kl_noise", "converged"}
    titles = {"error": "Error", "log_loss": "Log loss", "kl": "KL", "seconds": "Seconds"}
    if OF_A_REGRESSOR.keys() <= set(results.table):
        usual = {*results.grid, *OF_A_REGRESSOR, "kl_noise", "converged"}
        titles |= {"rmse": "RMSE", "crps": "CRPS", "coverage": "90% coverage"}
    names = [name for name in results.table if name in titles or name not in usual]
    return {name: titles.get(name, name) for name in names}


def setting_plot(results: SweepResults, setting: str) -> Plot:
    """The metrics for each value of a setting, with the other settings averaged over."""
    curve = _curve_axis(results)
    caption = f"{'Bands' if curve else 'Bars'} reach one standard error each way."
    if set(results.varied) - {setting, curve}:
        caption += " The other settings are averaged over."
    if setting not in ("data", curve):
        caption += " The last panel pairs each cell with the one that differs only in this setting."
    description = f"The metrics for each value of {setting}, with a row for each data set"
    return Plot(setting, description, partial(_draw_setting, results, setting, curve), caption)


def _curve_axis(results: SweepResults) -> str | None:
    """The setting to draw curves along, if one varies and its values are on one scale."""
    for name in set(_CURVES) & set(results.varied):
        if len(set(map(type, results.grid[name]))) == 1:  # and not shares among counts
            return name
    return None


def _draw_setting(results: SweepResults, setting: str, curve: str | None, figure: Figure) -> None:
    by = ["data", setting, *filter(None, [curve])]
    means = results.summary(by)
    panels = [(means, metric, title) for metric, title in shown(results).items()]
    if setting not in ("data", curve):
        first = shortened(results.grid[setting][0], 20)
        _, metric, title = panels[0]
        panels.append((results.compare(setting, by=by), metric, f"{title} less that of {first}"))

    names, labels = results.grid["data"][:_MOST_DATA_SETS], results.grid[setting]
    figure.set_size_inches(max(9, 2.6 * len(panels)), 0.6 + 2.4 * len(names))
    rows = figure.subplots(len(names), len(panels), squeeze=False)
    for name, row in zip(names, rows, strict=True):
        row[0].set_ylabel(shortened(name, 30), fontweight="bold")
        for axes, (frame, metric, title) in zip(row, panels, strict=True):
            own = frame[frame["data"] == name]
            if curve:
                _draw_curves(axes, own, metric, curve, setting, labels)
            else:
                _draw_points(axes, own, metric, setting, [name] if setting == "data" else labels)
                axes.tick_params(labelleft=axes is row[0] and setting != "data")
            if metric in SHARES:
                (axes.yaxis if curve else axes.xaxis).set_major_formatter(PercentFormatter(1))
            if metric in ("kl", "seconds") and (own[metric] > 0).all():
                (axes.set_yscale if curve else axes.set_xscale)("log")
            if frame is not means:
                (axes.axhline if curve else axes.axvline)(0, color=COLOURS[0], linewidth=1)
            axes.set_title(title)
    handles, texts = rows[0, 0].get_legend_handles_labels()
    if 0 < len(handles) <= _MOST_NAMED:
        figure.legend(handles, texts, loc="outside lower center", ncols=5, title=setting)


def _colours(count: int) -> Any:
    return COLOURS if count <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, count))


def _draw_curves(
    axes: Axes, means: pd.DataFrame, metric: str, curve: str, setting: str, labels: list[Any]
) -> None:
    lines = [("", means)]
    if setting != curve:
        lines = [(shortened(label, 24), means[means[setting] == label]) for label in labels]
    for (label, line), colour in zip(lines, _colours(len(lines)), strict=False):
        line = line.sort_values(curve)
        style = {"color": colour, "label": label, "marker": "o", "markersize": 3}
        plot_with_band(axes, line[curve], line[metric], line[f"{metric}_se"], **style)
    if means[curve].max() >= 8 * means[curve].min():
        axes.set_xscale("log")
    axes.set_xlabel(curve)


def _draw_points(
    axes: Axes, means: pd.DataFrame, metric: str, setting: str, labels: list[Any]
) -> None:
    colours = _colours(len(labels))
    for label, mean, error in means[[setting, metric, f"{metric}_se"]].itertuples(index=False):
        place = labels.index(label)
        axes.errorbar(mean, place, xerr=np.nan_to_num(error), color=colours[place], marker="o")
    named = range(0, len(labels), 1 + len(labels) // _MOST_NAMED)
    axes.set_yticks(named, [shortened(labels[place], 24) for place in named])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
