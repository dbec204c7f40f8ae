"""The reports of ``fit`` and ``explain``. ``source`` names the file in a title."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes.errors import counted
from pbayes.model.explanations import RowExplanation
from pbayes.model.schema import align
from pbayes.model.score_model import ScoreModel
from pbayes.report.columns import columns_section
from pbayes.report.effects import (
    ByColumn,
    by_column,
    column_records,
    effects_section,
    importance_section,
    row_section,
)
from pbayes.report.forecasts import Forecasts
from pbayes.report.predictions import Predictions, predictions_of, predictions_section
from pbayes.report.rules import MOST_RULES_DRAWN, row_rules_section, rule_record, rules_section
from pbayes.report.sections import PageOnly, Report, Section, short
from pbayes.tables.values import spell

if TYPE_CHECKING:
    from pbayes.tools.compaction import Compaction

_RULES_AFTER_A_FIT = 10


def describe(model: ScoreModel[Any]) -> str:
    """Say what a model is, and what constraints it obeys."""
    rules = counted(len(model.patches), "rule")
    if model.draws is not None:
        rules = f"an average of {len(model.draws):,} lists of rules, with {rules} among them"
    what = "the target" if model.target is None else repr(model.target)
    base = f", on top of {model.offset_column or model.outcome.base_name}" * model.needs_base
    obeys = model.constraints.in_words(getattr(model, "classes", None))
    return f"The model takes {what} as {model.outcome}, and predicts it by {rules}{base}.{obeys}"


def _outcome_record(model: ScoreModel[Any]) -> dict[str, Any]:
    """What a model predicts, and under which constraints, as JSON gives it."""
    return {
        "likelihood": model.outcome.record()["kind"],
        "classes": getattr(model, "classes", None),
        "offset_column": model.offset_column,
        "constraints": model.constraints,
    }


def fit_report(
    model: ScoreModel[Any],
    source: str,
    X: Any,
    y: Any,
    weight: Any,
    compaction: "Compaction | None",
) -> Report:
    """A new model and its training rows. If it is a compact one, ``compaction`` made it."""
    summary = f"{describe(model)} It was fitted on {counted(len(y), 'row')}."
    fidelity = None
    if compaction:
        fidelity = {name: value for name, value in vars(compaction).items() if name != "model"}
        summary += (
            f" On those {model.outcome.agreement_phrase.format(compaction.agreement)} differ by "
            f"{short(compaction.mean_gap)} on average (KL {compaction.kl:.4f}) and at most "
            f"{short(compaction.largest_gap)}."
        )
    rules, columns = model._explain(None, None, MOST_RULES_DRAWN), by_column(model, None)
    caption = "These are the training rows, which flatter the model: see 'pbayes evaluate'."
    return Report(
        f"Model from {source}",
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
            **_outcome_record(model),
            "n_patches": len(model.patches),
            "fidelity": fidelity,
            "columns": model.columns,
            "rules": [rule_record(rule) for rule in rules[:_RULES_AFTER_A_FIT]],
            **column_records(columns),
        },
    )


class ExplainedRows(NamedTuple):
    """A table, and the explanations of some of its rows by their number from 1.

    The first ``n_shown`` of those are shown, and the JSON has them all. ``ids`` is any column of
    the table by which to label them.
    """

    table: Any
    base_proba: Any
    explained: Mapping[int, RowExplanation]
    n_shown: int
    ids: Any = None

    def id_of(self, number: int) -> str | None:
        """A row's id as text, if it has one."""
        cell = None if self.ids is None else self.ids.iloc[number - 1]
        return cell if isinstance(cell, str) else spell(cell)

    def label(self, number: int) -> str:
        """What a heading calls a row."""
        own = self.id_of(number)
        return f"row {number}" + ("" if own is None else f" ({self.ids.name} = {own})")


def explain_report(
    model: ScoreModel[Any],
    source: str,
    top: int | None,
    rows: ExplainedRows | None,
    remarks: Sequence[str],
    predictions: Predictions | Forecasts | None,
) -> Report:
    """A model from the top down: how good it is, its columns, some rows, and its ``top`` rules."""
    rules = model._explain(None, None, top)
    strongest = rules_section(
        rules, model.target, total=len(model._rules.ranked), elsewhere="For more, use --top."
    )
    columns = by_column(model, rows.table if rows else None)
    explained = rows.explained if rows else {}
    shown = dict(islice(explained.items(), rows.n_shown if rows else 0))
    if rows and model.draws is not None:
        averaged = "Scores are posterior means. Predictions are averaged over the lists of rules."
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
            *(
                row_rules_section(rows.label(n), row, model.outcome)
                for n, row in shown.items()
                if rows
            ),
            Section("", remarks),
        ],
        data={
            **_outcome_record(model),
            "rules": [rule_record(rule) for rule in rules],
            "rows": [_row_record(number, row, rows) for number, row in explained.items() if rows],
            **column_records(columns),
        },
    )


def _reasons(
    columns: ByColumn, rows: ExplainedRows, shown: Mapping[int, RowExplanation]
) -> list[Section]:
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
        sections.append(row_section(rows.label(number), columns, cells, values[place], row))
    return sections


def _row_record(number: int, row: RowExplanation, rows: ExplainedRows) -> dict[str, Any]:
    contributions = [rule_record(part) for part in row.contributions]
    return {"row": number, "id": rows.id_of(number)} | vars(row) | {"contributions": contributions}
