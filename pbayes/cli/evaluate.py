"""``pbayes evaluate``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbayes.cli import runtime
from pbayes.cli.learning import (
    Model,
    Types,
    Weight,
    estimator_for,
    only_for_classes,
    sets_outcome,
    sets_sampler,
    sets_sequence,
    sets_types,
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
@sets_outcome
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
    outcome: dict[str, str],
    sequence: dict[str, Any],
    sampler: dict[str, Any],
    decision: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Cross-validate a model beside a linear one and, for classes, naive Bayes."""
    from pbayes.cli.targets import read_task

    check_outputs(page, inputs=(data,))
    needs_classes = only_for_classes(kind, sequence, sampler, decision)
    task = read_task(load(data, reading), target, weight, needs_classes, **outcome)
    X, y, sample_weight = task[:3]
    for name, flag in (("groups", "--group"), ("time", "--time")):
        if name in decision:
            decision[name] = X[find_column(X.columns, decision[name], flag)]
    if "costs" in decision:
        decision["costs"] = decision["costs"].split(",")
    column_types = types.of(X, y)
    if "groups" in decision:  # no test row's group is ever seen in training
        column_types.setdefault(decision["groups"].name, "ignore")

    runtime.start_jax()
    from pbayes.report.evaluation import evaluate_report
    from pbayes.tables.constraints import read_constraints
    from pbayes.tools import evaluation

    estimator = estimator_for(task, kind, sequence, sampler, column_types, seed, verbose=False)
    result = evaluation.evaluate(
        estimator,
        X,
        y,
        sample_weight=sample_weight,
        n_folds=folds,
        random_state=seed,
        progress=note,
        **decision,
        **task.base,
    )
    names = Path(data).name, type(estimator).__name__, str(y.name)
    constraints = read_constraints(sampler, result.columns)
    deliver(evaluate_report(result, *names, task.offset_column, constraints), as_json, page)
