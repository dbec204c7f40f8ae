"""The ``pbayes`` program: its commands, and how it ends."""

import io
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import pbayes
from pbayes.cli import runtime
from pbayes.cli.approximate import approximate
from pbayes.cli.audit import audit
from pbayes.cli.evaluate import evaluate
from pbayes.cli.explain import explain
from pbayes.cli.export import export
from pbayes.cli.fit import fit
from pbayes.cli.output import note, say
from pbayes.cli.predict import predict
from pbayes.cli.reproduce import reproduce
from pbayes.cli.sweep import sweep
from pbayes.cli.validate import validate
from pbayes.cli.vote import vote
from pbayes.errors import InputError, PbayesWarning

_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|[Oo]ut of memory|bad_alloc|can't start new thread")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


_FOR_TABLES = (evaluate, fit, explain, predict, export, audit)
for _command in (*_FOR_TABLES, validate, approximate, vote, sweep):
    app.command()(_command)
app.add_typer(reproduce, name="reproduce")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"pbayes {pbayes.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Bayesian patch learning and ordered, clustered voting."""


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends it with one message and exit code 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may lack some of a table's letters
            stream.reconfigure(errors="backslashreplace")
    shown: set[str] = set()

    def show_once(message: Warning | str, *_where: Any, **_how: Any) -> None:
        if not runtime.repairs_cache(str(message)) and str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}", style="yellow")

    with warnings.catch_warnings():
        warnings.simplefilter("always", PbayesWarning)
        warnings.simplefilter("ignore", FutureWarning)  # libraries talking to programmers
        warnings.showwarning = show_once
        try:
            app(args, prog_name="pbayes")
        except InputError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (MemoryError, RuntimeError) as error:  # JAX raises the second
            if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
                raise
            _fail("There is not enough memory for this. Use fewer rows or columns.")


def _fail(message: str) -> None:
    note(f"Error: {message}", style="red")
    sys.exit(2)
