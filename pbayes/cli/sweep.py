"""``pbayes sweep``."""

from pathlib import Path
from typing import Annotated

import typer

from pbayes.cli import runtime
from pbayes.cli.options import AsJson
from pbayes.cli.output import note, records, say, show_json, show_table

_ROWS_SHOWN = 60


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
    from pbayes.experiments.sweeps.runner import manifest_of, run_sweep
    from pbayes.experiments.sweeps.spec import read_spec
    from pbayes.report import sweep as report

    checked = read_spec(spec)
    setting, _, value = (compare or "").partition("=")
    with at_key("--compare"):
        baseline = compare and choose_baseline(manifest_of(checked).grid, setting, value or None)
    try:
        results = run_sweep(
            checked, output, scheduler=scheduler, memory=memory, extend=extend, progress=note
        )
    except KeyboardInterrupt:
        note("Stopped. The finished batches are saved, and the same command carries on.")
        raise typer.Exit(130) from None
    report.write_sweep(results, output)

    summary = results.summary()
    differences = results.compare(setting, baseline) if compare else None
    if as_json:
        comparison = None
        if differences is not None:
            comparison = {"setting": setting, "baseline": baseline, "means": records(differences)}
        show_json(
            {
                "method": results.method,
                "n_cells": results.n_cells,
                "grid": results.grid,
                "summary": records(summary),
                "comparison": comparison,
                "environments": results.environments,
            }
        )
        return
    say(report.heading(results) + "\n", "bold")
    show_table(*report.means_table(summary[:_ROWS_SHOWN]))
    if len(summary) > _ROWS_SHOWN:
        say(f"… and {len(summary) - _ROWS_SHOWN:,} more rows, in {output / 'summary.csv'}.")
    if differences is not None:
        say(f"\nLess {setting} = {baseline}, cell by cell:\n", "bold")
        show_table(*report.means_table(differences, signed=True))
    say()
    for line in filter(None, [report.legend(results)]):
        say(line)
    for environment in results.environments:
        say(report.environment_line(environment))
    say(f"Every cell is in {output / 'results.csv'}, and the plots in {output / 'report.html'}.")
