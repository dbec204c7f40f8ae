"""The report of a validation: how far the point estimates are from the exact average."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pbayes.errors import counted
from pbayes.report.columns import data_section
from pbayes.report.plots import COLOURS, legend_above
from pbayes.report.sections import Plot, Report, Section, Table, shortened
from pbayes.tools.validation.compare import Validation
from pbayes.tools.validation.joint import JointComparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 12
_ESTIMATES = {
    "projection": ("KL projection", COLOURS[0], "-"),
    "mode_theta": ("mode in θ", COLOURS[2], "--"),
    "mean": ("mean of α", COLOURS[3], "-."),
    "mode_alpha": ("mode in α", COLOURS[1], ":"),
}
_GAP_FORMATS = {
    "Unsafe": "{unsafe:,}",
    "Median gap": "{median_gap:.4f}",
    "Largest gap": "{largest_gap:.4f}",
}


def validation_report(result: Validation, source: str, n_rows: int) -> Report:
    """Return the report of a validation on the rows of the file ``source``."""
    model = result.model
    about = (
        f"{source}: {counted(n_rows, 'row')}, {len(model.classes)} classes, "
        f"{counted(len(model.patches), 'patch')}."
    )
    sections = [_estimates_section(result), _support_section(result), _worst_section(result)]
    if result.posteriors:
        sections.append(_checks_section(result))
    if result.joint:
        sections.append(_joint_section(result.joint))
    return Report(
        f"Point estimates against the exact average: {source}",
        background=data_section(about, model.columns),
        sections=sections,
        conclusion=Section("Verdict", result.verdict.splitlines()),
        data={
            "passed": result.passed,
            "verdict": result.verdict,
            "tolerance": result.tolerance,
            "columns": model.columns,
            "estimates": result.estimates,
            "by_support": result.by_support,
            "checks": result.checks,
            "patches": result.patches,
            "joint": result.joint,
        },
    )


def _estimates_section(result: Validation) -> Section:
    meaning = (
        "A patch's gap is the largest difference in a row's probability, and its KL is the mean "
        "over its rows, in nats. Every estimate is tried on the same patches, starting from the "
        "fitted classifier before each."
    )
    formats = {
        "Estimate": "{estimate}",
        "Mean KL": "{mean_kl:.1e}",
        "Largest KL": "{largest_kl:.1e}",
    }
    table = Table.of_frame(result.estimates, formats | _GAP_FORMATS)
    return Section("Distance from the exact average", [meaning, table])


def _support_section(result: Validation) -> Section:
    plot = Plot(
        "gaps",
        "The gap of each patch against its covered rows, and against the width of its posterior",
        partial(draw_gaps, result),
        "Each dot is a patch. Its gap is the largest difference, on a row that it covers, between "
        "the probability from one θ and the exact average over all θ. Gaps below 1e-06 are drawn "
        "at that height.",
    )
    formats = {"Covered rows": "{covered_rows}", "Patches": "{patches:,}"}
    table = Table.of_frame(result.by_support, formats | _GAP_FORMATS)
    return Section("The fitted estimate, by covered rows", [plot, table])


def _worst_section(result: Validation) -> Section:
    formats = {
        "Patch": "{patch}",
        "Condition": "{condition}",
        "Class": "{class}",
        "Rows": "{support:,.6g}",
        "θ": "{theta:.3f}",
        "KL": "{kl:.1e}",
        "Gap": "{gap:.4f}",
    }
    worst = result.patches.nlargest(15, "gap")
    table = Table.of_frame(worst, formats, text_columns=3, terminal_rows=5)
    return Section("The patches furthest from their average", [table])


def _checks_section(result: Validation) -> Section:
    plot = Plot(
        "posteriors",
        "Posterior densities with the point estimates marked on them",
        partial(draw_posteriors, result),
        "The density of θ = logit α for the cross-checked patches. An estimate beyond the plotted "
        "range is drawn at its edge.",
    )
    meaning = (
        "optax minimises the written-out KL objective. NUTS samples the patch's NumPyro model, and "
        "is shown with its Monte Carlo error, R-hat, effective sample size and divergences."
    )
    formats = {
        "Patch": "{patch}",
        "Chosen": "{chosen}",
        "Tuned θ": "{tuned_theta:.4f}",
        "optax θ": "{optax_theta:.4f}",
        "Exact E[θ]": "{mean_theta:.3f}",
        "NUTS E[θ]": "{nuts_mean_theta:.3f} ± {nuts_mcse_theta:.3f}",
        "R-hat": "{r_hat:.3f}",
        "ESS": "{ess:.0f}",
        "Div.": "{divergences}",
    }
    table = Table.of_frame(
        result.checks.sort_values("agrees", kind="stable"),
        formats,
        text_columns=2,
        terminal_rows=20,
        total=len(result.checks),
        elsewhere="Any that disagree come first. Get them all with --report or --json.",
    )
    return Section("Cross-checks", [plot, meaning, table])


def _joint_section(joint: JointComparison) -> Section:
    meaning = "That average is over all the patches at once, under the same priors, in no order."
    formats = {
        "Order": "{order}",
        "Mean KL": "{kl:.4f}",
        "Mean gap": "{mean_gap:.4f}",
        "Largest gap": "{largest_gap:.3f}",
        "Same class": "{agreement:.1%}",
        "Log loss": "{log_loss:.3f}",
    }
    heading = "The whole classifier against the joint average, on held-out rows"
    return Section(heading, [meaning, Table.of_frame(joint.orders, formats)])


def draw_gaps(result: Validation, figure: "Figure") -> None:
    """Draw each patch's gap against the rows that it covers, and its posterior's width."""
    patches = result.patches
    figure.set_size_inches(9, 3.6)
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
    panels[0].set_ylabel("Largest gap from the exact average")
    legend_above(panels[0])


def draw_posteriors(result: Validation, figure: "Figure") -> None:
    """Draw the posterior density of θ for the cross-checked patches, the worst first."""
    shown = result.patches.loc[list(result.posteriors)].nlargest(_MOST_PANELS, "gap")
    n_columns = min(4, len(shown))
    n_rows = math.ceil(len(shown) / n_columns)
    figure.set_size_inches(9.5, 0.5 + 2.1 * n_rows)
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
    legend_above(axes)
