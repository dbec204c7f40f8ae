"""The columns that count most towards each row's decision, in NumPy and in SQL.

A column counts by its Shapley value for the class that was decided on, against the mean of the
other classes. Both versions round that to the same grid, so that the order in which they add up
decides no tie. Of columns that tie, the earlier in the table comes first.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, check_integer
from pbayes.model.contents import ModelContents
from pbayes.model.shapley import Conjunctions
from pbayes.model.sql_conditions import SqlWriter, joined
from pbayes.model.sql_dialects import real
from pbayes.tables.frames import Frame

#: Values are rounded to multiples of its inverse. A short decimal is never halfway between two.
_GRID = 2**30
_MOST_REASONS = 100
#: A query carries a flag for each part, and databases limit its columns and a function's arguments.
_MOST_PARTS_IN_SQL, _MOST_ARGUMENTS = 500, 100


def check_reasons(model: ModelContents[Any], n_reasons: Any) -> int:
    """Return the number of reasons, or refuse it or a model whose columns make no decision."""
    if model.outcome.scale(0).of is None:
        raise InputError(
            "Reasons count towards a class, but this model's scores are not those of classes. For "
            "how far each column moves a score, use contributions() or 'pbayes explain'."
        )
    if model.needs_base:
        raise InputError(
            "This model only corrects another one, whose reasons it cannot know. For what each "
            "column adds to the correction, use contributions() or 'pbayes explain'."
        )
    return check_integer("The number of reasons", n_reasons, 1, _MOST_REASONS)


class Reasons:
    """The first ``n_reasons`` of a model, against a background with these ``frequencies``."""

    def __init__(
        self,
        model: ModelContents[Any],
        conjunctions: Conjunctions,
        frequencies: Floats,
        n_reasons: int,
    ) -> None:
        self._conjunctions, self._frequencies = conjunctions, frequencies
        self._theta = model.outcome.contrast(model._theta)
        self._names = [column.name for column in model.columns]
        #: What the reasons are called in a table of predictions.
        self.headers = [f"reason_{place}" for place in range(1, n_reasons + 1)]

    def of_rows(self, frame: Frame, decided: Integers) -> NDArray[Any]:
        """Return names of columns or None, as rows by reasons, given each row's decided class."""
        n_reasons = len(self.headers)
        values = np.zeros((frame.n_rows, max(len(self._names), n_reasons)))
        for rows, (column,), part in self._conjunctions.split(
            frame, self._frequencies, self._theta
        ):
            values[rows, column] += part[np.arange(len(part)), decided[rows]]
        values = np.rint(values * _GRID)
        first = np.argsort(-values, axis=1, kind="stable")[:, :n_reasons]
        counts_for = np.take_along_axis(values, first, axis=1) > 0
        return np.array([*self._names, None], object)[np.where(counts_for, first, -1)]

    def sql_flags(self, writer: SqlWriter) -> dict[str, str]:
        """Return by name the expressions that say, with 1 or 0, whether a row meets each part."""
        if len(parts := self._conjunctions.parts) > _MOST_PARTS_IN_SQL:
            raise InputError(
                f"This model is too large for reasons in a query: it has {len(parts):,} tests of "
                f"single columns, and the limit is {_MOST_PARTS_IN_SQL}. Make a compact one, with "
                "pbayes.compact or 'pbayes fit --compact 30'."
            )
        return {
            f"met{position}": f"CASE WHEN {writer.test(part)} THEN 1 ELSE 0 END"
            for position, part in enumerate(parts)
        }

    def sql(
        self, writer: SqlWriter, decided: str
    ) -> tuple[dict[str, list[str]], list[tuple[str, str]]]:
        """Return the steps that follow `sql_flags`, and the result's expressions with their names.

        ``decided`` is the expression of the decided class's position. Each column gets a key that
        no other has, which ranks it and is positive if it counts towards the decision.
        """
        by_column = defaultdict(list)
        for block in self._conjunctions.blocks:
            if not block.parts.size:
                continue
            for (column,), which, tables in self._conjunctions.by_columns(block, self._frequencies):
                for place, table in zip(which, tables, strict=True):
                    bits = (f"{1 << j} * met{part}" for j, part in enumerate(block.parts[place]))
                    theta = _pick("decided", self._theta[block.conditions[place]])
                    by_column[column].append(f"\n      {_pick(' + '.join(bits), table)} * {theta}")
        keys = {
            f"key{column}": f"round({joined(addends)} * {_GRID}) * {len(self._names)} - {column}"
            for column, addends in by_column.items()
        }
        steps = {
            "decision": ["*", f"{decided} AS decided"],
            "keys": ["*", *(f"{expression} AS {key}" for key, expression in keys.items())],
        }
        left, outputs = list(keys), []
        for place, header in enumerate(self.headers):
            steps[header] = ["*", f"{_greatest(left, writer.dialect.greatest)} AS top{place}"]
            left = [f"CASE WHEN {key} < top{place} THEN {key} ELSE 0 END" for key in keys]
            cases = [f"WHEN key{j} THEN {writer.text(self._names[j])}" for j in by_column]
            outputs.append((f"CASE top{place} WHEN 0 THEN NULL {' '.join(cases)} END", header))
        return steps, outputs


def _pick(position: str, numbers: Floats) -> str:
    """The SQL of the number at a position."""
    cases = " ".join(f"WHEN {i} THEN {real(number)}" for i, number in enumerate(numbers))
    return f"CAST(CASE {position} {cases} END AS DOUBLE PRECISION)"


def _greatest(values: Sequence[str], function: str) -> str:
    """The SQL of the largest of some values and zero."""
    largest = "0"
    for first in range(0, len(values), _MOST_ARGUMENTS):
        largest = f"{function}({', '.join([largest, *values[first : first + _MOST_ARGUMENTS]])})"
    return largest
