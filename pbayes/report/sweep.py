"""A sweep from its spec to its files: the tables, the plots and a page that holds them."""

import base64
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pbayes._files import atomic_write
from pbayes.errors import counted
from pbayes.experiments.sweeps.results import SweepResults
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import read_spec
from pbayes.report.page import picture, plot_style, write_page
from pbayes.report.sweep_figures import SHOWN, curve_axis, setting_figure
from pbayes.report.tabular import Table

_MOST_ROWS_ON_A_PAGE = 500
_BASELINES = {
    "equal_vote_error": "Equal vote",
    "best_member_error": "Best member",
    "majority_error": "One class",
}


def sweep(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    scheduler: Any = None,
    memory: int | str | None = None,
    extend: bool = False,
    progress: Callable[[str], None] | None = None,
) -> SweepResults:
    """Run every combination of some settings, in compiled batches on all of JAX's devices.

    Parameters
    ----------
    spec
        A TOML file, or a dict with the same keys: ``method``, ``data``, ``seeds``, ``folds`` and
        ``grid``. In a dict, data may be frames, and the grid may hold your own priors, estimates,
        weight rules and orderings.
    output
        A folder for the tables and plots. Each batch is saved there as it ends, so that the same
        call carries on where a stopped one left off. Without it, nothing is written.
    scheduler
        The address of a Dask scheduler, or a ``distributed.Client``, to run the batches on.
    memory
        The budget for batches: bytes, or text such as "4GB". By default 1 GB, or half of a GPU's
        memory. On a cluster it is the budget of each worker's thread.
    extend
        Whether the spec may have values, seeds or data sets that the results in ``output`` lack.
    progress
        Called now and then with a line that tells how long the rest will take, as ``print`` can be.

    Returns
    -------
    SweepResults
        With the tidy ``table``, and the methods ``summary`` and ``compare``.

    Raises
    ------
    InputError
        Before any work, if the spec is wrong, or if ``output`` is from another spec or other data.

    Examples
    --------
    ::

        grid = {"degree": [1, 2], "prior": [(1, 1), (4, 4)], "train_size": [0.1, 1.0]}
        spec = {"method": "patches", "data": "tic-tac-toe", "seeds": 5, "grid": grid}
        results = pbayes.sweep(spec, "results", progress=print)
        results.compare("prior")
    """
    results = run_sweep(
        read_spec(spec),
        output,
        scheduler=scheduler,
        memory=memory,
        extend=extend,
        progress=progress,
    )
    if output is not None:
        write_sweep(results, Path(output))
    return results


def write_sweep(results: SweepResults, folder: Path) -> None:
    """Write all that follows from the batches. Labels were checked to be safe in a spreadsheet."""
    summary = results.summary()
    for name, frame in (("results.csv", results.table), ("summary.csv", summary)):
        with atomic_write(folder / name) as stream:
            frame.to_csv(stream, index=False, lineterminator="\n")
    with atomic_write(folder / "environments.json") as stream:
        stream.write(json.dumps(results.environments, indent=2) + "\n")

    with plot_style():
        pictures = {
            setting: picture(setting_figure(results, setting))
            for setting in results.varied or ["data"]
        }
    (folder / "plots").mkdir(exist_ok=True)
    for setting, address in pictures.items():
        (folder / "plots" / f"{setting}.png").write_bytes(base64.b64decode(address.split(",")[1]))
    write_page(
        folder / "report.html",
        "sweep.html",
        heading=heading(results),
        legend=legend(results),
        fixed={name: labels[0] for name, labels in results.grid.items() if len(labels) == 1},
        grid=results.grid,
        curve=curve_axis(results),
        pictures=pictures,
        summary=means_table(summary[:_MOST_ROWS_ON_A_PAGE]),
        n_more=max(0, len(summary) - _MOST_ROWS_ON_A_PAGE),
        environments=list(map(environment_line, results.environments)),
    )


def heading(results: SweepResults) -> str:
    """What was run, in a sentence."""
    grid, name = results.grid, {"patches": "Patch learning", "voting": "Voting"}[results.method]
    factors = [counted(len(grid["data"]), "data set")]
    factors += [f"{len(grid[setting]):,} values of {setting}" for setting in results.varied]
    factors += [counted(len(grid[axis]), axis) for axis in ("seed", "fold") if axis in grid]
    return f"{name}, {counted(results.n_cells, 'cell')}: {' × '.join(factors)}."


def legend(results: SweepResults) -> str:
    """What ± means."""
    if results.method == "patches":
        return (
            "± is one standard error over seeds and folds, widened for the rows that folds share."
        )
    return "± is one standard error over seeds." if len(results.grid["seed"]) > 1 else ""


def environment_line(environment: Mapping[str, Any]) -> str:
    """Where some cells were computed."""
    versions = ", ".join(f"{name} {number}" for name, number in environment["versions"].items())
    return (
        f"{counted(environment['n_cells'], 'cell')} on {environment['n_devices']} × "
        f"{environment['device']} in {environment['precision']}, with {versions}."
    )


def means_table(means: pd.DataFrame, signed: bool = False) -> Table:
    """A summary or, ``signed``, a comparison."""
    settings = list(means.columns[: means.columns.get_loc("n_runs")])
    columns = {name: [str(label) for label in means[name]] for name in settings}
    sign = "+" if signed else ""

    def cells(metric: str, with_error: bool) -> list[str]:
        form = ".3f" if metric.endswith("loss") else ".2%"
        return [
            "" if pd.isna(mean) else f"{mean:{sign}{form}}{f' ± {error:{form}}' * has_error}"
            for mean, error in zip(means[metric], means[f"{metric}_se"], strict=True)
            for has_error in [with_error and not pd.isna(error)]
        ]

    columns |= {title: cells(name, True) for name, title in SHOWN.items() if name in means}
    if not signed:
        columns |= {
            title: cells(name, False) for name, title in _BASELINES.items() if name in means
        }
    return Table(list(columns), list(zip(*columns.values(), strict=True)), len(settings))
