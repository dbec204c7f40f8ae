"""The page of a validation: posteriors with the estimates on them, and gaps against rows."""

import math
import os
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from pbayes.report import tabular
from pbayes.report.page import COLOURS, picture, plain_log_ticks, plot_style, shortened, write_page

if TYPE_CHECKING:
    from pbayes.tools.validation.compare import Validation

_MOST_PANELS = 12
_ESTIMATES = {
    "projection": ("KL projection", COLOURS[0], "-"),
    "mode_theta": ("mode in θ", COLOURS[2], "--"),
    "mean": ("mean of α", COLOURS[3], "-."),
    "mode_alpha": ("mode in α", COLOURS[1], ":"),
}


def write_validation(path: str | os.PathLike[str], result: "Validation", title: str) -> None:
    """Write the page."""
    with plot_style():
        gaps = picture(gaps_figure(result))
        posteriors = picture(posteriors_figure(result)) if result.posteriors else None
    write_page(
        path,
        "validation.html",
        title=title,
        result=result,
        gaps=gaps,
        posteriors=posteriors,
        estimates=tabular.estimates_table(result.estimates),
        by_support=tabular.support_table(result.by_support),
        worst=tabular.patches_table(result.patches.nlargest(15, "gap")),
        checks=tabular.checks_table(result.checks),
        orders=result.joint and tabular.orders_table(result.joint.orders),
        columns=tabular.columns_table(result.model.columns),
    )


def gaps_figure(result: "Validation") -> Figure:
    """Each patch's gap against the rows that it covers, and against its posterior's width."""
    patches = result.patches
    figure = Figure(figsize=(9, 3.6))
    panels = figure.subplots(1, 2, sharey=True)
    across = {
        "Covered rows": patches["support"],
        "Width of the 90% interval for θ": patches["upper"] - patches["lower"],
    }
    dots = {"s": np.clip(400 / len(patches) ** 0.5, 3, 20), "linewidths": 0, "alpha": 0.7}
    for axes, (label, x) in zip(panels, across.items(), strict=True):
        for column, name, colour in (
            ("gap_mode_alpha", "mode in α", "#bbbbbb"),
            ("gap", "fitted estimate", COLOURS[0]),
        ):
            axes.scatter(x, np.maximum(patches[column], 1e-6), color=colour, label=name, **dots)
        axes.axhline(result.tolerance, color=COLOURS[1], linewidth=1, label="tolerance")
        axes.set(xscale="log", yscale="log", xlabel=label)
        plain_log_ticks(axes.xaxis)
        plain_log_ticks(axes.yaxis)
    panels[0].set_ylabel("Largest gap from the exact average")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def posteriors_figure(result: "Validation") -> Figure:
    """The posterior density of θ for the cross-checked patches, the worst first."""
    shown = result.patches.loc[list(result.posteriors)].nlargest(_MOST_PANELS, "gap")
    n_columns = min(4, len(shown))
    n_rows = math.ceil(len(shown) / n_columns)
    figure = Figure(figsize=(9.5, 0.5 + 2.1 * n_rows))
    for place, (position, patch) in enumerate(shown.iterrows(), 1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        exact = result.posteriors[position]
        visible = exact.density > 2e-3 * exact.density.max()
        theta, density = exact.theta[visible], exact.density[visible]
        axes.fill_between(theta, density, color="#dfe7ee", label="exact posterior")
        for name, (label, colour, style) in _ESTIMATES.items():
            at = np.clip(patch[f"theta_{name}"], theta[0], theta[-1])
            axes.axvline(at, color=colour, linestyle=style, linewidth=1.2, label=label)
        axes.plot(patch["theta"], 0, "k^", clip_on=False, zorder=5, label="fitted")
        about = (
            f"{shortened(patch['class'], 12)}, {patch['support']:,.6g} rows, gap {patch['gap']:.3f}"
        )
        axes.set_title(f"{shortened(patch['condition'], 34)}\n{about}", fontsize=8)
        axes.set(xlabel="θ", yticks=[], ylim=(0, None))
        axes.grid(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure
