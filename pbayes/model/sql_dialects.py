"""What differs between databases: quoting, names, and how a cell of any type gives its value.

A query does not know the types of its table's columns. A *reading* is an expression that gets one
kind of value from a cell of any type, or else NULL. It names other readings of that cell in braces.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from pbayes.errors import InputError

_NUMERAL = "'^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$'"

#: The readings that are the same in every database.
_READINGS = {
    # A number as programs write it, which a code such as 007 or 1E5 is not.
    "plain": "CASE WHEN (ltrim({text}, '+-') NOT LIKE '0_%' OR ltrim({text}, '+-') LIKE '0.%') "
    "AND trim(ltrim({text}, '+-'), '0123456789') NOT IN ('e', 'E') THEN {number} END",
    "iso": "CASE WHEN ltrim(substr({written}, 1, 10), '0123456789-') <> '' THEN NULL "
    "WHEN {written} LIKE '____-__' THEN {written} || '-01' "
    "WHEN {written} LIKE '____-__-__%' THEN {written} END",
    "zoned": "substr(ltrim(substr({iso}, 11), 'T 0123456789:.'), 1, 1) IN ('+', '-', 'Z')",
    "interval": "CASE WHEN {text} LIKE '%:%:%' OR {text} LIKE '%_ day%' OR {text} LIKE '%_ mon%' "
    "OR {text} LIKE '%_ year%' THEN replace(replace({text}, ',', ''), '+', '') END",
}


@dataclass(frozen=True)
class Dialect:
    """The SQL of one database.

    Attributes
    ----------
    character, greatest
        The functions that give the character with a code point, and the largest of some numbers.
    stop
        An expression that ends the query with an error, whose message stands for ``{}``.
    readings
        ``text`` is without padding, and NULL for a gap. ``date`` is in days since 1970 and
        ``duration`` in seconds. ``type`` is the database's name for the cell's type.
    longest_name
        The bytes at which the database cuts a name. None if instead it takes no heed of its case.
    """

    name: str
    character: str
    greatest: str
    stop: str
    readings: Mapping[str, str]
    longest_name: int | None = None

    def text(self, text: str) -> str:
        """A literal, in which quotes and control characters are only text."""
        if "\0" in text:
            raise InputError(f"SQL cannot hold the NUL character in {text!r}.")
        pieces = []
        for is_plain, run in groupby(text, lambda c: c.isprintable() and c != "\\"):
            if is_plain:
                pieces.append("'" + "".join(run).replace("'", "''") + "'")
            else:
                pieces += [f"{self.character}({ord(character)})" for character in run]
        return f"({' || '.join(pieces)})" if len(pieces) > 1 else "".join(pieces) or "''"

    def check_apart(self, names: Iterable[str], others: Iterable[str]) -> None:
        """Refuse a name that the database would take for one of the others, or for a later one."""

        def as_known(name: str) -> bytes:
            encoded = name.encode(errors="replace")
            return encoded[: self.longest_name] if self.longest_name else encoded.lower()

        seen = {as_known(name): name for name in others}
        for name in names:
            if (other := seen.get(as_known(name))) is not None:
                raise InputError(
                    f"{self.name} cannot tell the column {name!r} from {other!r}. Rename one of "
                    "them, or the class that it is named after."
                )
            seen[as_known(name)] = name


def quoted(name: str) -> str:
    """The name of a table or a column, as SQL."""
    if "\0" in name or not name:
        raise InputError(f"SQL cannot have the name {name!r}.")
    return '"' + name.replace('"', '""') + '"'


def real(number: float) -> str:
    """A literal with an exponent, as DuckDB would otherwise read a decimal of limited length."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


_SQLITE = {
    "type": "typeof({cell})",
    "text": "NULLIF(trim(CAST({cell} AS TEXT), {padding}), '')",
    # The text of a real has only 15 digits. Text equals its cast only if it is a number.
    "number": "CASE WHEN {narrowed} IS NOT NULL THEN {narrowed} "
    "WHEN CAST({text} AS REAL) = {text} THEN CAST({text} AS REAL) "
    "WHEN lower({text}) = 'inf' THEN 9e999 WHEN lower({text}) = '-inf' THEN -9e999 END",
    # A Julian day is exact to a millisecond, so the fraction of a second comes from the text.
    "fraction": "CASE WHEN substr({iso}, 20, 1) = '.' THEN CAST(substr({iso}, 20, 7) AS REAL) "
    "ELSE 0 END",
    "date": "(round((julianday({iso}) - 2440587.5) * 86400 - {fraction}) * 1e6 "
    "+ round({fraction} * 1e6)) / 86400e6",
}
_DUCKDB = {
    "type": "lower(typeof({cell}))",
    "text": "CASE WHEN typeof({cell}) NOT IN ('FLOAT', 'DOUBLE') "
    "OR CAST({cell} AS TEXT) NOT LIKE '%nan' "
    "THEN NULLIF(trim(nfc_normalize(CAST({cell} AS TEXT)), {padding}), '') END",
    "number": f"CASE WHEN lower({{text}}) ~ {_NUMERAL} THEN TRY_CAST({{text}} AS DOUBLE) END",
    "date": "CASE WHEN {zoned} THEN epoch_us(TRY_CAST({iso} AS TIMESTAMPTZ)) "
    "ELSE epoch_us(TRY_CAST({iso} AS TIMESTAMP)) END / 86400e6",
    # DuckDB makes a year of each 360 days of a timedelta, but its epoch counts 365.25 for one.
    "duration": "epoch(TRY_CAST({interval} AS INTERVAL)) "
    "- year(TRY_CAST({interval} AS INTERVAL)) * 5.25e0 * 86400",
}
_POSTGRESQL = {
    "type": "CAST(pg_typeof({cell}) AS TEXT)",
    # JSON has dates in ISO spelling, whatever the connection's DateStyle.
    "text": "CASE WHEN pg_typeof({cell}) NOT IN ('real', 'double precision', 'numeric') "
    "OR CAST({cell} AS TEXT) <> 'NaN' THEN NULLIF(btrim(normalize(CASE "
    "WHEN pg_typeof({cell}) IN ('date', 'timestamp', 'timestamptz') "
    "THEN btrim(CAST(to_json({cell}) AS TEXT), '\"') ELSE CAST({cell} AS TEXT) END"
    "), {padding}), '') END",
    "number": f"CASE WHEN lower({{text}}) ~ {_NUMERAL} THEN CAST({{text}} AS DOUBLE PRECISION) END",
    "date": "CAST(CASE WHEN {zoned} THEN EXTRACT(EPOCH FROM CAST({iso} AS TIMESTAMPTZ)) "
    "ELSE EXTRACT(EPOCH FROM CAST({iso} AS TIMESTAMP)) END * 1e6 AS DOUBLE PRECISION) / 86400e6",
    "duration": "CAST(EXTRACT(EPOCH FROM CAST({interval} AS INTERVAL)) AS DOUBLE PRECISION)",
}

# Only DuckDB has a function that raises an error. The others quote a path or a number that is bad.
DIALECTS = {
    "sqlite": Dialect("SQLite", "char", "max", "json_extract('0', {})", _READINGS | _SQLITE),
    "duckdb": Dialect("DuckDB", "chr", "greatest", "error({})", _READINGS | _DUCKDB),
    "postgresql": Dialect(
        "PostgreSQL", "chr", "greatest", "CAST({} AS INTEGER)", _READINGS | _POSTGRESQL, 63
    ),
}
