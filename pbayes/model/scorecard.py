"""A scorecard as it is read, printed and saved. `points` makes one from a model."""

import csv
import io
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from pbayes._files import atomic_write
from pbayes._text import csv_cell, printable
from pbayes.model.conditions import Condition

#: Of a card with more conjunctions than this, only the largest few are printed.
MOST_CONJUNCTIONS, _FEW_CONJUNCTIONS = 1000, 20
_WIDTH_OF_NOTES = 100


class Entry(NamedTuple):
    """One line of a scorecard.

    Attributes
    ----------
    kind
        Of a column's entries, a row gets the first that fits it. "other" fits any value.
    column
        Empty for the base score and for a conjunction.
    value
        The level, or else what the line stands for, in words.
    points
        One number for each of the card's ``labels``.
    """

    kind: Literal["base", "level", "interval", "missing", "other", "conjunction"]
    column: str
    value: str
    points: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Scorecard:
    """A model in points, to be added up by hand. It prints as a table, with how to read it.

    Attributes
    ----------
    entries
        The base score; each column's levels, intervals, gap and other values; and the conjunctions.
    labels
        What the points are for: each class, the second of two, or else the mean or the rate.
    lines
        The same totals as a plain sum: each condition with a label and its points.
    points_to_double
        So many points double the odds or the rate. None for amounts in the outcome's own units.
    decimals
        Those of the points. There are none, except for small amounts and for very long cards.
    is_mean_of_draws
        Whether the total is the mean score of a Bayesian model, whose predictions are less extreme.
    largest_error
        The most points by which a total can differ from the model's score, on any row.
    largest_shift
        The most by which that can change a probability. None if the outcome has no classes.
    mean_gap, largest_gap
        How far the card's probabilities or means lie from the model's, on any rows that were given.
    """

    entries: tuple[Entry, ...]
    labels: tuple[Any, ...]
    lines: tuple[tuple[Condition, Any, float], ...]
    points_to_double: float | None
    decimals: int
    is_mean_of_draws: bool
    largest_error: float
    largest_shift: float | None
    mean_gap: float | None
    largest_gap: float | None

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the `entries` as CSV and, given a path, write them there atomically."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        headers = [f"points_{label}" for label in self.labels]
        writer.writerow(map(csv_cell, ["kind", "column", "value", *headers]))
        for kind, column, value, points in self.entries:
            writer.writerow([kind, csv_cell(column), csv_cell(value), *points])
        if path is not None:
            with atomic_write(path) as stream:
                stream.write(text.getvalue())
        return text.getvalue()

    def __str__(self) -> str:
        n_conjunctions = sum(entry.kind == "conjunction" for entry in self.entries)
        n_hidden = (n_conjunctions - _FEW_CONJUNCTIONS) * (n_conjunctions > MOST_CONJUNCTIONS)
        shown = self.entries[: len(self.entries) - n_hidden]
        # The points come first, so that no long name pushes them out of line.
        table = [list(map(_one_line, self.labels))]
        table += [[f"{each:+,.{self.decimals}f}" for each in entry.points] for entry in shown]
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        header, *points = ("  ".join(map(str.rjust, cells, widths)) for cells in table)

        lines, margin = [header, f"{points[0]}  {_one_line(shown[0].value)}"], " " * len(header)
        for (before, entry), own in zip(pairwise(shown), points[1:], strict=True):
            if before.kind in ("base", "other"):
                lines += ["", f"{margin}  {_one_line(entry.column or 'Conjunctions')}"]
            lines.append(f"{own}    {'= ' * (entry.kind == 'level')}{_one_line(entry.value)}")
        if n_hidden:
            lines.append(f"{margin}    … and {n_hidden:,} more, which the CSV lists.")
        return "\n".join([*lines, "", self.notes])

    @property
    def notes(self) -> str:
        """How to read the card, and what the rounding costs."""
        return textwrap.fill(" ".join(self._sentences()), _WIDTH_OF_NOTES)

    def _sentences(self) -> Iterator[str]:
        yield "To the base score add, for each column, the first line that fits the row."
        if self.entries[-1].kind == "conjunction":
            yield "Then add every conjunction that it meets. A gap meets only 'is missing'."
        yield f"Rounding moves no total by more than {self.largest_error:.3g}."
        if self.largest_shift is not None:
            yield f"It moves no probability by more than {self.largest_shift:.3f}."
        if self.is_mean_of_draws:
            yield "The total is the mean score of a model that averages its draws' predictions."
        if self.mean_gap is not None:
            places = 4 if self.points_to_double else self.decimals + 1
            yield (
                "On the given rows the card's predictions differ from the model's by "
                f"{self.mean_gap:,.{places}f} on average, and by at most "
                f"{self.largest_gap:,.{places}f}."
            )
        if self.is_mean_of_draws and self.entries[-1].kind == "conjunction":
            yield "For a short card, use pbayes.compact or 'pbayes fit --compact 30'."


def _one_line(text: object) -> str:
    return printable(text).replace("\n", r"\n")
