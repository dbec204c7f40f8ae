"""``pbayes validate``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import Types, Weight, sequential, sets_sequence, sets_types
from pbayes.cli.options import AsJson, Page, Seed, check_outputs
from pbayes.cli.output import deliver, note
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import InputError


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
    page: Page = None,
    *,
    sequence: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Compare each patch's point estimate with the exact Bayesian average."""
    from pbayes.cli.targets import split_table

    check_outputs(page, inputs=(data,))
    if checks != "all" and not checks.isdecimal():
        raise InputError(f"--checks takes a number of patches or 'all', not {checks!r}.")
    n_checks: int | Literal["all"] = "all" if checks == "all" else int(checks)
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.report.validation import validation_report
    from pbayes.tools.validation import compare

    result = compare.validate(
        sequential(sequence, types.of(X, y), seed),
        X,
        y,
        sample_weight=sample_weight,
        tolerance=tolerance,
        n_checks=n_checks,
        joint=joint,
        random_state=seed,
        progress=note,
    )
    deliver(validation_report(result, Path(data).name, len(y)), as_json, page)
