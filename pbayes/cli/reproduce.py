"""``pbayes reproduce patches`` and ``pbayes reproduce voting``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from pbayes.cli import runtime
from pbayes.cli.options import AsJson, Page, Seed, check_outputs
from pbayes.cli.output import deliver, note
from pbayes.errors import InputError
from pbayes.report.sections import Report

reproduce = typer.Typer(
    help="Run a paper's experiments again, and judge each of its claims.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        metavar="DIR",
        envvar="PBAYES_DATA_DIR",
        help="Read the data sets as NAME.arff from here, instead of OpenML.",
    ),
]
Quick = Annotated[bool, typer.Option("--quick", help="A small version, to see that it works.")]
Figures = Annotated[
    Path | None, typer.Option("--figures", metavar="DIR", help="Write the figures here, as SVG.")
]
Checkpoint = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep finished pieces here, and resume from them."),
]


@reproduce.command()
def patches(
    data_dir: DataDir = None,
    quick: Quick = False,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    page: Page = None,
    figures: Figures = None,
) -> None:
    """Table 1 and Figure 1 of the paper on patch learning."""
    _check_places(data_dir, page, figures, checkpoint)
    runtime.start_jax()
    from pbayes.report import patch_paper

    if not (quick or checkpoint):
        note("This run is long. With --checkpoint DIR, one that is stopped can be resumed.")
    report = patch_paper.reproduce(data_dir, quick, seed, checkpoint, progress=note)
    _deliver(report, as_json, page, figures)


@reproduce.command()
def voting(
    data_dir: DataDir = None,
    quick: Quick = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    page: Page = None,
    figures: Figures = None,
) -> None:
    """The worked example and Figures 3 to 6 of the paper on clustered voting."""
    _check_places(data_dir, page, figures)
    runtime.start_jax()
    from pbayes.report import voting_paper

    report = voting_paper.reproduce(data_dir, quick, seed, progress=note)
    _deliver(report, as_json, page, figures)


def _check_places(data_dir: Path | None, page: Path | None, *folders: Path | None) -> None:
    """Find out before a long run that its results can be written, and make their folders."""
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(
            f"There is no folder {data_dir}. Correct --data-dir or PBAYES_DATA_DIR, or give "
            "neither, to download the data sets."
        )
    for folder in filter(None, folders):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write in {folder}. Name another folder.")
    check_outputs(page, inputs=tuple(data_dir.glob("*.arff")) if data_dir else ())


def _deliver(report: Report, as_json: bool, page: Path | None, figures: Path | None) -> None:
    from pbayes.report.page import write_svg_files

    deliver(report, as_json, page)
    if figures:
        write_svg_files(report, figures)
