"""``pbayes audit``."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import Types, sets_types
from pbayes.cli.options import AsJson, Page, Proba, check_outputs
from pbayes.cli.output import deliver
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table

if TYPE_CHECKING:
    import pandas as pd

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
    page: Page = None,
    *,
    types: Types,
    reading: ReadOptions,
) -> None:
    """Find the subgroups in which another model's held-out probabilities are wrong."""
    from pbayes.cli.probabilities import in_order_of

    check_outputs(output, page, inputs=(data, proba_file))
    table, other = load(data, reading), None
    if proba_file is not None:
        other = in_order_of(table, load(proba_file, ReadOptions()), proba_file)
    X, y, base, classes = _split(table, other, target, proba)

    runtime.start_jax()
    from pbayes.report.audit import audit_report
    from pbayes.tools import auditing

    result = auditing.audit(
        X,
        y,
        base,
        degree=degree,
        level=level,
        max_findings=top,
        classes=classes,
        column_types=types.of(X, y),
    )
    if output:
        replace(result.repair, missing=reading.missing).save(output)
    deliver(audit_report(result, Path(data).name, X, y, base, level, top), as_json, page)


def _split(
    table: "pd.DataFrame", other: "pd.DataFrame | None", target: str | None, proba: list[str] | None
) -> "tuple[pd.DataFrame, pd.Series, Any, Any]":
    """Return the features, the labels, the probabilities, and the classes of their columns."""
    from pbayes.cli import probabilities
    from pbayes.cli.targets import split_table
    from pbayes.tables.labels import as_labels, find_classes
    from pbayes.tables.probabilities import find_class

    source = table if other is None else other
    offered = probabilities.offered(source.columns, proba)
    if target is None and other is None:
        own = [n for n in table.columns if n not in offered and not _PREDICTED.fullmatch(n)]
        target = own[-1] if own else None
    X, y, _ = split_table(table, target, None)

    # The other model may know classes that these rows lack.
    classes = find_classes(as_labels(y)).tolist()
    if other is not None and not proba:
        proba = probabilities.options_for_file(other.columns, classes)
        offered = probabilities.offered(other.columns, proba)
    absent = [label for label in offered.values() if find_class(label, classes) is None]
    if absent and _add_up(source.loc[X.index, list(offered)]):
        classes = find_classes(as_labels([*classes, *absent])).tolist()
    names = probabilities.match_classes(source.columns, proba, classes)
    base = probabilities.take(source.loc[X.index], names)
    return X.drop(columns=[name for name in names if name in X.columns]), y, base, classes


def _add_up(columns: "pd.DataFrame") -> bool:
    """Whether every row of these columns adds up to about 1."""
    from pbayes.tables.values import factorize

    total: Any = sum(factorize(columns[name]).row_numbers for name in columns)
    return bool((abs(total - 1) < 0.05).all())
