"""``pbayes fit``."""

from dataclasses import replace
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
from pbayes.cli.options import AsJson, Page, Seed, check_outputs
from pbayes.cli.output import deliver, say
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table


@reads_table
@sets_types
@sets_sequence
@sets_sampler
@sets_outcome
def fit(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    target: Target = None,
    weight: Weight = None,
    kind: Model = None,
    compact: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=1000, help="Save N rules that imitate the full model."
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    page: Page = None,
    *,
    outcome: dict[str, str],
    sequence: dict[str, Any],
    sampler: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Learn to predict a table's classes, amounts or counts, and save the model."""
    from pbayes.cli.targets import read_task

    check_outputs(output, page, inputs=(data,))
    needs_classes = only_for_classes(kind, sequence, sampler)
    task = read_task(load(data, reading), target, weight, needs_classes, **outcome)
    X, y, weights = task[:3]

    runtime.start_jax()
    from pbayes.report.models import fit_report

    estimator = estimator_for(task, kind, sequence, sampler, types.of(X, y), seed, verbose=True)
    model = estimator.fit(X, y, sample_weight=weights, **task.base).model_
    model = replace(model, missing=reading.missing, offset_column=task.offset_column)
    compacted = None
    if compact:
        from pbayes.tools import compaction

        compacted = compaction.compact(model, X, compact, sample_weight=weights, random_state=seed)
        model = compacted.model
    model.save(output)
    deliver(fit_report(model, Path(data).name, X, y, weights, compacted), as_json, page)
    if not as_json:
        say(f"Saved as {output}.")
