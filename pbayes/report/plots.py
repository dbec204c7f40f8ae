"""What the plots share. Nothing here imports Matplotlib, which is slow to start."""

import textwrap
from typing import Any

from pbayes.report.sections import shortened

#: The Okabe-Ito colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def wrapped(text: object, width: int, most_lines: int) -> str:
    """Text from a table, broken into a few lines."""
    line = shortened(text, width * most_lines)
    return "\n".join(textwrap.wrap(line, width, max_lines=most_lines, placeholder="…"))


def plot_with_band(axes: Any, x: Any, mean: Any, reach: Any, **style: Any) -> None:
    """Draw a line, and shade ``reach`` on each side of it."""
    [line] = axes.plot(x, mean, **style)
    axes.fill_between(x, mean - reach, mean + reach, color=line.get_color(), alpha=0.15, lw=0)


def legend_above(axes: Any) -> None:
    """Name one panel's lines in a row above the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6))
