import datetime
import io
import random
from contextlib import suppress
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pbayes import InputError, read_table
from pbayes.io.read import read_chunks
from pbayes.tables.values import spell

COLUMNS = {
    "id": ([2**53 + 1, None, 3], ["9007199254740993", None, "3"]),
    "code": (["007", "NA", "?"], ["007", "NA", None]),
    "level": (pa.array(["b", "?", "a"]).dictionary_encode(), ["b", None, "a"]),
    "single": (pa.array([0.1, None, -99.9], pa.float32()), ["0.1", None, "-99.9"]),
    "price": ([Decimal("1.10"), None, Decimal("2.00")], ["1.1", None, "2"]),
    "flag": ([True, None, False], ["true", None, "false"]),
    "day": ([datetime.date(2024, 1, 2), None, None], ["2024-01-02", None, None]),
    "tags": ([["a"], None, []], ["['a']", None, "[]"]),
    "nothing": ([None] * 3, [None] * 3),
}


def parquet(table=None):
    file = io.BytesIO()
    pq.write_table(
        pa.table({n: c[0] for n, c in COLUMNS.items()}) if table is None else table, file
    )
    return io.BytesIO(file.getvalue())


def test_values_survive_whole_and_in_chunks():
    for frames in ([read_table(parquet())], list(read_chunks(parquet(), rows=1))):
        for name, (_, expected) in COLUMNS.items():
            assert [spell(v) for frame in frames for v in frame[name].array] == expected
    dtypes = read_table(parquet()).dtypes
    assert dtypes[["id", "level", "price"]].tolist() == ["Int64", "category", "float64"]


def test_markers_and_verbatim_columns():
    table = read_table(parquet(), missing=["-99.9", "3", "NA"])
    assert table[["single", "id", "code"]].isna().sum().tolist() == [2, 2, 1]
    [chunk] = read_chunks(parquet(), verbatim=["id", "code", "single"])
    assert chunk["id"].tolist() == ["9007199254740993", "", "3"]
    assert chunk["code"].tolist() == ["007", "NA", "?"]
    assert chunk["single"].tolist() == ["0.1", "", "-99.9"]


def test_a_stored_index_comes_first_as_in_csv():
    frame = pd.DataFrame({"name": ["p", "q"], " x ": [1, 2], "y": ["a", "b"]}).set_index("name")
    assert list(read_table(parquet(pa.Table.from_pandas(frame)))) == ["name", "x", "y"]


def test_empty_and_truncated_files_are_refused():
    with pytest.raises(InputError, match="no rows"):
        read_table(parquet(pa.table({"a": pa.array([], pa.int8())})))
    data = parquet().getvalue()
    for size in (5, len(data) // 2, len(data) - 1):
        with pytest.raises(InputError, match="Parquet file is cut short"):
            read_table(io.BytesIO(data[:size]))


def test_chunks_that_fall_short_of_the_declared_rows_are_refused():
    data = parquet(pa.table({"a": [1] * 37})).getvalue()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # In the footer's encoding, 16 4a is a count of 37. The first is that of the whole file.
    damaged = data[:start] + data[start:].replace(b"\x16\x4a", b"\x16\x4c", 1)
    with pytest.raises(InputError, match="does not have the rows that it declares"):
        list(read_chunks(io.BytesIO(damaged)))


@pytest.mark.filterwarnings("ignore::pbayes.errors.PbayesWarning")
def test_a_changed_byte_gives_every_row_or_an_input_error():
    rng, whole = random.Random(0), parquet().getvalue()
    for _ in range(60):
        data = bytearray(whole)
        data[rng.randrange(5, len(data))] = rng.randrange(256)
        with suppress(InputError):
            assert len(read_table(io.BytesIO(data))) == 3
