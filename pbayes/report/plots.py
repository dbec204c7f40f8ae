"""What the plots share. Nothing here imports Matplotlib, which is slow to start."""

import textwrap
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from pbayes.report.sections import shortened

#: The Okabe-Ito colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def wrapped(text: object, width: int, most_lines: int) -> str:
    """Text from a table, broken into a few lines."""
    line = shortened(text, width * most_lines)
    return "\n".join(textwrap.wrap(line, width, max_lines=most_lines, placeholder="…"))


def kept_apart(names: Sequence[str], length: int) -> list[str]:
    """Shorten names to a length. Of a name that starts as another does, the middle is left out.

    >>> kept_apart(["Technicians of group 1 or 2", "Technicians of group 3", "Clerks"], 18)
    ['Techni…oup 1 or 2', 'Techni…oup 3', 'Clerks']
    """
    third, found = length // 3, []
    for name in names:
        starts = (commonprefix([name, other]) for other in names if other != name)  # noqa: RUF071
        n_shared = max(map(len, starts), default=0)
        if len(name) > length and n_shared > length - 4:
            name = f"{name[:third]}…{name[n_shared - 4 :]}"
        found.append(shortened(name, length))
    return found


def plot_with_band(axes: Any, x: Any, mean: Any, reach: Any, **style: Any) -> None:
    """Draw a line, and shade ``reach`` on each side of it."""
    [line] = axes.plot(x, mean, **style)
    axes.fill_between(x, mean - reach, mean + reach, color=line.get_color(), alpha=0.15, lw=0)


def legend_above(axes: Any) -> None:
    """Name one panel's lines in a row above the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6))
