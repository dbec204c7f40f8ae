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
    sets_sampler,
    sets_sequence,
    sets_types,
    split_table,
)
from pbayes.cli.options import AsJson, Page, Seed, check_outputs
from pbayes.cli.output import deliver, note
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table


@reads_table
@sets_types
@sets_sequence
@sets_sampler
def evaluate(
    data: Data,
    target: Target = None,
    weight: Weight = None,
    kind: Model = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="The number of folds.")] = 10,
    seed: Seed = 0,
    as_json: AsJson = False,
    page: Page = None,
    *,
    sequence: dict[str, Any],
    sampler: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Cross-validate a classifier beside naive Bayes and logistic regression."""
    check_outputs(page, inputs=(data,))
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.report.classifier import evaluate_report
    from pbayes.tools import evaluation

    estimator = classifier(kind, sequence, sampler, types.of(X, y), seed, verbose=False)
    result = evaluation.evaluate(
        estimator,
        X,
        y,
        sample_weight=sample_weight,
        n_folds=folds,
        random_state=seed,
        progress=note,
    )
    report = evaluate_report(result, Path(data).name, type(estimator).__name__, y.name)
    deliver(report, as_json, page)
