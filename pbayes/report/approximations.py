"""The report of ``pbayes approximate``: how near each approximation is, and at what cost."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from pbayes.errors import counted
from pbayes.exact.approximations import N_IMPORTANCE_DRAWS
from pbayes.report.columns import data_section
from pbayes.report.plots import COLOURS, legend_above
from pbayes.report.sections import Plot, Report, Section, Table, shortened
from pbayes.tools.approximations import EXACT, SEQUENTIAL, Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = {
    "KL": ("kl", ".1e"),
    "Mean gap": ("mean_gap", ".4f"),
    "Largest gap": ("gap", ".3f"),
    "Same class": ("agreement", ".1%"),
    "Log loss": ("log_loss", ".4f"),
    "Seconds": ("seconds", ".3g"),
}
_COLUMNS_OF_DRAWS = {
    "Coverage": ("coverage", ".1%"),
    "Width ratio": ("width_ratio", ".2f"),
    "SD of θ": ("theta_sd_ratio", ".2f"),
    "Pareto k": ("pareto_k", ".2f"),
    "ESS": ("importance_ess", ",.0f"),
}
_MEANING = (
    f"'{SEQUENTIAL}' is the paper's fit. KL and the gaps are measured from the exact average, and "
    "in its own row are what Monte Carlo error alone gives. Times leave out compilation."
)
_MEANING_OF_DRAWS = (
    "Coverage is the share of the exact posterior that lies in a method's 90% interval of a "
    "probability, in the mean. It should be 90%, at a width of 1 times the exact interval's. "
    "The standard deviation (SD) of a single θ is likewise a multiple of the exact one. "
    f"Pareto k and the effective sample size (ESS) are those of {N_IMPORTANCE_DRAWS:,} importance "
    "weights. All of θ is approximated well if k is below 0.7, or the ESS is most of those. "
    "Predictions can be good without that."
)
_SMALLEST_KL = 1e-12


def approximations_report(result: Comparison, source: str) -> Report:
    """Return the report of a comparison on the rows of the file ``source``."""
    about = (
        f"{source}: {counted(len(result.model.patches), 'patch')}, learned from "
        f"{counted(result.n_train, 'row')} and compared on {result.n_test:,} others."
    )
    methods = result.methods
    drawn = methods.dropna(subset="coverage")
    plot = Plot(
        "kl-against-time",
        "Each approximation's KL divergence from the exact average, against its time",
        partial(draw_kl_against_time, result),
        "Lower is nearer, and further left is quicker. In the grey band, a distance cannot be told "
        "from Monte Carlo error. Probabilities from a file have no time, and are drawn as a line.",
    )
    skipped = [f"Left out {name}: {reason}" for name, reason in result.skipped.items()]
    return Report(
        f"Approximations against the exact average: {source}",
        background=data_section(about, result.model.columns),
        sections=[
            Section("On held-out rows", [plot, _table(methods, _COLUMNS), _MEANING, *skipped]),
            Section("The whole posterior", [] if drawn.empty else _of_draws(drawn)),
        ],
        conclusion=Section(
            "Verdict", [_nearest(result), _coverage(drawn), f"The average: {result.diagnostics}"]
        ),
        data={
            "n_train": result.n_train,
            "n_test": result.n_test,
            "n_patches": len(result.model.patches),
            "converged": result.diagnostics.converged,
            "diagnostics": result.diagnostics,
            "methods": methods,
            "skipped": result.skipped,
        },
    )


def _table(methods: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> Table:
    cells = {
        header: ["" if math.isnan(value) else format(value, form) for value in methods[name]]
        for header, (name, form) in columns.items()
    }
    return Table.of_columns({"Method": list(methods.index)} | cells)


def _of_draws(drawn: pd.DataFrame) -> list[Plot | Table | str]:
    """Return the plot, the table and the legend of the methods that have intervals."""
    plot = Plot(
        "coverage-against-width",
        "The coverage of each approximation's 90% intervals, against their width",
        partial(draw_coverage_against_width, drawn),
        "Right intervals lie where the lines cross. Below and to the left they are too narrow. "
        "Below and to the right they are wide enough, but in the wrong place.",
    )
    return [plot, _table(drawn, _COLUMNS_OF_DRAWS), _MEANING_OF_DRAWS]


def _coverage(drawn: pd.DataFrame) -> str:
    held = [f"{share:.1%} for {name}" for name, share in drawn["coverage"].items()]
    return f"The 90% intervals hold, of the exact posterior, {', '.join(held)}." if held else ""


def _nearest(result: Comparison) -> str:
    kl, noise = result.methods["kl"].drop(EXACT), result.methods.loc[EXACT, "kl"]
    sentence = f"Nearest is {kl.idxmin()}, with a KL of {kl.min():.1e}"
    if kl.idxmin() != SEQUENTIAL:
        sentence += f" where the paper's fit has {kl[SEQUENTIAL]:.1e}"
    return f"{sentence}. Monte Carlo error alone gives {noise:.1e}."


def draw_kl_against_time(result: Comparison, figure: "Figure") -> None:
    """Draw a named dot for each method, and a line for each that has no time."""
    figure.set_size_inches(8, 4.2)
    axes = figure.subplots()
    kl = result.methods["kl"].clip(lower=_SMALLEST_KL)
    for name, seconds in result.methods["seconds"].items():
        label: Any = {"text": shortened(name, 40), "xytext": (5, 4), "textcoords": "offset points"}
        if math.isnan(seconds):
            axes.axhline(kl[name], color=COLOURS[2], linestyle="--", linewidth=1)
            axes.annotate(xy=(0, kl[name]), xycoords=("axes fraction", "data"), **label)
        else:
            colour = {SEQUENTIAL: COLOURS[1], EXACT: "black"}.get(name, COLOURS[0])
            axes.plot(seconds, kl[name], "o", color=colour)
            axes.annotate(xy=(seconds, kl[name]), **label)
    axes.set(xscale="log", yscale="log", xlabel="Seconds", ylabel="KL from the exact average")
    axes.margins(0.15)
    bottom, _ = axes.set_ylim(axes.get_ylim())
    axes.axhspan(bottom, kl[EXACT], color="#888888", alpha=0.2, linewidth=0)


def draw_coverage_against_width(drawn: pd.DataFrame, figure: "Figure") -> None:
    """Draw a dot for each method, and lines through what the exact posterior itself has."""
    figure.set_size_inches(8, 3.6)
    axes = figure.subplots()
    axes.axhline(0.9, color="#555555", linestyle="--", linewidth=1)
    axes.axvline(1, color="#555555", linestyle="--", linewidth=1)
    for (name, row), colour in zip(drawn.iterrows(), COLOURS, strict=False):
        axes.plot(row["width_ratio"], row["coverage"], "o", color=colour, label=name)
    axes.set(xlabel="Width over that of the exact intervals", ylabel="Coverage")
    axes.yaxis.set_major_formatter("{x:.1%}")
    axes.margins(0.15)
    legend_above(axes)
