"""``pbayes reproduce patches`` and ``pbayes reproduce voting``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pbayes
from pbayes.cli import runtime
from pbayes.cli.options import AsJson, Report, Seed, check_outputs
from pbayes.cli.output import note, records, say, show_json, show_table
from pbayes.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from pbayes.experiments.papers.claims import Finding
    from pbayes.report.reproduction import Section

reproduce = typer.Typer(
    help="Run a paper's experiments again, and judge each of its claims.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_IN_PERCENT = ("accuracy", "error", "gain", "out_of_range", "printed", "train_size")
_TITLES = {"patches": "Patch learning, reproduced", "voting": "Clustered voting, reproduced"}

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
    report: Report = None,
    figures: Figures = None,
) -> None:
    """Table 1 and Figure 1 of the paper on patch learning."""
    output = _Output("patches", quick, seed, as_json, report, figures)
    output.prepare(data_dir, checkpoint)
    runtime.start_jax()
    from pbayes.experiments.papers import datasets, patch_claims, patch_tables
    from pbayes.experiments.papers import patch_experiment as experiment
    from pbayes.report import patch_paper

    plan = experiment.QUICK if quick else experiment.FULL
    data = datasets.load(plan.data_sets, data_dir, note)
    if not (quick or checkpoint):
        note("This run is long. With --checkpoint DIR, one that is stopped can be resumed.")
    found = experiment.measure(data, plan, seed, checkpoint, note)
    tables = patch_tables.tables(found)
    sections = patch_paper.sections(tables, plan.n_folds, plan.n_runs)
    output.deliver(tables, sections, patch_claims.judge(found), patch_paper.SETTINGS_NOTE)


@reproduce.command()
def voting(
    data_dir: DataDir = None,
    quick: Quick = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
    figures: Figures = None,
) -> None:
    """The worked example and Figures 3 to 6 of the paper on clustered voting."""
    output = _Output("voting", quick, seed, as_json, report, figures)
    output.prepare(data_dir)
    runtime.start_jax()
    from pbayes.experiments.papers import datasets, voting_claims, voting_tables
    from pbayes.experiments.papers import voting_experiment as experiment
    from pbayes.report import voting_paper

    plan = experiment.QUICK if quick else experiment.FULL
    trials = experiment.run_trials(datasets.load(plan.data_sets, data_dir, note), plan, seed, note)
    tables = {"example": experiment.worked_example()} | voting_tables.tables(trials)
    sections = voting_paper.sections(tables, plan.n_ensembles)
    findings = voting_claims.judge(tables["example"], trials)
    output.deliver(tables, sections, findings, voting_paper.SETTINGS_NOTE)


@dataclass(frozen=True)
class _Output:
    """What was run, and where its results go."""

    paper: str
    quick: bool
    seed: int
    as_json: bool
    report: Path | None
    figures: Path | None

    def prepare(self, data_dir: Path | None, checkpoint: Path | None = None) -> None:
        """Find out before a long run that its results can be written."""
        if data_dir is not None and not data_dir.is_dir():
            raise InputError(
                f"There is no folder {data_dir}. Correct --data-dir or PBAYES_DATA_DIR, or give "
                "neither, to download the data sets."
            )
        for folder in filter(None, (self.figures, checkpoint)):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file. Name a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise InputError(f"Cannot write in {folder}. Name another folder.")
        check_outputs(self.report, inputs=tuple(data_dir.glob("*.arff")) if data_dir else ())

    def deliver(
        self,
        tables: Mapping[str, "pd.DataFrame"],
        results: Sequence["Section"],
        findings: Sequence["Finding"],
        settings_note: str,
    ) -> None:
        """Print first, so that a file that cannot be written does not cost the results."""
        from pbayes.report import reproduction

        title = _TITLES[self.paper]
        sections = [*results, *reproduction.claim_sections(findings, settings_note, self.quick)]
        if self.as_json:
            show_json(
                {"paper": self.paper, "quick": self.quick, "seed": self.seed}
                | {"version": pbayes.__version__, "claims": list(map(_as_record, findings))}
                | {name: records(_in_shares(name, table)) for name, table in tables.items()}
            )
        else:
            say(title, "bold")
            for section in sections:
                say(f"\n{section.title}", "bold")
                say(section.note)
                show_table(*section.table)
        if self.report:
            reproduction.write_reproduction(self.report, title, sections)
        if self.figures:
            reproduction.write_figures(self.figures, sections)


def _in_shares(name: str, table: "pd.DataFrame") -> "pd.DataFrame":
    """The papers and the pages give percentages, but all JSON gives shares of 1."""
    columns = [] if name == "ratios" else [c for c in table if c.removesuffix("_se") in _IN_PERCENT]
    return table.assign(**{column: table[column] / 100 for column in columns})


def _as_record(finding: "Finding") -> dict[str, Any]:
    settings = [
        {"setting": setting, "verdict": outcome.verdict, "needed": outcome.needed}
        | {"checks": [vars(check) | {"verdict": check.verdict} for check in outcome.checks]}
        for setting, outcome in finding.outcomes.items()
    ]
    said = {"name": finding.name, "statement": finding.statement, "rule": finding.rule}
    return said | {"verdict": finding.outcome.verdict, "settings": settings}
