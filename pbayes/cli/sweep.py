"""``pbayes sweep``."""

from pathlib import Path
from typing import Annotated

import typer

from pbayes.cli import runtime
from pbayes.cli.options import AsJson
from pbayes.cli.output import deliver, note, say


def sweep(
    spec: Annotated[
        Path, typer.Argument(metavar="SPEC", help="A TOML file with the data and the grid.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The folder for the results, or to resume from."
        ),
    ],
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The budget for batches. Default: 1GB, or half a GPU's."),
    ] = None,
    extend: Annotated[
        bool, typer.Option("--extend", help="Add new values or seeds to the results in DIR.")
    ] = False,
    compare: Annotated[
        str | None,
        typer.Option(
            metavar="SETTING[=VALUE]",
            help="Also show the paired differences from a value of a setting (default: its first).",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a grid of settings, and write a tidy table and plots.

    \b
    A spec looks like this:
        method = "patches"  # or "voting"
        data = ["tic-tac-toe", "my-table.csv"]
        seeds = 5
        [grid]
        degree = [1, 2]
        prior = ["beta(1, 1)", "normal(2)"]
        train_size = [0.1, 0.3, 1.0]
    """  # noqa: D301 - the help needs a real \b to keep these lines
    runtime.start_jax()
    from pbayes.experiments.sweeps.choices import at_key
    from pbayes.experiments.sweeps.results import choose_baseline
    from pbayes.experiments.sweeps.runner import run_sweep
    from pbayes.experiments.sweeps.spec import read_spec
    from pbayes.report.sweep import write_sweep

    checked, baseline = read_spec(spec), None
    if compare:
        setting, _, value = compare.partition("=")
        with at_key("--compare"):
            baseline = setting, choose_baseline(checked.manifest.grid, setting, value or None)
    try:
        results = run_sweep(
            checked, output, scheduler=scheduler, memory=memory, extend=extend, progress=note
        )
    except KeyboardInterrupt:
        note("Stopped. The finished batches are saved, and the same command carries on.")
        raise typer.Exit(130) from None
    deliver(write_sweep(results, output, baseline), as_json)
    if not as_json:
        say(
            f"Every cell is in {output / 'results.csv'}, and the plots in {output / 'report.html'}."
        )
