"""Conditions as SQL tests, and the first steps of a query, which read the cells that they need."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from pbayes.errors import InputError, check_choice
from pbayes.model.conditions import AtLeast, Below, Condition, Equals, In, Term, terms
from pbayes.model.sql_cells import ColumnReader
from pbayes.model.sql_dialects import DIALECTS, quoted, real
from pbayes.tables.encoding import Column

#: All that Python strips from a text. The last is the ideographic space.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001))))


@dataclass
class _Named:
    """An expression that one step of a query works out, and the last step that uses it."""

    expression: str
    step: int
    last_use: int = sys.maxsize


class SqlWriter:
    """Writes the tests of one query, and then the steps that read their columns."""

    def __init__(self, columns: Sequence[Column], dialect: str) -> None:
        check_choice("dialect", dialect, DIALECTS)
        self.dialect = DIALECTS[dialect]
        self._names = [column.name for column in columns]
        self._positions = {name: i for i, name in enumerate(self._names)}
        self._readers = [ColumnReader(column, self.dialect) for column in columns]
        self._needed: set[tuple[int, str]] = set()

    def text(self, text: str) -> str:
        """A literal, in which quotes and control characters are only text."""
        return self.dialect.text(text)

    def source(self, table: str | Sequence[str]) -> str:
        """The table, or a schema and its table, as the first of the `reading_steps` reads it."""
        return ".".join(map(quoted, [table] if isinstance(table, str) else table)) + " AS source"

    def test(self, condition: Condition) -> str:
        """True where the condition holds, and false or NULL elsewhere. Empty if it always holds."""
        return " AND ".join(map(self._test, terms(condition)))

    def amount(self, name: str) -> str:
        """The name under which the `reading_steps` give the number in any column of the table."""
        self._names.append(name)
        self._readers.append(ColumnReader(Column(name, "numeric"), self.dialect))
        self._needed.add((len(self._names) - 1, "amount"))
        return f"amount{len(self._names) - 1}"

    def _test(self, term: Term) -> str:
        position = self._positions[term.column]
        reader, reading, test = self._readers[position], "gap", ""
        if isinstance(term, Below | AtLeast):
            reader.thresholds.add(term.threshold)
            operator = "<" if isinstance(term, Below) else ">="
            reading, test = "amount", f" {operator} {real(term.threshold)}"
        elif isinstance(term, Equals | In):
            if not (levels := [term.value] if isinstance(term, Equals) else list(term.values)):
                return "1 = 0"
            reader.levels.update(levels)
            reading, test = "level", f" IN ({', '.join(map(self.text, levels))})"
        self._needed.add((position, reading))
        return f"{reading}{position}{test}"

    def reading_steps(self, ids: Sequence[str]) -> dict[str, list[str]]:
        """The columns of the query's first steps, which read what the tests so far need.

        The last of these steps also has the columns ``ids``, as ``id0``, ``id1`` and so on.
        """
        used = {*ids, *(self._names[position] for position, _ in self._needed)}
        self.dialect.check_apart(sorted(used), (n for n in self._names if n not in used))
        named = {f"id{i}": _Named(f"source.{quoted(name)}", 0) for i, name in enumerate(ids)}
        named["padding"] = _Named(self.text(_PADDING), 0, last_use=1)
        for position, reading in sorted(self._needed):
            named[self._define(position, reading, named)].last_use = sys.maxsize
        return {
            f"cells{step}": [
                f"{each.expression} AS {name}" if each.step == step else name
                for name, each in named.items()
                if each.step <= step < each.last_use
            ]
            for step in range(1 + max(each.step for each in named.values()))
        }

    def _define(self, position: int, reading: str, named: dict[str, _Named]) -> str:
        """The name of a reading, which is added to ``named`` one step after all that it uses."""
        name = reading if reading in named else f"{reading}{position}"
        if name not in named:
            uses = []

            def read(other: str) -> str:
                uses.append(self._define(position, other, named))
                return uses[-1]

            expression = self._readers[position].expression(reading, read)
            step = 1 + max((named[other].step for other in uses), default=-1)
            for other in uses:
                named[other].last_use = max(named[other].last_use, step)
            named[name] = _Named(expression, step, last_use=step)
        return name

    def outputs(self, named: Sequence[tuple[str, str]]) -> list[str]:
        """The columns of the result, from pairs of an expression and the name that it gets."""
        names, longest = [name for _, name in named], self.dialect.longest_name
        for name in names:
            if longest and len(name.encode(errors="replace")) > longest:
                raise InputError(
                    f"{self.dialect.name} would cut the name {name!r} at {longest} bytes. Shorten "
                    "it, or the class that it is named after."
                )
        self.dialect.check_apart(names, ())
        return [f"{expression} AS {quoted(name)}" for expression, name in named]


def joined(parts: Sequence[str], operator: str = "+") -> str:
    """Join in nested groups, since databases limit the depth of an expression."""
    while len(parts) > 20:
        parts = [joined(parts[i : i + 20], operator) for i in range(0, len(parts), 20)]
    return f"({f' {operator} '.join(parts)})"
