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
from pbayes.cli.options import AsJson, Page, Seed, check_outputs, given, option_group, optional
from pbayes.cli.output import deliver, note
from pbayes.cli.reading import Data, ReadOptions, Target, find_column, load, reads_table

_OPTIONS = {
    "groups": optional(
        str, "--group", "COLUMN", "Keep the rows of each of its values in one fold."
    ),
    "time": optional(str, "--time", "COLUMN", "Test each period on a model of the earlier ones."),
    "positive": optional(str, "--positive", "CLASS", "The class of interest. Default: the rarer."),
    "costs": optional(str, "--costs", "A,B", "What a false alarm and a miss cost."),
    "compact": optional(int, "--compact", "N", "Also score a compact model of N rules."),
}


@reads_table
@sets_types
@sets_sequence
@sets_sampler
@option_group("decision", given, _OPTIONS)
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
    decision: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Cross-validate a classifier beside naive Bayes and logistic regression."""
    check_outputs(page, inputs=(data,))
    X, y, sample_weight = split_table(load(data, reading), target, weight)
    for name, flag in (("groups", "--group"), ("time", "--time")):
        if name in decision:
            decision[name] = X[find_column(X.columns, decision[name], flag)]
    if "costs" in decision:
        decision["costs"] = decision["costs"].split(",")
    column_types = types.of(X, y)
    if "groups" in decision:  # no test row's group is ever seen in training
        column_types.setdefault(decision["groups"].name, "ignore")

    runtime.start_jax()
    from pbayes.report.classifier import evaluate_report
    from pbayes.tools import evaluation

    estimator = classifier(kind, sequence, sampler, column_types, seed, verbose=False)
    result = evaluation.evaluate(
        estimator,
        X,
        y,
        sample_weight=sample_weight,
        n_folds=folds,
        random_state=seed,
        progress=note,
        **decision,
    )
    report = evaluate_report(result, Path(data).name, type(estimator).__name__, y.name)
    deliver(report, as_json, page)
