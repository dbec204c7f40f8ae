"""``pbayes audit``."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.cli import probabilities, runtime
from pbayes.cli.learning import Types, sets_types, split_table
from pbayes.cli.options import AsJson, Report, check_outputs
from pbayes.cli.output import records, say, show_json, show_table
from pbayes.cli.probabilities import Proba
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import InputError, counted

if TYPE_CHECKING:
    import pandas as pd

    from pbayes.tools.auditing import Audit

_PREDICTED = re.compile(r"(y_?)?pred(iction|icted)?([_ ].*)?|(lower|upper)_.+", re.IGNORECASE)


@reads_table
@sets_types
def audit(
    data: Data,
    target: Target = None,
    proba: Proba = None,
    proba_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A table with the probabilities, row for row with DATA."),
    ] = None,
    degree: Annotated[
        int, typer.Option(metavar="1|2", min=1, max=2, help="Search single values, or pairs too.")
    ] = 2,
    level: Annotated[
        float, typer.Option(metavar="P", help="The highest chance of any false alarm.")
    ] = 0.05,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="The most subgroups to list.")] = 10,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Save the patches that repair it."),
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
    *,
    types: Types,
    reading: ReadOptions,
) -> None:
    """Find the subgroups in which another model's held-out probabilities are wrong."""
    check_outputs(output, report, inputs=(data, proba_file))
    other = None if proba_file is None else load(proba_file, ReadOptions())
    X, y, base, classes = _split(load(data, reading), other, target, proba)

    runtime.start_jax()
    from pbayes.report import tabular
    from pbayes.tools import auditing

    result = auditing.audit(
        *(X, y, base),
        degree=degree,
        level=level,
        max_findings=top,
        classes=classes,
        column_types=types.of(X, y),
    )
    repair, summary = result.repair, _summary(result, level, top)
    findings = tabular.findings_table(result.findings)
    if output:
        replace(repair, missing=reading.missing).save(output)
    if report:
        from pbayes.report.classifier import predictions_of, write_classifier

        caption = "The matrix is after the repair, which these rows flatter: it learned from them."
        both = predictions_of(repair, X, y, caption, base_proba=base)
        write_classifier(
            *(report, f"Audit of the probabilities for {Path(data).name}", summary, repair.columns),
            tables={"Subgroups": findings} if findings.rows else None,
            rules=repair.explain(),
            predictions=both
            and both._replace(proba={"repaired": both.proba["patches"], "audited": base}),
        )
    if as_json:
        numbers = {n: getattr(result, n) for n in ("n_searched", "log_loss", "repaired_log_loss")}
        columns = [vars(column) for column in repair.columns]
        show_json(
            {"findings": records(result.findings), **numbers, "target": y.name, "columns": columns}
        )
        return
    say(f"The true classes are in {y.name!r}. {tabular.columns_line(repair.columns)}\n")
    if findings.rows:
        show_table(*findings)
        say()
    say(summary)


def _split(
    table: "pd.DataFrame", other: "pd.DataFrame | None", target: str | None, proba: list[str] | None
) -> "tuple[pd.DataFrame, pd.Series, Any, Any]":
    """The features, the labels, the probabilities, and the classes of their columns."""
    from pbayes.tables.labels import as_labels, find_classes
    from pbayes.tables.values import spell

    if other is not None and len(other) != len(table):
        raise InputError(
            f"--proba-file has {counted(len(other), 'row')}, but DATA has {len(table):,}. They "
            "must match row for row."
        )
    source = table if other is None else other
    offered = probabilities.offered(source.columns, proba)
    if target is None and other is None:
        own = [n for n in table.columns if n not in offered and not _PREDICTED.fullmatch(n)]
        target = own[-1] if own else None
    X, y, _ = split_table(table, target, None)

    # The other model may know classes that these rows lack.
    classes = find_classes(as_labels(y)).tolist()
    if other is not None and not offered:  # its columns may be named after the classes alone
        proba = [name for name in other.columns if spell(name) in map(spell, classes)]
        offered = probabilities.offered(other.columns, proba)
    absent = [label for label in offered.values() if label not in map(spell, classes)]
    if absent and _add_up(source.loc[X.index, list(offered)]):
        classes = find_classes(as_labels([*classes, *absent])).tolist()
    names = probabilities.match_classes(source.columns, proba, classes)
    base = probabilities.take(source.loc[X.index], names)
    return X.drop(columns=[name for name in names if name in X.columns]), y, base, classes


def _add_up(columns: "pd.DataFrame") -> bool:
    from pbayes.tables.values import factorize

    total: Any = sum(factorize(columns[name]).row_numbers for name in columns)
    return bool((abs(total - 1) < 0.05).all())


def _summary(result: "Audit", level: float, top: int) -> str:
    searched = f"among {counted(result.n_searched, 'candidate')}"
    if result.findings.empty:
        return (
            f"No subgroup is shown to be wrong, {searched}. A small fault, or one in few rows, can "
            "still be there."
        )
    more = " There may be more: raise --top." * (len(result.findings) == top)
    return (
        f"The model is wrong in {counted(len(result.findings), 'subgroup')}, {searched}; each is "
        f"judged after those above it were repaired. A calibrated model would show any in at most "
        f"{100 * level:g}% of audits. On these rows the repair takes the log loss from "
        f"{result.log_loss:.4f} to {result.repaired_log_loss:.4f}.{more}"
    )
