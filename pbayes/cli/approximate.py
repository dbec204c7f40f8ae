"""``pbayes approximate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import Types, Weight, sequential, sets_sequence, sets_types
from pbayes.cli.options import AsJson, Page, Proba, Seed, check_outputs
from pbayes.cli.output import deliver, note
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import InputError, check_choice
from pbayes.tables.names import match_name

if TYPE_CHECKING:
    import pandas as pd


@reads_table
@sets_types
@sets_sequence
def approximate(
    data: Data,
    target: Target = None,
    weight: Weight = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The rows to compare on. Default: a quarter of DATA."),
    ] = None,
    proba_files: Annotated[
        list[str] | None,
        typer.Option(
            "--proba-file",
            metavar="FILE",
            help="Your own probabilities, row for row with --test; repeatable.",
        ),
    ] = None,
    proba: Proba = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help="adf, laplace, mean-field or full-rank; repeatable. Default: all.",
        ),
    ] = None,
    max_draws: Annotated[
        int | None, typer.Option(metavar="N", min=400, help="The budget of NUTS. Default: 20000.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    page: Page = None,
    *,
    sequence: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Measure approximations, and your own probabilities, against the exact average."""
    proba_files = list(dict.fromkeys(proba_files or []))
    from pbayes.cli.targets import split_table

    check_outputs(page, inputs=(data, test, *proba_files))
    if proba_files and test is None:
        raise InputError("--proba-file needs the rows that it is for. Name them with --test.")
    if proba and not proba_files:
        raise InputError("--proba names a column of a file. Give that with --proba-file.")
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.estimators.training import training_set
    from pbayes.exact.approximations import METHODS
    from pbayes.report.approximations import approximations_report
    from pbayes.tools.approximations import compare_approximations
    from pbayes.tools.holdout import Part, hold_out

    methods = [check_choice("--method", name, METHODS) for name in methods or METHODS]
    estimator = sequential(sequence, types.of(X, y), seed)
    whole = training_set(X, y, sample_weight, n_bins=2, column_types=estimator.column_types)
    others = {}
    if test is None:
        estimator, train, held_out = hold_out(estimator, whole, False, seed)
    else:
        rows = load(test, reading)
        label = match_name(y.name, list(rows.columns))
        train, held_out = Part(X, y, sample_weight), Part(rows, rows[label] if label else None)
        for path in proba_files:
            others[f"file {path}"] = _read_proba(path, proba, rows, whole.classes.tolist())
    result = compare_approximations(
        estimator, train, held_out, methods, others, max_draws, seed, note
    )
    deliver(approximations_report(result, Path(data).name), as_json, page)


def _read_proba(path: str, options: list[str] | None, rows: "pd.DataFrame", classes: list) -> Any:
    from pbayes.cli import probabilities

    table = probabilities.in_order_of(rows, load(path, ReadOptions()), path)
    options = options or probabilities.options_for_file(table.columns, classes)
    return probabilities.take(table, probabilities.match_classes(table.columns, options, classes))
