import gzip
import io
import os
import subprocess
import sys
import threading
import tracemalloc
import warnings
from contextlib import nullcontext

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pbayes import InputError, PbayesWarning, read_table
from pbayes.io import formats
from pbayes.io.options import ReadOptions
from pbayes.io.read import read_chunks
from pbayes.tables import limits
from pbayes.tables.values import spell

pytestmark = pytest.mark.filterwarnings("error::pbayes.errors.PbayesWarning")

CSV = "name,age,class\nZoë,34,yes\nAnn,41,no\n"
ARFF = "@relation r\n@attribute age numeric\n@attribute class {yes,no}\n@data\n34,yes\n41,no\n"
TABLE = pd.DataFrame({"name": ["Zoë", "Ann"], "age": [34, 41], "class": ["yes", "no"]})


class Pipe(io.RawIOBase):
    """Gives a few bytes at a time, and cannot seek."""

    def __init__(self, data, step=3):
        self.file, self.step = io.BytesIO(data), step

    def read(self, size):
        return self.file.read(min(size, self.step))


def saved(format, table=TABLE):
    file = io.BytesIO()
    getattr(table, f"to_{format}")(file, index=False)
    return file.getvalue()


def spelled(frames):
    table = {}
    for frame in frames:
        for name in frame:
            table.setdefault(name, []).extend(map(spell, frame[name]))
    return table


@pytest.mark.parametrize("format", ["csv", "parquet", "excel"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_format_is_found_from_the_content(format, pack, tmp_path, monkeypatch):
    data = pack(saved(format))
    (tmp_path / "download").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    for source in (tmp_path / "download", str(tmp_path / "download"), "-", Pipe(data)):
        assert_frame_equal(read_table(source), TABLE)


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[CSV.encode()])
    writer.start()
    assert_frame_equal(read_table(tmp_path / "pipe"), TABLE)
    writer.join()


@pytest.mark.parametrize(
    "file", [io.StringIO("junk\n" + CSV), io.BytesIO(b"junk\n" + CSV.encode())]
)
def test_an_open_file_is_read_from_its_position_and_left_open(file):
    file.readline()
    assert_frame_equal(read_table(file), TABLE)
    assert not file.closed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_option(encoding):
    assert_frame_equal(read_table(io.BytesIO(CSV.encode(encoding))), TABLE)


def test_windows_text_is_read_with_a_warning_however_late_it_shows():
    data = ("a,b\n" + "x,y\n" * 20_000 + "x,5 €\n").encode("cp1252")
    with pytest.warns(PbayesWarning, match=r"line 20002: .*'€'.*--encoding"):
        assert read_table(io.BytesIO(data))["b"].iloc[-1] == "5 €"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("offset", [6, 2**16 - 1, 2**20])
def test_a_single_accent_is_read_wherever_it_falls(encoding, offset):
    text = "a,b\n" + "x" * (offset - 5) + ",é\r\nx,y"
    with pytest.warns(match="read as Windows-1252") if encoding == "cp1252" else nullcontext():
        assert read_table(io.BytesIO(text.encode(encoding)))["b"].tolist() == ["é", "y"]


def test_a_stream_whose_encoding_shows_too_late_is_refused():
    data = ("a,b\n" + "x,y\n" * 100_000 + "x,é\n").encode("cp1252")
    with pytest.raises(InputError, match=r"not all utf-8.*--encoding"):
        list(read_chunks(io.BytesIO(data)))


def test_an_encoding_can_be_named():
    data = "a,b\nда,нет\n".encode("cp1251")
    assert read_table(io.BytesIO(data), encoding="cp1251")["a"][0] == "да"
    with pytest.raises(InputError, match=r"not all utf-8.*--encoding"):
        read_table(io.BytesIO(data), encoding="utf-8")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (b" \r\n,,\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"a,b\n", "no rows"),
        (bytes(range(256)) * 4, "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (CSV.encode() * 3 + b"x\0,1,no\n", "line 10: a NUL"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old or password-protected Excel"),
        (b'[{"a": 1, "b": 2}]', "JSON"),
        (b"<!DOCTYPE html>\n<p>Sign in, please", "HTML"),
        (CSV.encode("utf-16")[:-1], "cut short"),
        (gzip.compress(CSV.encode())[:-5], "gzip file is cut short"),
        (gzip.compress(CSV.encode())[:-8] + bytes(8), "gzip file is cut short or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_table(io.BytesIO(data))


def test_a_source_that_cannot_be_opened_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="not DataFrame"):
        read_table(TABLE)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "json"},
        {"sep": ";;"},
        {"decimal": "x"},
        {"encoding": "hex"},
        {"encoding": "idna"},
        {"header": 0},
        {"skip_rows": -1},
    ],
)
def test_a_bad_option_is_named(options):
    [name] = options
    with pytest.raises(InputError, match=rf"{name} \(--{name.replace('_', '-')}\) must be"):
        read_table(io.StringIO(CSV), **options)


@pytest.mark.parametrize(
    ("format", "options"),
    [("csv", {"sheet": 2}), ("parquet", {"skip_rows": 1}), ("excel", {"sep": ";"})],
)
def test_an_option_of_another_format_is_not_ignored_in_silence(format, options):
    with pytest.warns(PbayesWarning, match=f"{next(iter(options))} .* does not apply"):
        assert_frame_equal(read_table(io.BytesIO(saved(format)), **options), TABLE)


@pytest.mark.parametrize(("format", "extra"), [("parquet", "parquet"), ("excel", "excel")])
def test_a_missing_extra_is_named(format, extra, monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda package: None)
    with pytest.raises(InputError, match=rf"pip install 'pbayes\[{extra}\]'"):
        read_table(io.BytesIO(saved(format)))


def test_text_formats_need_no_extras():
    script = (
        "import io, sys; sys.modules.update(pyarrow=None, openpyxl=None); import pbayes\n"
        "for text in sys.argv[1:]: print(*pbayes.read_table(io.StringIO(text))['class'])"
    )
    done = subprocess.run([sys.executable, "-c", script, CSV, ARFF], capture_output=True, text=True)
    assert done.stdout.split() == ["yes", "no"] * 2, done.stderr


@pytest.mark.parametrize("format", ["csv", "parquet", "excel"])
@pytest.mark.parametrize(("limit", "value"), [("ROWS", 1), ("COLUMNS", 2), ("CELLS", 5)])
def test_limits(format, limit, value, monkeypatch):
    monkeypatch.setattr(limits, f"MAX_{limit}", value + 1)
    assert read_table(io.BytesIO(saved(format))).shape == (2, 3)
    monkeypatch.setattr(limits, f"MAX_{limit}", value)
    with pytest.raises(InputError, match=f"{limit.lower()}, and the limit is {value}"):
        read_table(io.BytesIO(saved(format)))


def test_tic_tac_toe_is_the_uci_table(data_dir):
    built, published = read_table("tic-tac-toe"), read_table(data_dir / "tic-tac-toe.arff")
    assert built.dtypes.to_dict() == published.dtypes.to_dict()
    assert list(built) == list(published)
    assert sorted(built.to_numpy().tolist()) == sorted(published.to_numpy().tolist())


def test_tic_tac_toe_needs_no_file_but_gives_way_to_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = read_table("tic-tac-toe")
    assert table["Class"].value_counts().to_dict() == {"positive": 626, "negative": 332}
    assert_frame_equal(pd.concat(read_chunks("tic-tac-toe", rows=400)), table)
    (tmp_path / "tic-tac-toe").write_bytes(CSV.encode())
    assert_frame_equal(read_table("tic-tac-toe"), TABLE)


@pytest.mark.parametrize("format", ["csv", "parquet", "excel"])
def test_chunks_continue_the_index_and_have_no_row_limit(format, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    chunks = list(read_chunks(io.BytesIO(saved(format)), rows=1))
    assert len(chunks) == 2
    assert_frame_equal(pd.concat(chunks), TABLE)


@pytest.mark.parametrize(
    ("head", "row", "known"),
    [
        ("a,b\n", "1.5,yes\n", {}),
        (ARFF, "34,yes\n", {}),
        ("a;b\n", "1,5;NA\n", {"numeric": ["a"], "text": ["b"]}),
    ],
)
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)])
def test_the_first_chunk_comes_before_the_rest_is_read(head, row, known, pack):
    pipe = Pipe(pack((head + row * 200_000).encode()), step=4096)
    assert len(next(read_chunks(pipe, rows=100, **known))) == 100
    assert pipe.file.tell() < 400_000


def test_chunks_that_must_wait_do_so_on_disk():
    data = ("a,b\nNA,x\n" + f"1,{'y' * 2000}\n" * 4000 + "word,x\n").encode()
    file = io.BytesIO(data)
    tracemalloc.start()
    try:
        firsts = [chunk["a"].iloc[0] for chunk in read_chunks(file, rows=100)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (firsts[0], len(firsts)) == ("NA", 41)
    assert peak < len(data) / 2


def test_known_types_replace_inference():
    text = "n;t;id\nNA;NA; 1.0\nsome;1,5;?\n2,5;2;\n"
    chunks = read_chunks(io.StringIO(text), rows=1, numeric=["n"], text=["t"], verbatim=["id"])
    table = pd.concat(chunks)
    assert spelled([table[["n", "t"]]]) == {"n": [None, "some", "2.5"], "t": ["NA", "1,5", "2"]}
    assert table["id"].tolist() == [" 1.0", "?", ""]


CELLS = [
    *["1", "-20", "+3", "1.5", "0.250", "1,5", "1,234", "1.234", "1.234,5", "1,234.5", "1 234"],
    *["", "?", "NA", " null ", "inf", "Infinity", "007", "1e5", "1e+5", "x", "M1", "M2", "−4"],
    *["9007199254740993", "1" * 30, "-999", "-999.0", "\t2\x1c", "1.500.000", "1e+999"],
]


@st.composite
def awkward_columns(draw):
    rows = draw(st.integers(1, 6))
    pools = draw(st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), max_size=2))
    return [[draw(st.sampled_from(pool)) for _ in range(rows)] for pool in [["k"], *pools]]


@settings(max_examples=150)
@given(
    awkward_columns(),
    st.sampled_from(";,"),
    st.sampled_from([None, None, ".", ","]),
    st.sampled_from([None, None, ("-999", "M1"), ("NA",)]),
    st.integers(1, 3),
    st.sampled_from([(), ("b",), ("b", "c")]),
)
def test_a_cell_is_spelled_alike_in_any_chunk(columns, sep, decimal, missing, rows, numeric):
    lines = [list("abc")[: len(columns)], *zip(*columns, strict=True)]
    text = "".join(sep.join(f'"{cell}"' for cell in line) + "\n" for line in lines)
    options = ReadOptions(sep=sep, decimal=decimal, missing=missing, header=True)

    def outcome(frames):
        with warnings.catch_warnings(action="ignore", category=PbayesWarning):
            try:
                return spelled(frames())
            except InputError as error:
                return str(error)

    def chunks(size):
        return outcome(lambda: read_chunks(io.StringIO(text), options, size, numeric=numeric))

    whole = outcome(lambda: [read_table(io.StringIO(text), **vars(options))])
    assert chunks(rows) == (chunks(100) if numeric else whole)
