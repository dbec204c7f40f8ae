"""The reports of ``fit``, ``explain`` and ``evaluate``. ``source`` names the file in a title."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes.errors import counted, listed
from pbayes.model.explanations import RowExplanation
from pbayes.model.fitted import PatchModel
from pbayes.model.schema import align
from pbayes.report.columns import columns_section, data_section
from pbayes.report.effects import (
    ByColumn,
    by_column,
    column_records,
    effects_section,
    importance_section,
    row_section,
)
from pbayes.report.predictions import Predictions, predictions_of, predictions_section
from pbayes.report.rules import MOST_RULES_DRAWN, row_rules_section, rule_record, rules_section
from pbayes.report.sections import PageOnly, Report, Section, Table
from pbayes.tools import scoring

if TYPE_CHECKING:
    from pbayes.tools.compaction import Compaction
    from pbayes.tools.evaluation import Evaluation

_RULES_AFTER_A_FIT = 10


def describe(model: PatchModel) -> str:
    """Say in a sentence what a model is."""
    rules = counted(len(model.patches), "rule")
    if model.draws is not None:
        rules = f"an average of {len(model.draws):,} classifiers, with {rules} among them"
    what = "the class" if model.target is None else repr(model.target)
    start = ", on top of another model's probabilities" if model.needs_base else ""
    return f"The model predicts {what} ({listed(model.classes)}) by {rules}{start}."


def fit_report(
    model: PatchModel, source: str, X: Any, y: Any, weight: Any, compaction: "Compaction | None"
) -> Report:
    """A new model and its training rows. If it is a compact one, ``compaction`` made it."""
    summary = f"{describe(model)} It was fitted on {counted(len(y), 'row')}."
    fidelity = None
    if compaction:
        fidelity = {name: value for name, value in vars(compaction).items() if name != "model"}
        summary += (
            f" On those it predicts the same class as the full model in {compaction.agreement:.1%}"
            f", and its probabilities differ by {compaction.mean_gap:.3f} on average (KL "
            f"{compaction.kl:.4f}) and at most {compaction.largest_gap:.3f}."
        )
    rules, columns = model.explain(top=MOST_RULES_DRAWN), by_column(model, None)
    caption = "These are the training rows, which flatter the model: see 'pbayes evaluate'."
    return Report(
        f"Classifier from {source}",
        background=columns_section(model.columns),
        sections=[
            PageOnly(lambda: predictions_section(predictions_of(model, X, y, caption, weight))),
            importance_section(columns),
            effects_section(columns),
            rules_section(rules, model.target, terminal_rows=_RULES_AFTER_A_FIT),
        ],
        conclusion=Section("", [summary]),
        data={
            "rows": len(y),
            "target": model.target,
            "classes": model.classes,
            "n_patches": len(model.patches),
            "fidelity": fidelity,
            "columns": model.columns,
            "rules": [rule_record(rule) for rule in rules[:_RULES_AFTER_A_FIT]],
            **column_records(columns),
        },
    )


class Rows(NamedTuple):
    """A table, and the explanations of some of its rows by their number from 1.

    The first ``n_shown`` of those are shown, and the JSON has them all.
    """

    table: Any
    base_proba: Any
    explained: Mapping[int, RowExplanation]
    n_shown: int


def explain_report(
    model: PatchModel,
    source: str,
    top: int | None,
    rows: Rows | None,
    remarks: Sequence[str],
    predictions: Predictions | None,
) -> Report:
    """A model from the top down: how good it is, its columns, some rows, and its ``top`` rules."""
    rules, classes = model.explain(top=top), model.classes.tolist()
    strongest = rules_section(
        rules, model.target, total=len(model._rules.ranked), elsewhere="For more, use --top."
    )
    columns = by_column(model, rows.table if rows else None)
    explained = rows.explained if rows else {}
    shown = dict(islice(explained.items(), rows.n_shown if rows else 0))
    if rows and model.draws is not None:
        averaged = "Scores are posterior means. Probabilities are averaged over the classifiers."
        remarks = [averaged, *remarks]
    return Report(
        f"Rules of {source}",
        background=PageOnly(lambda: columns_section(model.columns)),
        sections=[
            Section("", [describe(model)]),
            predictions_section(predictions),
            importance_section(columns),
            effects_section(columns),
            *(_reasons(columns, rows, shown) if columns and rows else []),
            PageOnly(lambda: strongest) if rows else strongest,
            *(row_rules_section(number, row, model.outcome) for number, row in shown.items()),
            Section("", remarks),
        ],
        data={
            "classes": classes,
            "rules": [rule_record(rule) for rule in rules],
            "rows": [_row_record(number, row) for number, row in explained.items()],
            **column_records(columns),
        },
    )


def _reasons(columns: ByColumn, rows: Rows, shown: Mapping[int, RowExplanation]) -> list[Section]:
    """For each row that is shown, what its columns contribute."""
    model, positions = columns.model, np.array(list(shown), np.intp) - 1
    frame = align(rows.table, model.columns, model.named).take(positions)
    base = None if rows.base_proba is None else rows.base_proba[positions]
    background = rows.table if model._profile is None else None
    values = model._contributions(frame, base, background).values
    sections = []
    for place, (number, row) in enumerate(shown.items()):
        used = (column.name for column in model.columns if column.kind != "ignore")
        cells = {name: [*frame[name].levels, None][frame[name].codes[place]] for name in used}
        sections.append(row_section(number, columns, cells, values[place], row))
    return sections


def _row_record(number: int, row: RowExplanation) -> dict[str, Any]:
    contributions = [rule_record(part) for part in row.contributions]
    return {"row": number} | vars(row) | {"contributions": contributions}


def evaluate_report(result: "Evaluation", source: str, estimator: str, target: str) -> Report:
    """A cross-validation of the estimator with this name, beside the baselines."""
    about = (
        f"{estimator} on {source}: {counted(len(result.labels), 'row')}, "
        f"{len(result.classes)} classes of {target!r}, {result.n_folds} folds."
    )
    legend = (
        "Lower is better, and ± is one standard error. Difference: a model's log loss less that of "
        "the patches, row by row. Calibration: the mean distance between confidence and accuracy."
    )
    caption = "Every row was predicted by a model that had not seen it."
    labels, weight, own_proba = result.labels, result.weight, result.proba["patches"]
    classes = result.classes.tolist()
    predictions = Predictions(result.proba, classes, labels, weight, caption, result.positive)
    return Report(
        f"Cross-validation on {source}",
        background=data_section(about, result.columns),
        sections=[
            Section("Scores", [_scores_table(result), legend]),
            _decisions_section(result),
            PageOnly(lambda: predictions_section(predictions)),
        ],
        data={
            "rows": len(labels),
            "folds": result.n_folds,
            "classes": result.classes,
            "columns": result.columns,
            "scores": result.scores,
            "positive": result.positive,
            "threshold": result.threshold,
            "confusion": scoring.confusion(own_proba, labels, weight),
            "reliability": scoring.reliability(own_proba, labels, weight),
        },
    )


def _scores_table(result: "Evaluation") -> Table:
    formats = {
        "Model": "{model}",
        "Error": "{error:.1%} ± {error_se:.1%}",
        "Log loss": "{log_loss:.3f} ± {log_loss_se:.3f}",
        "Difference": "{extra_log_loss:+.3f} ± {extra_log_loss_se:.3f}",
        "Calibration": "{calibration_error:.3f} ± {calibration_error_se:.3f}",
    }
    own = Table.of_frame(result.scores[:1], formats | {"Difference": ""})
    return replace(own, rows=[*own.rows, *Table.of_frame(result.scores[1:], formats).rows])


def _decisions_section(result: "Evaluation") -> Section:
    formats = {
        "Model": "{model}",
        "ROC AUC": "{roc_auc:.3f}",
        "Average precision": "{average_precision:.3f}",
    }
    about = (
        "in the mean over the classes" if result.positive is None else f"for {result.positive!r}"
    )
    legend = f"Higher is better for the ranking, which is {about}."
    if result.threshold is not None:
        formats |= {"Cost of a row": "{cost:.4g}", "Precision": "{precision:.1%}"}
        formats |= {"Recall": "{recall:.1%}"}
        legend += f" At these costs, it pays to act above a probability of {result.threshold:.3g}."
    return Section("Ranking and decisions", [Table.of_frame(result.scores, formats), legend])
