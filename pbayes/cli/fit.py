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
    classifier,
    sets_sampler,
    sets_sequence,
    sets_types,
    split_table,
)
from pbayes.cli.options import AsJson, Page, Seed, check_outputs
from pbayes.cli.output import deliver, say
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table


@reads_table
@sets_types
@sets_sequence
@sets_sampler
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
    sequence: dict[str, Any],
    sampler: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Learn a classifier from a table, and save it."""
    check_outputs(output, page, inputs=(data,))
    X, y, weights = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.report.classifier import fit_report

    estimator: Any = classifier(kind, sequence, sampler, types.of(X, y), seed, verbose=True)
    model = estimator.fit(X, y, sample_weight=weights).model_
    compacted = None
    if compact:
        from pbayes.tools import compaction

        compacted = compaction.compact(model, X, compact, sample_weight=weights, random_state=seed)
        model = compacted.model
    model = replace(model, missing=reading.missing)
    model.save(output)
    deliver(fit_report(model, Path(data).name, X, y, weights, compacted), as_json, page)
    if not as_json:
        say(f"Saved as {output}.")
