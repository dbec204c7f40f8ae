"""Read Weka's ARFF: dense and sparse rows, quotes, escapes, comments, strings and dates.

Both Python readers fail on files of the UCI collection. SciPy's keeps the space in
``{a,b, c}`` and so refuses soybean, and it reads neither strings nor sparse rows. liac-arff
refuses zoo for the range in ``INTEGER [0,9]``, and reads no dates. The grammar here is that of
Weka's ``ArffLoader``, in which commas and spaces alike separate tokens.
"""

import datetime
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes.errors import listed
from pbayes.io.arrays import number_array, text_array, without_markers
from pbayes.io.batches import Request, Row, batched, distinct, take_column, unique_names
from pbayes.io.options import option
from pbayes.io.source import SourceFile
from pbayes.tables import limits
from pbayes.tables.numerals import is_plain, shapes

# A quoted text, a word, a comment, or else one character: a brace, or a quote left open.
_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[^\0- ,%'"{}]++|%.*|[^\0- ,]""", re.DOTALL
)
_NEEDS_CARE = re.compile(r"""[^\t\n\r !#$&(-z|~]""")
_ESCAPE = re.compile(r"\\(u001E|[0-3]?[0-7]{1,2}|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True)) | {"u001E": "\x1e"}
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|Infinity|NaN)")
_LEADING_ZEROS = re.compile(r"^([+-]?)0+(?=[0-9])")
_EPOCH = "{epoch}"  # stands for the date that a sparse row leaves out; no token looks like it
_WANTED = {
    "nominal": "a declared value of",
    "date": "a date in the format of",
    "numeric": "a number, in numeric",
}
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
_DATE_PART = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.")
_STRPTIME = {
    **{"yyyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "DDD": "%j", "D": "%j", "EEEE": "%A", "EEE": "%a", "E": "%a"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p", "mm": "%M", "m": "%M"},
    **{"ss": "%S", "s": "%S", "SSS": "%f", "Z": "%z", "X": "%z", "XX": "%z", "XXX": "%z"},
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    type: Literal["numeric", "nominal", "string", "date"]
    levels: tuple[str, ...] = ()
    date_format: str = ""
    zero: str = "?"  # the token that a sparse row leaves out


def frames(lines: Iterable[str], source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    """Read the lines of an ARFF file."""
    rows = _tokenized(lines, source)
    attributes = _header(rows, source, request)
    names = unique_names([attribute.name for attribute in attributes], source)
    batches = batched(_dense(rows, attributes, source, request), len(names), source, request)
    for group in [list(batches)] if request.rows is None else ([batch] for batch in batches):
        numbers = np.concatenate([batch.lines for batch in group])
        columns = {}
        for name, attribute in zip(names, attributes, strict=True):
            cells = take_column(group)
            if name in request.verbatim:
                columns[name] = text_array(list(map(_unquote, cells.split("\0"))))
                continue
            columns[name] = _column(attribute, cells, numbers, source)
            if source.options.missing:
                columns[name] = without_markers(columns[name], source.options.missing)
        yield pd.DataFrame(columns, copy=False)


def _tokenized(lines: Iterable[str], source: SourceFile) -> Iterator[Row]:
    """The tokens of each line that has any, still in their quotes."""
    for number, line in islice(enumerate(lines, 1), source.options.skip_rows, None):
        if _NEEDS_CARE.search(line):
            tokens = _TOKEN.findall(line)
            if tokens and tokens[-1][0] == "%":
                tokens.pop()
            if "'" in tokens or '"' in tokens:
                raise source.error(
                    f"a quote is not closed in {listed([line.strip()])}. The file may be cut "
                    "short. Put quotes around a value that holds one, and a backslash before it.",
                    number,
                )
        else:
            tokens = line.replace(",", " ").split()
        if tokens:
            yield number, tokens


def _unquote(token: str) -> str:
    return _ESCAPE.sub(_unescape, token[1:-1]) if token[0] in "'\"" else token


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)


def _header(rows: Iterator[Row], source: SourceFile, request: Request) -> list[_Attribute]:
    """Read the declarations, up to and including ``@data``."""
    attributes: list[_Attribute] = []
    depth = 0  # of relational attributes, whose own attributes are not columns
    for line, (keyword, *rest) in rows:
        match keyword.lower():
            case "@relation" if not attributes:
                pass
            case "@attribute" if len(rest) > 1:
                if not depth:
                    attributes.append(_attribute(rest, line, source))
                    request.check_size(source, 0, len(attributes))
                depth += rest[1].lower() == "relational"
            case "@end" if depth:
                depth -= 1
            case "@data" if attributes and not depth and not rest:
                return attributes
            case _:
                raise source.error(
                    f"{listed([' '.join([keyword, *rest])])} is out of place in an ARFF header, "
                    "which has '@attribute NAME TYPE' lines and then '@data'. Mend the line, or "
                    f"pass {option('format', 'csv')} if the file is not ARFF.",
                    line,
                )
    raise source.error("the file ends before '@data', so it is cut short. Copy it again.")


def _attribute(tokens: list[str], line: int, source: SourceFile) -> _Attribute:
    name, declared, rest = _unquote(tokens[0]), tokens[1].lower(), tokens[2:]
    if declared != "{" or "}" in rest[:-3]:
        rest, weight = _split_weight(rest)
        if weight != 1:
            source.warn(f"the weight of attribute {name!r} is not used.", line)
    if declared == "{" and rest[-1:] == ["}"] and not {"{", "}"} & {*rest[:-1]}:
        levels = tuple(dict.fromkeys(map(_unquote, rest[:-1])))
        return _Attribute(name, "nominal", levels, zero=rest[0] if levels else "?")
    if declared in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric", zero="0")
    if declared == "date":
        pattern = _unquote(rest[0]) if rest else _ISO_DATE
        if date_format := _strptime_format(pattern):
            return _Attribute(name, "date", date_format=date_format, zero=_EPOCH)
        source.warn(f"the dates of {name!r} stay text: {pattern!r} is not a known format.", line)
    elif declared == "relational":
        source.warn(f"each cell of {name!r} holds a table, which is kept as text.", line)
    elif declared != "string":
        raise source.error(
            f"the type of attribute {name!r} is not understood. It must be numeric, string, date, "
            "relational, or values between { and } on one line. Quote a name that has spaces.",
            line,
        )
    return _Attribute(name, "string")


def _strptime_format(pattern: str) -> str | None:
    """Translate a pattern of Java's SimpleDateFormat, if Python knows all its fields."""
    parts, fields = [], set()
    for match in _DATE_PART.finditer(pattern):
        if not match[2]:
            literal = match[0] if match[1] is None else match[1].replace("''", "'") or "'"
            parts.append(literal.replace("%", "%%"))
        elif match[0] in _STRPTIME and match[2] not in fields:
            fields.add(match[2])
            parts.append(_STRPTIME[match[0]])
        else:
            return None
    return None if {"X", "Z"} <= fields else "".join(parts)


def _split_weight(tokens: list[str]) -> tuple[list[str], float]:
    """Take a closing ``{weight}`` off a line."""
    if tokens[-3::2] == ["{", "}"] and len(tokens) > 2 and _NUMBER.fullmatch(tokens[-2]):
        return tokens[:-3], float(tokens[-2])
    return tokens, 1


def _dense(
    rows: Iterator[Row], attributes: list[_Attribute], source: SourceFile, request: Request
) -> Iterator[Row]:
    """The data rows, each with one token for each attribute."""
    zeros = [attribute.zero for attribute in attributes]
    width, warned = len(zeros), False
    for line, tokens in _counted_ahead(rows, width, source, request):
        if tokens[-1] == "}":
            tokens, weight = _split_weight(tokens)
            if weight != 1 and not warned:
                warned = True
                source.warn(
                    f"instance weights such as {{{weight:g}}} are not used: every row counts once.",
                    line,
                )
        if tokens[:1] == ["{"]:
            tokens = _expand(tokens, zeros, line, source)
        if len(tokens) != width or "{" in tokens or "}" in tokens:
            raise source.error(
                f"the row ({listed(tokens, 3)}) does not have one value for each of the {width} "
                "attributes. The file may be cut short. Write ? for a missing value, and quote "
                "a value that has spaces or braces.",
                line,
            )
        yield line, tokens


def _counted_ahead(
    rows: Iterator[Row], width: int, source: SourceFile, request: Request
) -> Iterator[Row]:
    """Count sparse rows before they are filled out, since a short one can stand for many cells."""
    for count, row in enumerate(rows, 1):
        if request.rows is None and row[1][0] == "{" and 2 * len(row[1]) < width:
            rest = list(islice(rows, min(limits.MAX_ROWS, limits.MAX_CELLS // width)))
            request.check_size(source, count + len(rest), width)
            yield from chain([row], rest)
        else:
            yield row


def _expand(tokens: list[str], zeros: list[str], line: int, source: SourceFile) -> list[str]:
    """Fill out a sparse row: ``{index value, index value}``."""
    row, indices = zeros.copy(), tokens[1:-1:2]
    positions = {int(index) for index in indices if index.isdecimal() and len(index) < 10}
    is_paired = tokens[-1] == "}" and len(tokens) % 2 == 0 and len(positions) == len(indices)
    if not is_paired or max(positions, default=0) >= len(row):
        raise source.error(
            "a sparse row must be {index value, ...}, with different indices from 0 to "
            f"{len(row) - 1}. The file may be cut short.",
            line,
        )
    for index, token in zip(indices, tokens[2::2], strict=True):
        row[int(index)] = token
    return row


def _column(attribute: _Attribute, cells: str, lines: NDArray[np.int64], source: SourceFile) -> Any:
    """Convert a joined column of tokens to its declared type. Only a bare ? is missing."""
    if attribute.type == "numeric" and all(map(is_plain, shapes(cells) - {"?"})):
        return number_array(cells.replace("?", "nan"))
    codes, tokens = distinct(cells)
    texts = [None if token == "?" else _unquote(token) for token in tokens]
    if attribute.type == "string":
        return text_array(texts, codes)

    positions = {level: i for i, level in enumerate(attribute.levels)}
    markers = source.options.markers if source.options.missing else ()
    values: list[Any] = []
    for code, text in enumerate(texts):
        try:
            if text is None or (text in markers and text and text not in positions):
                values.append(-1 if attribute.type == "nominal" else None)
            elif attribute.type == "nominal":
                values.append(positions[text])
            elif attribute.type == "date":
                values.append(_date(text, attribute.date_format))
            elif _NUMBER.fullmatch(text):
                values.append(None if text == "NaN" else _LEADING_ZEROS.sub(r"\1", text))
            else:
                raise ValueError(text)
        except (KeyError, ValueError, OverflowError):
            raise source.error(
                f"{listed([text])} is not {_WANTED[attribute.type]} attribute {attribute.name!r}. "
                "Mend it or the declaration. If it means a missing value, name it with "
                f"{option('missing')}.",
                int(lines[np.argmax(codes == code)]),
            ) from None
    if attribute.type == "nominal":
        return pd.Categorical.from_codes(np.array(values)[codes], list(attribute.levels))
    if attribute.type == "date":
        return np.array(values, dtype="datetime64[us]")[codes]
    return number_array("\0".join([values[code] or "nan" for code in codes.tolist()]))


def _date(text: str, date_format: str) -> datetime.datetime:
    """Parse a date, into UTC if it has a zone."""
    if text == _EPOCH:
        return datetime.datetime(1970, 1, 1)
    date = datetime.datetime.strptime(text, date_format)
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if date.tzinfo else date
