"""Say how the rows to be predicted differ from the training rows."""

import math
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import counted, listed, warn
from pbayes.model.conditions import amount_text
from pbayes.model.profile import Histogram, count_cells
from pbayes.model.schema import FORM_AND_PLAIN_UNIT
from pbayes.tables.encoding import Column, n_codes, unseen_values
from pbayes.tables.frames import Frame
from pbayes.tables.times import read_time
from pbayes.tables.values import Values, simplified

#: How many unseen values of each column are kept, and how many columns a warning describes.
_MOST_UNSEEN, _MOST_COLUMNS = 1000, 5
#: In fewer rows than this, a column may be blank by chance.
_FEWEST_BLANK = 20
#: Fewer rows than this are not compared with the training rows' frequencies.
_FEWEST_COMPARED = 5
#: About the largest chance of a false alarm, on rows that are drawn as the training rows were.
_FALSE_ALARMS = 1e-4
#: A smaller KL divergence of a share is not reported, however certain. This one takes 50% to 72%,
#: 8% to 22%, and 0.1% to 4%.
_SMALLEST_CHANGE = 0.1
_EXPERIMENTERS = ("sklearn.model_selection._validation", "sklearn.inspection")

_GAP, _OTHER = -2, -1  # the last two cells of a histogram


class NewRows:
    """Gathers chunks of new rows, and then warns of unseen values, gaps and changed frequencies.

    Without ``histograms`` of the training rows, frequencies are not compared.
    """

    def __init__(self, columns: Sequence[Column], histograms: Sequence[Histogram] = ()) -> None:
        if histograms:
            pairs = zip(columns, histograms, strict=True)
            columns = [c if c.cuts == own.cuts else replace(c, cuts=own.cuts) for c, own in pairs]
        self._columns = [column for column in columns if column.kind != "ignore"]
        self._training = {c.name: h.counts for c, h in zip(columns, histograms, strict=False)}
        self._counts = {column.name: np.zeros(n_codes(column) + 1) for column in self._columns}
        self._unseen: dict[str, set[str]] = {}
        self._n_unseen: Counter[str] = Counter()
        self._not_times: dict[Column, str] = {}
        self._n_rows = 0

    def look_at(self, frame: Frame) -> Self:
        """Take in some rows that are aligned with the columns."""
        self._n_rows += frame.n_rows
        for column in self._columns:
            counts = count_cells(column, frame[column.name])
            self._counts[column.name] += counts
            if counts[_OTHER] or column.unit:
                self._look_for_unseen(column, frame[column.name])
        return self

    def _look_for_unseen(self, column: Column, values: Values) -> None:
        if column.unit and column.kind == "numeric":
            if other := next((text for text in values.levels if not read_time(text)), None):
                self._not_times.setdefault(column, other)
            return
        found = unseen_values(column, values)
        if column.has_more_levels:  # only what resembles a kept level is surely a mistake
            kept = set(map(simplified, column.levels))
            found = [value for value in found if simplified(value) in kept]
        if found:
            known = self._unseen.setdefault(column.name, set())
            known.update(found[: _MOST_UNSEEN - len(known)])
            n_rows = np.isin(values.codes, [values.positions[value] for value in found]).sum()
            self._n_unseen[column.name] += int(n_rows)

    def warn(self) -> None:
        """Report unseen values, times in another form, unexpected gaps, and changed frequencies."""
        if self._unseen:
            phrases = [
                f"{listed(sorted(seen), 3)} in {name!r} ({counted(self._n_unseen[name], 'row')})"
                for name, seen in self._unseen.items()
            ]
            _warn_of_unseen(f"match no level, so they fire no patch on one: {_first_of(phrases)}.")

        for column, text in self._not_times.items():
            example, plain_unit = FORM_AND_PLAIN_UNIT[column.unit]
            _warn_of_unseen(
                f"include {text!r} in {column.name!r}, which held {column.unit}s. Write them as "
                f"{example}. A number is taken as {plain_unit}, and other text fires no patch."
            )

        gaps = [(column, self._counts[column.name][_GAP]) for column in self._columns]
        blank = [
            column.name
            for column, count in gaps
            if count == self._n_rows >= _FEWEST_BLANK and (column.levels or column.cuts)
        ]
        if blank:
            _warn_of_unseen(
                f"include a column with no value at all: {listed(blank)}, in "
                f"{counted(self._n_rows, 'row')}. Check the export."
            )
        if phrases := [
            f"{column.name!r} ({counted(count, 'row')})"
            for column, count in gaps
            if count and column.has_gaps is False and column.name not in blank
        ]:
            _warn_of_unseen(
                f"include gaps in {_first_of(phrases)}. A gap there fires no patch on that column."
            )

        phrases = self._changes(blank)
        if phrases and not _is_an_experiment():
            warn(
                f"New rows are unlike the training rows: {_first_of(phrases)}. Check the units "
                "and the export. If the rows are right, the model may not suit them."
            )

    def _changes(self, blank: Sequence[str]) -> list[str]:
        """A phrase for each column whose gaps or values have changed, the surest change first."""
        columns = [column for column in self._columns if column.name not in blank]
        if not (columns and self._training) or self._n_rows < _FEWEST_COMPARED:
            return []
        events = [_events(c, self._counts[c.name], self._training[c.name]) for c in columns]
        # All columns are tested in one call, as a call for each would take longer than predicting.
        evidence = _evidence(*map(np.hstack, zip(*events, strict=True)))
        enough = math.log(sum(map(len, self._counts.values())) / _FALSE_ALARMS)
        if evidence.max() <= enough:
            return []
        by_column = np.split(evidence, np.cumsum([hits.shape[1] for hits, _ in events])[:-1])
        found = [
            (own[event], _phrase(column, event, hits[:, event], totals[:, event]))
            for column, (hits, totals), own in zip(columns, events, by_column, strict=True)
            for event in {0, int(np.append(-1, own[1:]).argmax())}  # gaps, and the surest other
            if own[event] > enough and (event or column.has_gaps is not False)
        ]
        return [phrase for _, phrase in sorted(found, reverse=True)]


def _events(column: Column, new: Floats, training: Floats) -> tuple[Floats, Floats]:
    """How many rows meet each event, and of how many, both as samples by events.

    The samples are the new rows, and the training rows without and with any weights. The events are
    a gap, and then each level or lying below each cut, among the rows that have a known value.
    """
    counts = np.array([new, training[0], training[-1]])
    cells = np.delete(counts, _GAP, axis=1) if column.has_more_levels else counts[:, :_GAP]
    of_values = cells.cumsum(axis=1)[:, :-1] if column.kind == "numeric" else cells
    hits = np.concatenate([counts[:, [_GAP]], of_values], axis=1)
    totals = cells.sum(axis=1, keepdims=True).repeat(hits.shape[1], axis=1)
    totals[:, 0] = counts.sum(axis=1)
    return hits, totals


def _phrase(column: Column, event: int, hits: Floats, totals: Floats) -> str:
    """One of a column's `_events` in words, with its share of the new and the training rows."""
    if not event:
        what = "missing"
    elif column.kind == "nominal":
        what = listed(column.levels[event - 1 : event]) or "a value that the model has not kept"
    elif hits[0] / totals[0] > hits[1] / totals[1]:
        what = f"below {amount_text(column.cuts[event - 1], column.unit)}"
    else:
        what, hits = f"at least {amount_text(column.cuts[event - 1], column.unit)}", totals - hits
    return (
        f"{column.name!r} is {what} in {hits[0]:,.0f} of {counted(totals[0], 'row')} "
        f"({hits[0] / totals[0]:.0%}), against {hits[1] / totals[1]:.0%} in training"
    )


def _evidence(hits: Floats, totals: Floats) -> Floats:
    """For each of some `_events`, the log likelihood ratio of two shares against a common one.

    That is half the statistic of the G-test, and chance takes it above t about once in exp(t)
    times or less. It is zero for a change that is too small to matter. Of the two weightings of the
    training rows, the nearer counts.
    """
    has_rows = totals.all(axis=0)
    totals = np.where(has_rows, totals, 1)
    n_new, n_old = totals[0], totals[1:]
    new, old = hits[0] / n_new, hits[1:] / n_old
    common = (hits[0] + hits[1:]) / (n_new + n_old)
    ratio = n_new * _divergence(new, common) + n_old * _divergence(old, common)
    matters = _divergence(new, (hits[1:] + 0.5) / (n_old + 1)) > _SMALLEST_CHANGE
    return (ratio * matters).min(axis=0) * has_rows


def _divergence(share: Floats, other: Floats) -> Floats:
    """The KL divergence between two Bernoulli distributions."""
    p, q = (np.clip(each, 1e-15, 1 - 1e-15) for each in (share, other))
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def _is_an_experiment() -> bool:
    """Whether scikit-learn is cross-validating or inspecting the model, on rows of its own choice.

    Its folds are not shuffled by default, and its partial dependence makes a column constant.
    """
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith(_EXPERIMENTERS) for module in modules)


def _first_of(phrases: Sequence[str]) -> str:
    n_more = len(phrases) - _MOST_COLUMNS
    return "; ".join([*phrases[:_MOST_COLUMNS], *[f"and {n_more} more"] * (n_more > 0)])


def _warn_of_unseen(rest: str) -> None:
    warn(f"Values not seen in training {rest}")
