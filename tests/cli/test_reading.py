import dataclasses
import inspect
import subprocess
import sys

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from pbayes import InputError, PbayesWarning, read_table
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table, split_target

TABLE = pd.DataFrame({"colour": ["red", None, "blue"], "size": [1, 2, 3], "Class": list("aba")})


def run(*args, stdin=None):
    """Run a command that reads a table, and give back what it received."""
    app, received = typer.Typer(), []

    @app.command()
    @reads_table
    def command(data: Data, target: Target = None, *, reading: ReadOptions) -> None:
        received.extend([reading, *split_target(load(data, reading), target)])

    result = CliRunner().invoke(app, args, input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return received


def test_without_options_everything_is_left_to_the_file():
    reading, X, y = run("tic-tac-toe")
    assert (reading, X.shape, y.name) == (ReadOptions(), (958, 9), "Class")


def test_options_reach_the_reader():
    reading, X, y = run(
        *["-", "--format", "csv", "--sep", "tab", "--decimal", ",", "--encoding", "cp1251"],
        *["--no-header", "--skip-rows", "1", "--missing", "-9", "--missing", "x"],
        *["--target", "column_1"],
        stdin="a\tb\nда\t1.234\nнет\t-9\n".encode("cp1251"),
    )
    assert reading == ReadOptions("csv", "\t", ",", "cp1251", False, 1, None, ("-9", "x"))
    assert y.tolist() == ["да", "нет"]
    assert X["column_2"].fillna(0).tolist() == [1234, 0]


def test_python_and_the_command_line_have_the_same_options():
    names = [field.name for field in dataclasses.fields(ReadOptions)]
    assert list(inspect.signature(read_table).parameters) == ["source", *names]
    assert list(inspect.signature(reads_table(lambda reading: None)).parameters) == names


def test_declaring_the_options_imports_no_pandas():
    script = "import sys, pbayes.cli.reading; print({'pandas', 'numpy', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_rows_without_a_target_are_dropped_with_a_warning():
    with pytest.warns(PbayesWarning, match="'colour' is missing in 1 of 3 rows"):
        X, y = split_target(TABLE, "colour")
    assert X.to_dict("list") == {"size": [1, 3], "Class": ["a", "a"]}
    assert y.to_dict() == {0: "red", 2: "blue"}


@pytest.mark.parametrize(
    ("table", "target", "message"),
    [
        (TABLE, "clas", r"--target: .*no column 'clas'\. Did you mean 'Class'\?"),
        (TABLE, "outcome", "Choose from 'colour', 'size', 'Class'"),
        (TABLE.assign(Class=None), None, "'Class' has no values.*--target"),
        (TABLE[["Class"]], None, "only the column 'Class'.*--sep"),
    ],
)
def test_an_unusable_target_is_refused(table, target, message):
    with pytest.raises(InputError, match=message):
        split_target(table, target)
