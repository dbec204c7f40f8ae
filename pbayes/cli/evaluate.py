"""``pbayes evaluate``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import (
    Model,
    Types,
    Weight,
    classifier,
    sets_sequence,
    sets_types,
    split_table,
)
from pbayes.cli.options import AsJson, Report, Seed, check_outputs
from pbayes.cli.output import note, records, say, show_json, show_table
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import counted

_LEGEND = (
    "Lower is better, and ± is one standard error. Difference: a model's log loss less that of the "
    "patches, row by row. Calibration: the mean distance between confidence and accuracy."
)


@reads_table
@sets_types
@sets_sequence
def evaluate(
    data: Data,
    target: Target = None,
    weight: Weight = None,
    kind: Model = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="The number of folds.")] = 10,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
    *,
    sequence: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Cross-validate a classifier beside naive Bayes and logistic regression."""
    check_outputs(report, inputs=(data,))
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.report import tabular
    from pbayes.tools import evaluation, scoring

    estimator = classifier(kind, sequence, types.of(X, y), seed, verbose=False)
    result = evaluation.evaluate(
        estimator,
        X,
        y,
        sample_weight=sample_weight,
        n_folds=folds,
        random_state=seed,
        progress=note,
    )
    heading = (
        f"{type(estimator).__name__} on {Path(data).name}: {counted(len(result.labels), 'row')}, "
        f"{len(result.classes)} classes of {y.name!r}, {result.n_folds} folds."
    )
    scores = tabular.scores_table(result.scores)
    if report:
        from pbayes.report.classifier import Predictions, write_classifier

        caption = "Every row was predicted by a model that had not seen it."
        write_classifier(
            *(report, f"Cross-validation on {Path(data).name}", f"{heading} {_LEGEND}"),
            result.columns,
            tables={"Scores": scores},
            predictions=Predictions(
                result.proba, result.classes.tolist(), result.labels, result.weight, caption
            ),
        )
    if as_json:
        held_out = (result.proba[evaluation.MODEL], result.labels, result.weight)
        show_json(
            {
                "rows": len(result.labels),
                "folds": result.n_folds,
                "classes": result.classes,
                "columns": [vars(column) for column in result.columns],
                "scores": records(result.scores),
                "confusion": scoring.confusion(*held_out),
                "reliability": vars(scoring.reliability(*held_out)),
            }
        )
        return
    say(heading, "bold")
    say(tabular.columns_line(result.columns) + "\n")
    show_table(*scores)
    say(f"\n{_LEGEND}")
