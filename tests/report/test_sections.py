"""One report, as a terminal and as a page show it."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from pbayes.cli.output import deliver
from pbayes.report.page import write_svg_files
from pbayes.report.sections import PageOnly, Plot, Report, Section, Table
from tests.cli.helpers import PICTURE, Page


@pytest.fixture
def calls():
    """What the report was asked to draw or to build."""
    return []


@pytest.fixture
def report(calls):
    def build():
        calls.append("build")
        return Section("Details", ["Slow to compute."])

    plot = Plot("plot", "A plot", lambda figure: calls.append("draw"), "Its caption.")
    rows = [["first"], ["second"], ["third"]]
    table = Table(["Name"], rows, terminal_rows=2, total=10, elsewhere="See the file.")
    return Report(
        "Title",
        background=Section("Background", ["What was done."]),
        sections=[
            Section("Rows", [table]),
            Section("Picture", [plot]),
            Section("Nothing", ["", Table(["Empty"], [])]),
            PageOnly(build),
        ],
        conclusion=Section("Conclusion", ["What came of it."]),
        data={},
    )


def test_a_terminal_ends_with_the_conclusion_and_draws_nothing(report, calls, capsys):
    deliver(report, as_json=False)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines() if line.strip("─ ")]
    assert " | ".join(lines) == (
        "Title | Background | What was done. | Rows | Name | first | second | "
        "… and 8 more. See the file. | Conclusion | What came of it."
    )
    assert calls == []


def test_a_page_starts_with_the_conclusion_and_has_everything(report, calls, tmp_path):
    deliver(report, as_json=False, page=tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert " ".join(page.text.split()).endswith(
        "Title Conclusion What came of it. Rows Name first second third … and 7 more. See the "
        "file. Picture Its caption. Details Slow to compute. Background What was done."
    )
    assert (page.sources, calls) == ([PICTURE], ["build", "draw"])


def test_text_stays_text_in_every_part(capsys, tmp_path):
    text = '"><script>[red]:smile:\x1b[2J'
    table = Table([text], [[text]], total=2, elsewhere=text)
    plot = Plot("plot", text, lambda figure: None, text)
    deliver(Report(text, [Section(text, [text, table, plot])], {}), False, tmp_path / "page.html")
    assert capsys.readouterr().out.count(r'"><script>[red]:smile:\x1b[2J') == 6
    page = Page(tmp_path / "page.html")
    assert page.text.count(r'"><script>[red]:smile:\x1b[2J') == 8
    assert "script" not in page.tags


def test_a_page_that_cannot_be_written_does_not_cost_the_results(report, capsys, tmp_path):
    with pytest.raises(FileNotFoundError):
        deliver(report, as_json=False, page=tmp_path / "absent/page.html")
    assert "What came of it." in capsys.readouterr().out


def test_json_is_strict_and_plain(capsys):
    @dataclass
    class Result:
        values: np.ndarray
        rows: pd.DataFrame

    rows = pd.DataFrame({"gap": [np.inf]}, pd.Index(["a"], name="model"))
    deliver(Report("", [], {"result": Result(np.array([1, np.nan]), rows)}), as_json=True)
    expected = {"values": [1, None], "rows": [{"model": "a", "gap": None}]}
    assert json.loads(capsys.readouterr().out) == {"result": expected}


def test_a_logarithmic_axis_is_labelled_in_plain_numbers(tmp_path):
    plot = Plot("log", "A plot", lambda figure: figure.subplots().loglog([1, 1000], [1, 1000]), "")
    write_svg_files(Report("Title", sections=[Section("", [plot])], data={}), tmp_path)
    drawing = (tmp_path / "log.svg").read_text()
    assert "mathdefault" not in drawing
    assert ">1000<" in drawing or "<!-- 1000 -->" in drawing
