"""The plots of a sweep: for one setting, its means and its paired differences."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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
SHARES = ("error", "coverage", "mean_coverage")
_MAIN = {"error": "Error", "log_loss": "Log loss"}
_MAIN_OF_A_REGRESSOR = {"rmse": "RMSE", "crps": "CRPS", "coverage": "90% coverage"}
_TITLES = {
    "kl": "KL",
    "coverage": "90% coverage",
    "mean_coverage": "90% coverage of the mean",
    "width_ratio": "Width ratio",
    "seconds": "Seconds",
    "brier": "Brier score",
}
#: What the metrics of intervals should be. A cell without intervals lacks them.
_IDEALS = {"coverage": 0.9, "mean_coverage": 0.9, "width_ratio": 1.0}
#: A KL below this is the rounding of zero, as for an average beside itself.
_NO_KL = 1e-12
_CURVES = ("train_size", "n_clusters")
_MOST_DATA_SETS = 16
_MOST_NAMED = 20
_MOST_PANELS_ABREAST = 4


class _Panel(NamedTuple):
    """One metric's means, or its paired differences, on all the data sets."""

    means: pd.DataFrame
    metric: str
    title: str
    is_difference: bool = False


def shown(results: SweepResults) -> dict[str, str]:
    """The metrics to plot and print, with their titles: those asked for, and then the main ones."""
    usual, main = METRICS[results.method], _MAIN
    if OF_A_REGRESSOR.keys() <= set(results.table):
        usual, main = OF_A_REGRESSOR, _MAIN_OF_A_REGRESSOR
    unasked = {*results.grid, *usual, "kl_noise", "converged"}
    asked = {name: _TITLES.get(name, name) for name in results.table if name not in unasked}
    return asked | {name: title for name, title in main.items() if name in usual}


def setting_plot(results: SweepResults, setting: str) -> Plot:
    """The metrics for each value of a setting, with the other settings averaged over."""
    curve = _curve_axis(results)
    caption = f"{'Bands' if curve else 'Bars'} reach one standard error each way."
    if set(results.varied) - {setting, curve}:
        caption += " The other settings are averaged over."
        if "approximation" in results.grid and results.table["error"].isna().any():
            caption += " Those that do not suit every value of this one are left out."
    if setting not in ("data", curve):
        caption += " The last panel pairs each cell with the one that differs only in this setting."
    if _IDEALS.keys() & shown(results).keys():
        caption += " A dashed line marks what right intervals give."
    if "kl_noise" in results.table:
        caption += " In the grey band, a KL is below what Monte Carlo error alone gives."
    description = f"The metrics for each value of {setting}, on each data set"
    return Plot(setting, description, partial(_draw_setting, results, setting, curve), caption)


def _curve_axis(results: SweepResults) -> str | None:
    """The setting to draw curves along, if one varies and its values are on one scale."""
    for name in set(_CURVES) & set(results.varied):
        if len(set(map(type, results.grid[name]))) == 1:  # and not shares among counts
            return name
    return None


def _draw_setting(results: SweepResults, setting: str, curve: str | None, figure: Figure) -> None:
    by = ["data", setting, *filter(None, [curve])]
    titles = shown(results)
    panels = [
        _Panel(_having(results, x, setting).summary(by), x, title) for x, title in titles.items()
    ]
    if setting not in ("data", curve):
        panels.append(_differences(results, panels[0], setting, by))

    names, labels = results.grid["data"][:_MOST_DATA_SETS], results.grid[setting]
    n_rows = math.ceil(len(panels) / _MOST_PANELS_ABREAST)  # for each data set
    n_columns = math.ceil(len(panels) / n_rows)
    figure.set_size_inches(max(9, 2.6 * n_columns), 0.6 + 2.4 * n_rows * len(names))
    blocks = np.reshape(figure.subplots(n_rows * len(names), n_columns), (len(names), -1))
    for name, block in zip(names, blocks, strict=True):
        for axes in block[::n_columns]:
            axes.set_ylabel(shortened(name, 30), fontweight="bold")
        for axes in block[len(panels) :]:
            axes.remove()
        for place, (axes, panel) in enumerate(zip(block, panels, strict=False)):
            own, metric = panel.means[panel.means["data"] == name], panel.metric
            if metric == "kl" and not panel.is_difference:
                own = own[own[metric] > _NO_KL]  # which leaves the others a logarithmic axis
            if curve:
                _draw_curves(axes, own, metric, curve, setting, labels)
            else:
                _draw_points(axes, own, metric, setting, [name] if setting == "data" else labels)
                axes.tick_params(labelleft=place % n_columns == 0 and setting != "data")
            _mark_values(axes, "y" if curve else "x", panel._replace(means=own))
    handles, texts = blocks[0, 0].get_legend_handles_labels()
    if 0 < len(handles) <= _MOST_NAMED:
        figure.legend(handles, texts, loc="outside lower center", ncols=5, title=setting)


def _having(results: SweepResults, metric: str, setting: str) -> SweepResults:
    """Return the cells to average a metric over, where it may not apply to all.

    A setting's values are compared only where all have it, so each meets the same other settings.
    """
    if metric not in _IDEALS and "approximation" not in results.grid:
        return results
    table = results.table.dropna(subset=metric)
    others = [name for name in results.grid if name != setting or name == "data"]
    n_here = table.groupby(others, sort=False)[metric].transform("size")
    n_anywhere = table.groupby("data")[setting].transform("nunique")
    return replace(results, table=table[n_here == n_anywhere])


def _differences(results: SweepResults, panel: _Panel, setting: str, by: list[str]) -> _Panel:
    """Return a panel's paired differences from the first value that has its metric."""
    present = set(panel.means[setting])
    first = next((x for x in results.grid[setting] if x in present), results.grid[setting][0])
    means = _having(results, panel.metric, setting).compare(setting, first, by)
    title = f"{panel.title} less that of {shortened(first, 20)}"
    return _Panel(means, panel.metric, title, is_difference=True)


def _mark_values(axes: Axes, direction: str, panel: _Panel) -> None:
    """Give a panel its title, and the axis of its values a scale and lines to read them by."""
    axis, values = getattr(axes, f"{direction}axis"), panel.means[panel.metric].dropna()
    line, band = (axes.axhline, axes.axhspan) if direction == "y" else (axes.axvline, axes.axvspan)
    axes.set_title(panel.title)
    if panel.metric in SHARES:
        axis.set_major_formatter(PercentFormatter(1))
    if panel.is_difference:
        line(0, color=COLOURS[0], linewidth=1)
    elif panel.metric in _IDEALS:
        line(_IDEALS[panel.metric], color="#555555", linestyle="--", linewidth=1)
    elif panel.metric in ("kl", "seconds") and len(values) and (values > 0).all():
        axes.set(**{f"{direction}scale": "log"})
        if panel.metric == "kl" and (noise := panel.means["kl_noise"].min()) > 0:
            low, high = axis.get_view_interval()
            low = min(low, noise / 2)
            band(low, noise, color="#888888", alpha=0.2, linewidth=0)
            axes.set(**{f"{direction}lim": (low, max(high, noise))})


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
