"""The report of ``pbayes approximate``: how near each approximation is, and at what cost."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from pbayes.errors import counted
from pbayes.exact.approximations import N_IMPORTANCE_DRAWS
from pbayes.report.columns import data_section
from pbayes.report.plots import COLOURS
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
    "Pareto k": ("pareto_k", ".2f"),
    "ESS": ("importance_ess", ",.0f"),
    "Seconds": ("seconds", ".3g"),
}
_MEANING = (
    f"'{SEQUENTIAL}' is the paper's fit. KL and the gaps are measured from the exact average, and "
    "in its own row are what Monte Carlo error alone gives. Pareto k and the effective sample size "
    f"(ESS) are those of {N_IMPORTANCE_DRAWS:,} importance weights. All of the posterior is "
    "approximated well if k is below 0.7, or the ESS is most of those. Predictions can be good "
    "without that. Times leave out compilation."
)
_SMALLEST_KL = 1e-12


def approximations_report(result: Comparison, source: str) -> Report:
    """Return the report of a comparison on the rows of the file ``source``."""
    about = (
        f"{source}: {counted(len(result.model.patches), 'patch')}, learned from "
        f"{counted(result.n_train, 'row')} and compared on {result.n_test:,} others."
    )
    methods = result.methods
    cells = {
        header: ["" if math.isnan(value) else format(value, form) for value in methods[name]]
        for header, (name, form) in _COLUMNS.items()
    }
    table = Table.of_columns({"Method": list(methods.index)} | cells)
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
        sections=[Section("On held-out rows", [plot, table, _MEANING, *skipped])],
        conclusion=Section("Verdict", [_nearest(result), f"The average: {result.diagnostics}"]),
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
