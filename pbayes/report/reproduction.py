"""The report of a paper's reproduction: its results, and then a verdict on each of its claims."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

import pbayes
from pbayes.experiments.papers.claims import RULE, Check, Finding
from pbayes.report.sections import Report, Section, Table

_TITLES = {"patches": "Patch learning, reproduced", "voting": "Clustered voting, reproduced"}
_IN_PERCENT = ("accuracy", "error", "gain", "out_of_range", "printed", "train_size")
_QUICK = "This is the small version. It shows that the command works, not whether a claim holds."


def reproduction_report(
    paper: str,
    quick: bool,
    seed: int,
    tables: Mapping[str, pd.DataFrame],
    results: Sequence[Section],
    findings: Sequence[Finding],
    settings_note: str,
) -> Report:
    """A run's ``tables``, which ``results`` show, and what was found of the paper's claims.

    ``settings_note`` explains the settings in which the claims were judged.
    """
    settings = list(dict.fromkeys(setting for claim in findings for setting in claim.by_setting))
    rules = Table(("Claim", "Rule"), [(claim.name, claim.rule) for claim in findings], 2)
    everywhere = [
        (claim.name, *(evidence.verdict for evidence in claim.by_setting.values()))
        for claim in findings
        if len(claim.by_setting) > 1
    ]
    by_setting = Table(("Claim", *settings), everywhere, text_columns=1 + len(settings))
    decided = [
        (claim.name, claim.statement, claim.evidence.verdict, _measured(claim.evidence.deciding))
        for claim in findings
    ]
    verdicts = Table(("Claim", "The paper says", "Verdict", "Deciding check"), decided, 4)
    scope = _QUICK if quick else f"In the setting nearest to the paper's: {settings[0]}."
    return Report(
        _TITLES[paper],
        sections=[
            *results,
            Section("Rules", [RULE, rules]),
            Section("Verdicts by setting", [settings_note, by_setting]),
        ],
        conclusion=Section("Verdicts", [scope, verdicts]),
        data={
            "paper": paper,
            "quick": quick,
            "seed": seed,
            "version": pbayes.__version__,
            "claims": [_claim_record(claim) for claim in findings],
            **{name: _in_shares(name, table) for name, table in tables.items()},
        },
    )


def plus_minus(mean: float, se: float, digits: int = 1) -> str:
    """Write an estimate with its standard error.

    >>> plus_minus(2.46, 0.31), plus_minus(-0.001, 0.02, digits=2)
    ('2.5 ± 0.3', '0.00 ± 0.02')
    """
    return f"{mean:z.{digits}f} ± {se:.{digits}f}"


def _measured(check: Check) -> str:
    value = plus_minus(check.estimate, check.se, 2) if check.se else f"{check.estimate:z.2g}"
    return f"{check.what}: {value}"


def _in_shares(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The papers and the pages give percentages, but all JSON gives shares of 1."""
    columns = [] if name == "ratios" else [c for c in table if c.removesuffix("_se") in _IN_PERCENT]
    return table.assign(**{column: table[column] / 100 for column in columns})


def _claim_record(claim: Finding) -> dict[str, Any]:
    settings = [
        {"setting": setting, "verdict": evidence.verdict, "needed": evidence.needed}
        | {"checks": [vars(check) | {"verdict": check.verdict} for check in evidence.checks]}
        for setting, evidence in claim.by_setting.items()
    ]
    said = {"name": claim.name, "statement": claim.statement, "rule": claim.rule}
    return said | {"verdict": claim.evidence.verdict, "settings": settings}
