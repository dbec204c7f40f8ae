"""``pbayes validate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import Types, Weight, sequential, sets_sequence, sets_types, split_table
from pbayes.cli.options import AsJson, Report, Seed, check_outputs
from pbayes.cli.output import note, records, say, show_json, show_table
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import InputError, counted

if TYPE_CHECKING:
    from pbayes.tools.validation.compare import Validation

_MOST_CHECKS_SHOWN = 20


@reads_table
@sets_types
@sets_sequence
def validate(
    data: Data,
    target: Target = None,
    weight: Weight = None,
    tolerance: Annotated[
        float, typer.Option(metavar="GAP", help="The largest safe gap in probability.")
    ] = 0.05,
    checks: Annotated[
        str, typer.Option(metavar="N|all", help="Patches to cross-check with optax and NUTS.")
    ] = "8",
    joint: Annotated[
        bool, typer.Option("--joint", help="Also compare the whole fit with the joint average.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
    *,
    sequence: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Compare each patch's point estimate with the exact Bayesian average."""
    check_outputs(report, inputs=(data,))
    if checks != "all" and not checks.isdecimal():
        raise InputError(f"--checks takes a number of patches or 'all', not {checks!r}.")
    n_checks: int | Literal["all"] = "all" if checks == "all" else int(checks)
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.tools.validation import compare as validation

    result = validation.validate(
        sequential(sequence, types.of(X, y), seed),
        *(X, y),
        sample_weight=sample_weight,
        tolerance=tolerance,
        n_checks=n_checks,
        joint=joint,
        random_state=seed,
        progress=note,
    )
    if report:
        from pbayes.report.validation import write_validation

        write_validation(report, result, Path(data).name)
    if as_json:
        tables = ("estimates", "by_support", "checks", "patches")
        whole = result.joint
        show_json(
            {"passed": result.passed, "verdict": result.verdict, "tolerance": result.tolerance}
            | {"columns": [vars(column) for column in result.model.columns]}
            | {name: records(getattr(result, name)) for name in tables}
            | {"joint": whole and vars(whole) | {"orders": records(whole.orders)}}
        )
    else:
        _show(result, f"{Path(data).name}: {counted(len(y), 'row')}")


def _show(result: "Validation", heading: str) -> None:
    from pbayes.report import tabular

    model = result.model
    say(f"{heading}, {len(model.classes)} classes, {counted(len(model.patches), 'patch')}.", "bold")
    say(tabular.columns_line(model.columns))
    checks = result.checks.sort_values("agrees", kind="stable").head(_MOST_CHECKS_SHOWN)
    more = f" ({len(checks)} of {len(result.checks):,})" * (len(checks) < len(result.checks))
    for title, table in {
        "Distance from the exact average (gap: the largest difference in a row's probability)": (
            tabular.estimates_table(result.estimates)
        ),
        "The fitted estimate, by covered rows": tabular.support_table(result.by_support),
        "The patches furthest from their average": (
            tabular.patches_table(result.patches.nlargest(5, "gap"))
        ),
        f"Cross-checks{more}": tabular.checks_table(checks),
    }.items():
        if table.rows:
            say(f"\n{title}", "bold")
            show_table(*table)
    if result.joint:
        say("\nThe whole classifier against the joint average, on held-out rows", "bold")
        show_table(*tabular.orders_table(result.joint.orders))
    say("\nVerdict", "bold")
    say(result.verdict)
