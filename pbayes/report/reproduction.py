"""A paper's reproduction as sections, which feed the terminal, the page and the figures."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pbayes._files import atomic_write
from pbayes.experiments.papers.claims import RULE, Check, Finding
from pbayes.report.page import picture, plot_style, write_page
from pbayes.report.tabular import Table

_QUICK = "This is the small version. It shows that the command works, not whether a claim holds."


@dataclass(frozen=True)
class Section:
    """A table under a title and a note, and perhaps a figure with the stem of its file's name."""

    title: str
    note: str
    table: Table
    figure: tuple[str, Callable[[], Figure]] | None = None


def plus_minus(mean: float, se: float, digits: int = 1) -> str:
    """An estimate with its standard error.

    >>> plus_minus(2.46, 0.31), plus_minus(-0.001, 0.02, digits=2)
    ('2.5 ± 0.3', '0.00 ± 0.02')
    """
    return f"{mean:z.{digits}f} ± {se:.{digits}f}"


def plot_with_band(
    axes: Axes, x: ArrayLike, mean: ArrayLike, se: ArrayLike, label: str, style: str = "-"
) -> None:
    """A line, with two standard errors shaded on each side."""
    mean, reach = np.asarray(mean), 2 * np.asarray(se)
    [line] = axes.plot(x, mean, style, label=label, linewidth=1.4)
    axes.fill_between(x, mean - reach, mean + reach, color=line.get_color(), alpha=0.15, lw=0)


def claim_sections(findings: Sequence[Finding], settings_note: str, quick: bool) -> list[Section]:
    """The rules, the verdicts in the other settings, and last the verdicts themselves."""
    settings = list(dict.fromkeys(setting for f in findings for setting in f.outcomes))
    everywhere = [
        (f.name, *(outcome.verdict for outcome in f.outcomes.values()))
        for f in findings
        if len(f.outcomes) > 1
    ]
    verdicts = [(f.statement, f.outcome.verdict, _measured(f.outcome.deciding)) for f in findings]
    return [
        Section("Rules", RULE, Table(("Claim", "Rule"), [(f.name, f.rule) for f in findings], 2)),
        Section(
            "Verdicts by setting",
            settings_note,
            Table(("Claim", *settings), everywhere, 1 + len(settings)),
        ),
        Section(
            "Verdicts",
            _QUICK if quick else f"In the setting nearest to the paper's: {settings[0]}.",
            Table(
                ("Claim", "The paper says", "Verdict", "Deciding check"),
                [(f.name, *row) for f, row in zip(findings, verdicts, strict=True)],
                4,
            ),
        ),
    ]


def _measured(check: Check) -> str:
    value = plus_minus(check.estimate, check.se, 2) if check.se else f"{check.estimate:z.2g}"
    return f"{check.what}: {value}"


def write_reproduction(
    path: str | os.PathLike[str], title: str, sections: Sequence[Section]
) -> None:
    """Write the page. The last section, which a terminal leaves in view, comes first on it."""
    ordered = [sections[-1], *sections[:-1]]
    with plot_style():
        pictures = [section.figure and picture(section.figure[1]()) for section in ordered]
    parts = list(zip(ordered, pictures, strict=True))
    write_page(path, "reproduction.html", title=title, parts=parts)


def write_figures(folder: Path, sections: Sequence[Section]) -> None:
    """Write each figure as an SVG file, whose bytes depend on the results alone."""
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with plot_style(), mpl.rc_context({"svg.hashsalt": "pbayes"}):
        for stem, draw in (section.figure for section in sections if section.figure):
            with atomic_write(folder / f"{stem}.svg") as stream:
                draw().savefig(stream, format="svg", metadata=no_metadata)
