"""``pbayes fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from pbayes.cli import runtime
from pbayes.cli.explain import describe, rule_record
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
from pbayes.cli.output import say, show_json, show_table
from pbayes.cli.reading import Data, ReadOptions, Target, load, reads_table
from pbayes.errors import counted


@reads_table
@sets_types
@sets_sequence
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
    report: Report = None,
    *,
    sequence: dict[str, Any],
    types: Types,
    reading: ReadOptions,
) -> None:
    """Learn a classifier from a table, and save it."""
    check_outputs(output, report, inputs=(data,))
    X, y, sample_weight = split_table(load(data, reading), target, weight)

    runtime.start_jax()
    from pbayes.report import tabular

    estimator: Any = classifier(kind, sequence, types.of(X, y), seed, verbose=True)
    model = estimator.fit(X, y, sample_weight=sample_weight).model_
    fidelity = None
    if compact:
        from pbayes.tools import compaction

        found = compaction.compact(
            model, X, compact, sample_weight=sample_weight, random_state=seed
        )
        model, fidelity = found.model, {k: v for k, v in vars(found).items() if k != "model"}
    replace(model, missing=reading.missing).save(output)

    summary = f"{describe(model)} It was fitted on {counted(len(y), 'row')}."
    if fidelity:
        summary += (
            f" On those it predicts the same class as the full model in {fidelity['agreement']:.1%}"
            f", and its probabilities differ by {fidelity['mean_gap']:.3f} on average (KL "
            f"{fidelity['kl']:.4f}) and at most {fidelity['largest_gap']:.3f}."
        )
    if report:
        from pbayes.report.classifier import predictions_of, write_classifier

        caption = "These are the training rows, which flatter the model: see 'pbayes evaluate'."
        predictions = predictions_of(model, X, y, caption, sample_weight)
        rules = model.explain(top=30)
        title = f"Classifier from {Path(data).name}"
        write_classifier(
            report, title, summary, model.columns, rules=rules, predictions=predictions
        )
    rules = model.explain(top=10)
    if as_json:
        show_json(
            {
                "rows": len(y),
                "target": model.target,
                "classes": model.classes,
                "n_patches": len(model.patches),
                "fidelity": fidelity,
                "columns": [vars(column) for column in model.columns],
                "rules": [rule_record(rule) for rule in rules],
            }
        )
        return
    show_table(*tabular.columns_table(model.columns))
    say("\nThe strongest rules", "bold")
    show_table(*tabular.rules_table(rules))
    say(f"\n{summary} Saved as {output}.")
