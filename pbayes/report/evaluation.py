"""The report of ``evaluate``."""

import math
import shlex
from dataclasses import replace

import pandas as pd

from pbayes.errors import counted
from pbayes.model.offsets import OffsetColumn
from pbayes.outcomes import scoring
from pbayes.report.columns import data_section
from pbayes.report.forecasts import Forecasts, forecasts_section
from pbayes.report.predictions import Predictions, predictions_section
from pbayes.report.sections import PageOnly, Report, Section, Table
from pbayes.tables.constraints import Constraints
from pbayes.tools.evaluation import Evaluation, RegressionEvaluation

_HELD_OUT = "Every row was predicted by a model that had not seen it."


def evaluate_report(
    result: Evaluation | RegressionEvaluation,
    source: str,
    estimator: str,
    target: str,
    offsets: OffsetColumn | None,
    constraints: Constraints,
) -> Report:
    """A cross-validation of the estimator with this name, beside the baselines."""
    if isinstance(result, RegressionEvaluation):
        return _report_of_amounts(result, source, estimator, target, offsets, constraints)
    about = (
        f"{estimator} on {source}: {counted(len(result.labels), 'row')}, "
        f"{len(result.classes)} classes of {target!r}, {result.n_folds} folds."
        f"{constraints.in_words(result.classes)}"
    )
    legend = (
        "Lower is better, and ± is one standard error. Difference: a model's log loss less that of "
        "the patches, row by row. Calibration: the mean distance between confidence and accuracy."
    )
    formats = {
        "Model": "{model}",
        "Error": "{error:.1%} ± {error_se:.1%}",
        "Log loss": "{log_loss:.3f} ± {log_loss_se:.3f}",
        "Difference": "{extra_log_loss:+.3f} ± {extra_log_loss_se:.3f}",
        "Calibration": "{calibration_error:.3f} ± {calibration_error_se:.3f}",
    }
    labels, weight, own_proba = result.labels, result.weight, result.proba["patches"]
    classes = result.classes.tolist()
    predictions = Predictions(result.proba, classes, labels, weight, _HELD_OUT, result.positive)
    return Report(
        f"Cross-validation on {source}",
        background=data_section(about, result.columns),
        sections=[
            Section("Scores", [_scores_table(result.scores, formats), legend]),
            _decisions_section(result),
            PageOnly(lambda: predictions_section(predictions)),
        ],
        data={
            "rows": len(labels),
            "folds": result.n_folds,
            "likelihood": "classes",
            "classes": result.classes,
            "constraints": constraints,
            "columns": result.columns,
            "scores": result.scores,
            "positive": result.positive,
            "threshold": result.threshold,
            "confusion": scoring.confusion(own_proba, labels, weight),
            "reliability": scoring.reliability(own_proba, labels, weight),
        },
    )


def _report_of_amounts(
    result: RegressionEvaluation,
    source: str,
    estimator: str,
    target: str,
    offsets: OffsetColumn | None,
    constraints: Constraints,
) -> Report:
    about = (
        f"{estimator} on {source}: {counted(len(result.y), 'row')}, {result.n_folds} folds. "
        f"{target!r} is taken as {result.outcome}{f', with {offsets}' if offsets else ''}."
        f"{constraints.in_words()}"
    )
    legend = (
        "± is one standard error. RMSE: the root mean squared error of the mean. CRPS: the error "
        "of the whole distribution, in the target's units too. Lower is better for both. "
        "Difference: a model's CRPS less that of the patches, row by row. Coverage: the share of "
        "the rows inside their 90% intervals, which should be near 90%."
    )
    # The amounts may be of any size, so the best CRPS sets how many decimals they need.
    form = f",.{max(0, 2 - math.floor(math.log10(max(result.scores['crps'].min(), 1e-9))))}f"
    formats = {
        "Model": "{model}",
        "RMSE": f"{{rmse:{form}}} ± {{rmse_se:{form}}}",
        "CRPS": f"{{crps:{form}}} ± {{crps_se:{form}}}",
        "Difference": f"{{extra_crps:+{form}}} ± {{extra_crps_se:{form}}}",
        "Coverage": "{coverage:.1%} ± {coverage_se:.1%}",
    }
    forecasts = Forecasts(result.forecasts, result.y, result.weight, target, _HELD_OUT)
    return Report(
        f"Cross-validation on {source}",
        background=data_section(about, result.columns),
        sections=[
            Section("Scores", [_scores_table(result.scores, formats), legend]),
            PageOnly(lambda: forecasts_section(forecasts)),
        ],
        data={
            "rows": len(result.y),
            "folds": result.n_folds,
            "likelihood": result.outcome.record()["kind"],
            "offset_column": offsets,
            "constraints": constraints,
            "columns": result.columns,
            "scores": result.scores,
        },
    )


def _scores_table(scores: pd.DataFrame, formats: dict[str, str]) -> Table:
    """The patches, which are the first model, have no difference from themselves."""
    own = Table.of_frame(scores[:1], formats | {"Difference": ""})
    return replace(own, rows=[*own.rows, *Table.of_frame(scores[1:], formats).rows])


def _decisions_section(result: Evaluation) -> Section:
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
        option = shlex.quote(f"{result.positive}={result.threshold:.6g}")
        legend += (
            f" At these costs, it pays to act above a probability of {result.threshold:.3g}. To do "
            f"so, give 'pbayes predict' or 'pbayes export' the option --threshold {option}"
        )
    return Section("Ranking and decisions", [Table.of_frame(result.scores, formats), legend])
