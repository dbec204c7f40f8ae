"""The reports of ``fit``, ``explain`` and ``evaluate``. ``source`` names the file in a title."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from pbayes.errors import counted, listed
from pbayes.model.explanations import RowExplanation
from pbayes.model.fitted import PatchModel
from pbayes.report.columns import columns_section, data_section
from pbayes.report.predictions import Predictions, predictions_of, predictions_section
from pbayes.report.rules import MOST_RULES_DRAWN, row_section, rule_record, rules_section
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
    rules = model.explain(top=MOST_RULES_DRAWN)
    caption = "These are the training rows, which flatter the model: see 'pbayes evaluate'."
    return Report(
        f"Classifier from {source}",
        background=columns_section(model.columns),
        sections=[
            rules_section(rules, terminal_rows=_RULES_AFTER_A_FIT),
            PageOnly(lambda: predictions_section(predictions_of(model, X, y, caption, weight))),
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
        },
    )


def explain_report(
    model: PatchModel,
    source: str,
    top: int | None,
    rows: Mapping[int, RowExplanation],
    n_shown: int,
    remarks: Sequence[str],
    predictions: Predictions | None,
) -> Report:
    """A model's ``top`` rules, and the explanations of some rows by their number.

    The JSON has all those rows. The first ``n_shown`` are shown, followed by the ``remarks``, and
    in a terminal they take the place of the rules.
    """
    rules, classes = model.explain(top=top), model.classes.tolist()
    strongest = rules_section(rules, total=len(model.patches), elsewhere="For more, use --top.")
    shown = [row_section(number, row, classes) for number, row in islice(rows.items(), n_shown)]
    if rows and model.draws is not None:
        averaged = "Scores are posterior means. Probabilities are averaged over the classifiers."
        remarks = [averaged, *remarks]
    return Report(
        f"Rules of {source}",
        background=PageOnly(lambda: columns_section(model.columns)),
        sections=[
            Section("", [describe(model)]),
            PageOnly(lambda: strongest) if rows else strongest,
            predictions_section(predictions),
            *shown,
            Section("", remarks),
        ],
        data={
            "classes": classes,
            "rules": [rule_record(rule) for rule in rules],
            "rows": [_row_record(number, row) for number, row in rows.items()],
        },
    )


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
    predictions = Predictions(result.proba, result.classes.tolist(), labels, weight, caption)
    return Report(
        f"Cross-validation on {source}",
        background=data_section(about, result.columns),
        sections=[
            Section("Scores", [_scores_table(result), legend]),
            predictions_section(predictions),
        ],
        data={
            "rows": len(labels),
            "folds": result.n_folds,
            "classes": result.classes,
            "columns": result.columns,
            "scores": result.scores,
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
