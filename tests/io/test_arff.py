import io
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io.arff import loadarff

from pbayes import InputError, PbayesWarning, read_table
from pbayes.io.read import read_chunks
from pbayes.tables import limits
from pbayes.tables.values import spell

pytestmark = pytest.mark.filterwarnings("error::pbayes.errors.PbayesWarning")

HEAD = "@relation r\n@attribute n numeric\n@attribute c {z,a}\n@data\n"


def read(text, **options):
    return read_table(io.StringIO(text), **options)


def rows(table):
    return [list(map(spell, row)) for row in table.itertuples(index=False)]


def test_uci_files_agree_with_scipy(data_dir):
    paths = sorted(set(data_dir.glob("*.arff")) - {data_dir / "soybean.arff"})
    assert len(paths) >= 17
    for path in paths:
        table, (records, meta) = read_table(path), loadarff(path)
        assert list(table) == meta.names()
        for name in table:
            expected = records[name]
            if meta[name][0] == "nominal":
                found = table[name].astype(object).fillna("?").tolist()
                assert found == [cell.decode().strip("'") for cell in expected.tolist()]
            else:
                np.testing.assert_array_equal(table[name], expected)


def test_soybean_which_scipy_refuses(data_dir):
    table = read_table(data_dir / "soybean.arff")
    assert table.shape == (683, 36)
    assert table["crop-hist"].cat.categories[-1] == "same-lst-sev-yrs"
    assert table.isna().sum().sum() == 2337


def test_the_dense_format():
    table = read(
        r"""% A comment, it's here
        @RELATION 'a name'
        @Attribute 'legs (n)' INTEGER [0,9] % with a range
        @attribute kind{ 2, 1,'a, b', "it's", '?' }
        @attribute note string
        @DATA
        007, 'a, b', 'one\ttwo\n\'3\' \\ 5\% \u001E\101'
        % between rows
        ?	'?'	?
        1.0E2 "it's" 007 % after a row
        NaN,1,'{'
        """
    )
    assert list(table) == ["legs (n)", "kind", "note"]
    assert list(table["kind"].cat.categories) == ["2", "1", "a, b", "it's", "?"]
    assert rows(table) == [
        ["7", "a, b", "one\ttwo\n'3' \\ 5% \x1eA"],
        [None, "?", None],
        ["100", "it's", "007"],
        [None, "1", "{"],
    ]


def test_a_sparse_row_leaves_out_zeros_and_first_levels():
    table = read(HEAD + "{}\n{0 2.5}\n{0 ?, 1 a}\n3,a\n{1 ?}, {1}\n")
    assert rows(table) == [["0", "z"], ["2.5", "z"], [None, "a"], ["3", "a"], ["0", None]]


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("", "2001-04-03T12:12:13", "2001-04-03 12:12:13"),
        ('"dd MMM yyyy HH:mm:ss.SSS"', "'03 Apr 2001 12:12:13.500'", "2001-04-03 12:12:13.5"),
        ("\"yyyy-MM-dd'T'HH:mmZ\"", "2001-04-03T12:00+0200", "2001-04-03 10:00"),
    ],
)
def test_dates(declared, cell, expected):
    dates = read(f"@relation r\n@attribute d date {declared}\n@data\n{cell}\n?\n{{}}\n")["d"]
    assert dates.tolist() == [pd.Timestamp(expected), pd.NaT, pd.Timestamp("1970-01-01")]


@pytest.mark.parametrize(
    ("attribute", "row", "message", "cell"),
    [
        ("a numeric", "1,{2.5}", "line 4: instance weights such as {2.5} are not used", 1),
        ("a numeric", "{0 1},{3}", "instance weights", 1),
        ("a {x,y} {0.5}", "x", "weight of attribute 'a'", "x"),
        ("a date yyyy-ww", "2001-14", "dates of 'a' stay text", "2001-14"),
        ("a relational\n@attribute x real\n@end a", r"'1\n2'", "kept as text", "1\n2"),
    ],
)
def test_what_a_table_cannot_hold_is_reported(attribute, row, message, cell):
    with pytest.warns(PbayesWarning, match=message):
        table = read(f"@relation r\n@attribute {attribute}\n@data\n{row}\n")
    assert table.to_dict("list") == {"a": [cell]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD, "no rows"),
        (HEAD[:-6], "ends before '@data'"),
        (HEAD[:-9], "line 3: the type of attribute 'c'"),
        (HEAD.replace("numeric", "float"), "line 2: the type of attribute 'n'"),
        (HEAD.replace("@data", "1,a"), "line 4: '1 a' is out of place"),
        (HEAD + "1,a\n2", r"line 6: the row \('2'\).*cut short"),
        (HEAD + "1,a,a\n", "line 5: the row"),
        (HEAD + "1,'a", "line 5: a quote is not closed"),
        (HEAD + "1,a\n2,b\n", "line 6: 'b' is not a declared value of attribute 'c'"),
        (HEAD + "1_0,a\n", "line 5: '1_0' is not a number.*--missing"),
        (HEAD + "{0 1", "line 5: a sparse row"),
        (HEAD + "{2 1}\n", "from 0 to 1"),
        (HEAD + "{0 1, 0 2}\n", "different indices"),
        ("@relation r\n@attribute d date\n@data\n2001\n", "line 4: '2001' is not a date"),
        ("@relation r\n@attribute d date\n@data\n''\n", "line 4: '' is not a date"),
    ],
)
def test_faults_are_placed(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_markers_apply_besides_the_question_mark():
    table = read(HEAD + "-1.0,a\nNA,z\n?,NA\n", missing=["-1", "NA", "z"])
    assert rows(table) == [[None, "a"], [None, None], [None, None]]


def test_chunks_keep_levels_and_verbatim_text():
    chunks = list(read_chunks(io.StringIO(HEAD + "007,a\n?,z\n"), rows=1, verbatim=["n"]))
    assert [chunk["n"].item() for chunk in chunks] == ["007", "?"]
    assert [list(chunk["c"].cat.categories) for chunk in chunks] == [["z", "a"]] * 2


def test_a_long_number_loses_its_leading_zeros_but_no_digit():
    table = read(HEAD + "0.5,a\n0999999999999999999,a\n")
    assert table["n"].tolist() == ["0.5", "999999999999999999"]


def test_a_huge_sparse_table_is_refused_before_it_is_filled_out(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 5_000_000)
    head = "@relation r\n" + "".join(f"@attribute a{i} real\n" for i in range(1000))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit is 5,000,000"):
            read(head + "@data\n" + "{}\n" * 6000)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def quote(text):
    """As Weka writes a value."""
    escapes = {c: "\\" + e for c, e in zip("\\'\t\n\r\"%", "\\'tnr\"%", strict=True)}
    escaped = text.translate(str.maketrans(escapes))
    is_bare = escaped == text and text not in ("", "?") and not set(text) & set("{}, ")
    return text if is_bare else f"'{escaped}'"


TEXTS = st.text(st.sampled_from(list("ab1 ,?%{}'\"\\\t\n\r@é\xa0")), max_size=5)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.floats(), st.booleans()), min_size=1, max_size=4))
def test_round_trip(records):
    levels, notes, numbers, _ = map(list, zip(*records, strict=True))
    declared = list(dict.fromkeys(reversed(levels)))
    text = f"@relation r\n@attribute c {{{','.join(map(quote, declared))}}}\n"
    text += "@attribute s string\n@attribute n numeric\n@data\n"
    for level, note, number, is_sparse in records:
        cells = (
            quote(level),
            quote(note),
            repr(number).replace("inf", "Infinity").replace("nan", "?"),
        )
        text += ("{{0 {},1 {},2 {}}}\n" if is_sparse else "{},{},{}\n").format(*cells)
    table = read(text)
    assert list(table["c"].cat.categories) == declared
    assert (table["c"].tolist(), table["s"].tolist()) == (levels, notes)
    np.testing.assert_array_equal(table["n"], numbers)


PIECES = [*"{{}},,  ''\"\\%?\n\n01az²", "1.5", "NaN", "yyyy", "Z", "\\0", "1" * 20]
TYPES = ["numeric", "string", "{a,z}", "{}", "date ", "date yyyy", "relational", "{", ""]
SCRAPS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from(TYPES), st.just("") | SCRAPS), min_size=1, max_size=2),
    SCRAPS,
    st.sampled_from([None, ["1", "a"]]),
)
def test_any_text_gives_a_table_or_an_input_error(types, data, missing):
    head = "".join(f"@attribute a {kind}{junk}\n" for kind, junk in types)
    with warnings.catch_warnings(action="ignore", category=PbayesWarning), suppress(InputError):
        table = read(f"@relation r\n{head}@data\n{data}", missing=missing)
        assert len(table)
        assert list(table) == ["a", "a_2"][: len(types)]
