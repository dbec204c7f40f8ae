"""Read one column in SQL as `schema.align` reads it in Python: as a level, an amount or a gap."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pbayes.errors import InputError
from pbayes.model.sql_dialects import Dialect, quoted, real
from pbayes.tables.encoding import Column, holds_numbers
from pbayes.tables.levels import (
    RESPELLED,
    TRUTH_WORDS,
    by_likeness,
    likeness,
    other_cases,
    without_case,
)
from pbayes.tables.numerals import Kind, is_plain, kind_of
from pbayes.tables.times import read_time
from pbayes.tables.values import number, spell

#: What `looks_absent` takes for a gap among numbers and times, in lower case.
GAP_MARKS = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "none", "null", "nil", "missing", "\\n"),
    *(".", "-", "--", "–", "—", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)
_DIGITS, _SIGNS = "0123456789", "$€£¥₹%()-− \xa0\u202f"
_HALF_A_MICROSECOND = {"date": 5e-7 / 86400, "duration": 5e-7}

Read = Callable[[str], str]


class ColumnReader:
    """The readings of one column, for the ``levels`` and ``thresholds`` that a query names."""

    def __init__(self, column: Column, dialect: Dialect) -> None:
        self._column, self._dialect, self._text = column, dialect, dialect.text
        self._is_sqlite = dialect.name == "SQLite"
        self.levels: set[str] = set()
        self.thresholds: set[float] = set()

    @cached_property
    def _alike(self) -> Mapping[Any, str]:
        return by_likeness(self._column.levels)

    def expression(self, reading: str, read: Read) -> str:
        """The SQL of a reading: one of the dialect's, or of the methods below.

        ``read`` gives the name under which the query has another reading of this column.
        """
        if template := self._dialect.readings.get(reading):
            return re.sub(r"\{(\w+)\}", lambda match: read(match[1]), template)
        return getattr(self, f"_{reading}")(read)

    def _cell(self, read: Read) -> str:
        return f"source.{quoted(self._column.name)}"

    def _gap(self, read: Read) -> str:
        """Whether the value is missing."""
        text, column = read("text"), self._column
        marks: tuple[str, ...] = GAP_MARKS if column.unit or holds_numbers(column) else ()
        marks += ("nat",) if column.unit else ()
        return f"{text} IS NULL" + f" OR lower({text}) IN {self._list(marks)}" * bool(marks)

    def _duration(self, read: Read) -> str:
        raise InputError(
            f"SQLite has no durations. Give {self._column.name!r} as seconds, and fit again."
        )

    def _narrowed(self, read: Read) -> str:
        """A real in SQLite, which widens a float32 0.7 to 0.69999999. That is undone here."""
        cell, cases = read("cell"), {}
        exact = self.thresholds | {float(level) for level in self.levels if is_plain(level)}
        for value in sorted(value for value in exact if abs(value) < np.finfo("f4").max.item()):
            wide, meant = float(np.float32(value)), float(str(np.float32(value)))
            is_taken = wide in exact or spell(wide) in self._column.levels
            if not is_taken and min(wide, meant) <= value <= max(wide, meant):
                cases[f"{cell} = {real(wide)}"] = real(meant)
        return _first_of([(f"typeof({cell}) <> 'real'", "NULL"), *cases.items()], cell)

    def _written(self, read: Read) -> str:
        """The text, in which a date in the order of training, such as 6/30/24, has become ISO."""
        text, order = read("text"), self._column.date_order
        if not order:
            return text
        parts, rest = {}, text
        for part in order[::2]:
            after = f"ltrim({rest}, '{_DIGITS}')"
            parts[part] = f"substr({rest}, 1, length({rest}) - length({after}))"
            rest = f"substr({after}, 2)"
        year, month, day = (parts[part] for part in "ymd")
        century = f"CASE WHEN length({year}) > 2 THEN '' WHEN {year} < '69' THEN '20' ELSE '19' END"
        month, day = (f"'-' || substr('0' || {part}, length({part}))" for part in (month, day))
        clock = f"CASE WHEN {after} LIKE ' _:%' THEN ' 0' || {rest} ELSE {after} END"
        is_in_order = f"{self._text(order[1])} IN (substr({text}, 2, 1), substr({text}, 3, 1))"
        iso = " || ".join([century, year, month, day, clock])
        return _first_of([(is_in_order, iso)], text)

    def _formatted(self, read: Read) -> str:
        """An amount such as ($1,200.50) or 12% as the text of a plain number."""
        text, mark = read("text"), self._column.decimal_mark
        other = "," if mark == "." else "."
        digits = shown = f"trim({text}, {self._text(_SIGNS)})"
        for separator in f"{other} \xa0\u202f'’":
            digits = f"replace({digits}, {self._text(separator)}, '')"
        sign = _first_of([(f"trim({text}, '(-−') <> {text} OR {text} LIKE '%-%'", "'-'")], "''")
        exponent = _first_of([(f"replace({text}, '%', '') <> {text}", "'e-2'")], "''")
        is_clear = (
            f"ltrim({shown}, {self._text(_DIGITS + '., ’' + _SIGNS[-2:] + chr(39))}) = '' "
            f"AND {shown} <> '' AND {shown} NOT LIKE '%{other}_' AND {shown} NOT LIKE '%{other}__'"
        )
        return _first_of([(is_clear, f"{sign} || replace({digits}, ',', '.') || {exponent}")])

    def _amount(self, read: Read) -> str:
        """What a threshold is compared with. A cell that only `predict` can read is an error."""
        column, text = self._column, read("text")
        amount = read(column.unit or "number")
        cases, has_digit = [], " OR ".join(f"{text} LIKE '%{digit}%'" for digit in _DIGITS)
        if column.unit == "date" and column.zone is not None:
            had = f"a time zone in training ({column.zone})" if column.zone else "no time zone"
            is_other = f"{'NOT ' * bool(column.zone)}{read('zoned')}"
            cases.append((is_other, self._stop(read, f"had {had}, unlike")))
        cases.append((f"{amount} IS NOT NULL", amount))
        if column.unit:
            problem = f"must hold {column.unit}s, as a type or in ISO spelling, and not"
            return _first_of(
                [*cases, (read("gap"), "NULL"), (has_digit, self._stop(read, problem))]
            )
        for level in column.levels:
            if not is_plain(level) and math.isfinite(number(level)):
                cases.append((f"{text} = {self._text(level)}", real(number(level))))
        if column.decimal_mark:
            formatted = read("formatted")
            cases.append((f"{formatted} IS NOT NULL", f"CAST({formatted} AS DOUBLE PRECISION)"))
        is_amount = f"ltrim({text}, {self._text(_DIGITS + '.,' + _SIGNS)}) = '' AND ({has_digit})"
        return _first_of([*cases, (is_amount, self._stop(read, "must hold numbers, and not"))])

    def _folded(self, read: Read) -> str:
        """The text `without_case`, as far as the levels go. SQLite needs `_in_any_case` too."""
        text = read("text")
        for old, new in RESPELLED.items():
            text = f"replace({text}, '{old}', '{new}')"
        letters = sorted(set("".join(map(without_case, self.levels))))
        pairs = [(other, letter) for letter in letters for other in other_cases(letter)]
        if self._is_sqlite or not pairs:
            return text
        old, new = map("".join, zip(*pairs, strict=True))
        return f"translate({text}, {self._text(old)}, {self._text(new)})"

    def _level(self, read: Read) -> str:
        """The level that the cell stands for, among those that the query names."""
        levels, cases = sorted(self.levels), []
        for truth, words in TRUTH_WORDS.items():
            if sum(without_case(level) in words for level in self._column.levels) > 1:
                is_lost = f"{read('type')} = 'boolean' AND {read('text')} = '{truth}'"
                problem = self._stop(read, "must be text, as several of its levels have become")
                cases.append((is_lost, f"CAST({problem} AS TEXT)"))
        if exact := [level for level in levels if not _is_exact_number(level)]:
            cases.append((f"{read('text')} IN {self._list(exact)}", read("text")))
        cases += [
            (test, self._text(level)) for level in levels for test in self._stands_for(read, level)
        ]
        return _first_of(cases)

    def _stands_for(self, read: Read, level: str) -> Iterator[str]:
        """Tests of whether the cell is a level in another type or spelling."""
        column, alike = self._column, self._alike
        if is_plain(level) and math.isfinite(float(level)):
            test = f"{read('plain')} = {real(float(level))}"
            is_float = (
                "" if _is_exact_number(level) else f"ltrim({read('text')}, '-{_DIGITS}') <> ''"
            )
            yield " AND ".join(filter(None, [test, is_float]))
            return
        if kind_of(level) is Kind.EXPONENT and math.isfinite(float(level)):
            yield f"{read('type')} = 'double' AND {read('number')} = {real(float(level))}"
        if time := read_time(level):
            amount, unit = time
            is_clear = time in alike or level not in column.levels
            if is_clear and unit in ("date", column.unit):
                found = read("amount" if column.unit else unit)
                yield f"abs({found} - {real(amount)}) < {real(_HALF_A_MICROSECOND[unit])}"
            return
        words = [truth for truth in TRUTH_WORDS if level in (truth, alike.get(truth))]
        digit = {"true": "1", "false": "0"}.get(level)  # SQLite has no booleans
        words += [digit] if self._is_sqlite and digit and digit not in column.levels else []
        words += [level, f"{level}inity"] if level in ("inf", "-inf") else []
        if words:
            yield f"lower({read('text')}) IN {self._list(words)}"
        decomposed = unicodedata.normalize("NFD", level)
        if not (column.matches_loosely and alike.get(likeness(level)) == level):
            if self._is_sqlite and decomposed != level:
                yield f"{read('text')} = {self._text(decomposed)}"
        elif self._is_sqlite:  # which knows neither the cases nor the forms of letters like é
            for form in dict.fromkeys(map(without_case, (level, decomposed))):
                yield f"{read('folded')} GLOB {self._text(_in_any_case(form))}"
        else:
            yield f"{read('folded')} = {self._text(without_case(level))}"

    def _stop(self, read: Read, problem: str) -> str:
        message = self._text(f"Column {quoted(self._column.name)} {problem} ")
        return self._dialect.stop.format(f"{message} || {read('text')}")

    def _list(self, texts: Iterable[str]) -> str:
        return f"({', '.join(map(self._text, texts))})"


def _is_exact_number(level: str) -> bool:
    """Whether a level is a number that a double tells from its neighbours."""
    return is_plain(level) and (abs(float(level)) < 2**53 or "." in level or "e" in level)


def _in_any_case(text: str) -> str:
    """A pattern for SQLite's GLOB, from a text `without_case`."""
    return "".join(f"[{c}{other_cases(c)}]" if other_cases(c) or c in "*?[" else c for c in text)


def _first_of(cases: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """The value of the first of some pairs of a test and a value whose test holds."""
    whens = "".join(f"\n      WHEN {test} THEN {value}" for test, value in cases)
    return f"CASE{whens} ELSE {otherwise} END" if whens else otherwise
