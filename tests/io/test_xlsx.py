import datetime
import io
import zipfile

import openpyxl
import pytest
from pandas.testing import assert_frame_equal

from pbayes import InputError, PbayesWarning, read_table

pytestmark = pytest.mark.filterwarnings("error::pbayes.errors.PbayesWarning")

ROWS = [["x", "y"], [1.234, "a"], [2, "b"]]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return io.BytesIO(file.getvalue())


def edited(file, old, new):
    """The workbook with a change to the XML of its first sheet."""
    copy = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(copy, "w") as target:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return io.BytesIO(copy.getvalue())


def test_a_sheet_reads_like_its_csv_export():
    rows = [
        ["Patients"],
        [],
        [None, "id", "dose", "seen", "ill"],
        [None, "007", 1.234, datetime.date(2024, 1, 2), True],
        [],
        [None, 12, "#DIV/0!", datetime.datetime(2024, 1, 2, 3, 4)],
        [None, 13, " 2 ", None, False],
    ]
    export = "id,dose,seen,ill\n007,1.234,2024-01-02,TRUE\n12,,2024-01-02 03:04:00,\n13,2,,FALSE\n"
    expected = read_table(io.StringIO(export))
    with pytest.warns(PbayesWarning, match="line 3: the table starts here"):
        assert_frame_equal(read_table(workbook(a=rows)), expected)
    assert_frame_equal(read_table(workbook(a=rows), skip_rows=2), expected)


def test_a_decimal_comma_changes_only_numbers_typed_as_text():
    rows = [*ROWS, ["1.234,5", "c"]]
    with pytest.raises(InputError, match="--decimal"):
        read_table(workbook(a=rows))
    assert read_table(workbook(a=rows), decimal=",")["x"].tolist() == [1.234, 2, 1234.5]


def test_choosing_a_sheet():
    sheets = {"blank": [], "notes": [["Read me"]], "data": ROWS, "more": [["p", "q"], [1, 2]]}
    with pytest.warns(PbayesWarning, match="'data' is read, and not 'more', 'notes'.*--sheet"):
        assert list(read_table(workbook(**sheets))) == ["x", "y"]
    for sheet in ("more", 4, "4"):
        assert list(read_table(workbook(**sheets), sheet=sheet)) == ["p", "q"]
    with pytest.raises(InputError, match=r"no sheet 'Data'.*'data'"):
        read_table(workbook(**sheets), sheet="Data")
    with pytest.raises(InputError, match="every visible sheet is empty"):
        read_table(workbook(a=[]))


@pytest.mark.parametrize("claim", [b"A1:A1", b"A1:XFD1048576"])
def test_the_size_that_a_sheet_claims_is_ignored(claim):
    assert read_table(edited(workbook(a=ROWS), b"A1:B3", claim)).shape == (2, 2)


def test_formulas_give_their_saved_values():
    rows = [*ROWS, ["=1+2", "c"]]
    with pytest.raises(InputError, match="cell A4 was never calculated"):
        read_table(workbook(a=rows))
    calculated = edited(workbook(a=rows), b"<f>1+2</f>", b"<f>1+2</f><v>3</v>")
    assert read_table(calculated)["x"].tolist() == [1.234, 2, 3]


def test_damaged_workbooks_are_refused():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("table.csv", "a,b\n1,2\n")
    for data in (
        workbook(a=ROWS).getvalue()[:-30],
        edited(workbook(a=ROWS), b"</sheetData>", b"").getvalue(),
        edited(workbook(a=ROWS), b'<row r="3"', b'<row r="3000000000"').getvalue(),
        archive.getvalue(),
    ):
        with pytest.raises(InputError, match="cut short or damaged, or is not an xlsx"):
            read_table(io.BytesIO(data))
