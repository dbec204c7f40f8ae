"""Write a report as one self-contained HTML page, and its plots as files."""

import base64
import io
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from pbayes._files import atomic_write
from pbayes._text import printable
from pbayes.report.plots import COLOURS
from pbayes.report.sections import Plot, Report, Section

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
    "svg.hashsalt": "pbayes",  # so that a file's bytes depend on the results alone
    "text.parse_math": False,  # a "$" in a table's text is a dollar sign
    "text.usetex": False,
}
_NO_METADATA = {"png": ["Software"], "svg": ["Creator", "Date", "Format", "Type"]}
_PIXELS_PER_INCH = 100

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pbayes.report"),
    autoescape=True,
    finalize=printable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Picture(NamedTuple):
    """A drawn plot: the bytes of its file, and its width on a page in pixels."""

    content: bytes
    width: int

    @property
    def address(self) -> str:
        """The ``data:`` address that embeds a PNG picture in a page."""
        return "data:image/png;base64," + base64.b64encode(self.content).decode()


def write_page(report: Report, path: Path) -> dict[str, Picture]:
    """Write the page atomically, escaping every value. Give back its pictures by name."""
    sections = report.for_page()
    pictures = _draw(sections, "png")
    template = _TEMPLATES.get_template("page.html")
    with atomic_write(path) as stream:
        stream.write(template.render(report=report, sections=sections, pictures=pictures))
    return pictures


def write_svg_files(report: Report, folder: Path) -> None:
    """Write each plot to an SVG file of its name."""
    for name, picture in _draw(report.for_page(), "svg").items():
        with atomic_write(folder / f"{name}.svg") as stream:
            stream.write(picture.content.decode())


def _draw(sections: list[Section], format: str) -> dict[str, Picture]:
    """Draw the plots in our style. The user's own Matplotlib settings are left as they were."""
    plots = [part for section in sections for part in section.parts if isinstance(part, Plot)]
    metadata = dict.fromkeys(_NO_METADATA[format])
    pictures = {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the tables hold the full text
        for plot in plots:
            figure, buffer = Figure(), io.BytesIO()
            plot.draw(figure)
            _plain_log_ticks(figure)
            figure.savefig(buffer, format=format, dpi=160, metadata=metadata)
            width = round(_PIXELS_PER_INCH * figure.get_figwidth())
            pictures[plot.name] = Picture(buffer.getvalue(), width)
    return pictures


def _plain_log_ticks(figure: Figure) -> None:
    """Label logarithmic axes without mathematical text, which our style switches off."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() != "log":
            continue
        low, high = sorted(axis.get_view_interval())
        digits = "123456789" if high < 5 * low else "25" if high < 100 * low else ""
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(partial(_minor_label, digits))


def _minor_label(digits: str, value: float, _position: int) -> str:
    """Label a minor tick only if its leading digit is among `digits`."""
    return f"{value:g}" if f"{value:.0e}"[0] in digits else ""
