import csv
import io
import signal
import subprocess
import sys

from tests.cli.helpers import SEQUENTIAL, Page
from tests.oracles import FIXTURES

# As in a terminal, even where the tests run as a background job, which ignores SIGINT.
INTERRUPTIBLE = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("pbayes", run_name="__main__")
"""


def test_text_stays_text(cli, table, tmp_path):
    script, escape, formula = "<script>$x_{$</script>", "[red]\x1b[2J:smile:", "=1+cmd|' /C'!A0"
    table = table.replace({"red": script, "blue": escape, "yes": formula, "0001": "@SUM(A1)"})
    table.rename(columns={"a": "<i>[/b]"}).to_csv("data.csv", index=False)
    shown = [
        cli("fit", "data.csv", "-o", "m.json", "--report", "1.html", *SEQUENTIAL),
        cli("explain", "m.json", "data.csv", "--report", "2.html"),
        cli("validate", "data.csv", "--checks", 0, "--report", "3.html"),
    ]
    for number, done in enumerate(shown, 1):
        assert done.code == 0
        assert "\x1b" not in done.out + done.err
        page = Page(tmp_path / f"{number}.html")
        assert script in page.text
        assert not page.tags & {"script", "i"}
    assert "<i>[/b]" in shown[1].out
    assert r"[red]\x1b[2J:smile:" in shown[0].out

    cells = {
        c
        for row in csv.reader(io.StringIO(cli("predict", "m.json", "data.csv", "--id", "id").out))
        for c in row
    }
    assert {f"'{formula}", "'@SUM(A1)"} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_ctrl_c_exits_130_and_keeps_the_output(tmp_path):
    (tmp_path / "out").write_text("precious")
    model = FIXTURES / "models-v1/sequential.json"
    command = [sys.executable, "-c", INTERRUPTIBLE, "predict", model, "-", "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # More than a pipe holds, so the program is at work once this returns.
        process.stdin.write(b"colour,size\n" + b"red,1.5\n" * 200_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert b"Traceback" not in err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "precious"}


def test_help_predict_and_explain_never_import_jax_and_only_a_page_needs_matplotlib(model):
    script = """
import sys
sys.modules.update(jax=None, sklearn=None)
from pbayes.cli.app import main

def run(line):
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code

run("--help")
assert "numpy" not in sys.modules
run("predict model.json data.csv")
run("explain model.json data.csv")
assert "matplotlib" not in sys.modules
run("explain model.json data.csv --report r")
"""
    assert b"p_yes" in subprocess.check_output([sys.executable, "-c", script])
