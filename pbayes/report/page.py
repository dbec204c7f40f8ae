"""What every report shares: the template engine, the plot style and embedded pictures."""

import base64
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from pbayes._files import atomic_write

#: The Okabe-Ito colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.parse_math": False,  # a "$" in a table's text is a dollar sign
    "text.usetex": False,
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pbayes.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@contextmanager
def plot_style() -> Iterator[None]:
    """Draw, and call `picture`, inside this block. The user's Matplotlib settings are untouched."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the tables hold the full text
        yield


def plain_log_ticks(axis: Any) -> None:
    """Label a logarithmic axis without mathematical text, which the plot style switches off."""
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    low, high = sorted(axis.get_view_interval())
    extra = "123456789" if high < 5 * low else "25" if high < 100 * low else ""
    axis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:.0e}"[0] in extra else "")


def shortened(text: object, length: int = 48) -> str:
    """Text from a table, made fit to label a plot."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    return line if len(line) <= length else line[: length - 1] + "…"


def picture(figure: Figure) -> str:
    """The figure as a ``data:`` address for an ``<img>``."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(path: str | os.PathLike[str], template: str, **context: Any) -> None:
    """Fill a template, escaping every value, and write the page atomically."""
    page = _TEMPLATES.get_template(template).render(context)
    with atomic_write(path) as stream:
        stream.write(page)
