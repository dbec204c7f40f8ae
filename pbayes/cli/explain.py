"""``pbayes explain``."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.cli.options import AsJson, ModelFile, Report, check_outputs
from pbayes.cli.output import note, say, show_json, show_table
from pbayes.cli.predict import base_proba, chunks_for
from pbayes.cli.probabilities import Proba
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError, counted, listed
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    import pandas as pd

    from pbayes.model.explanations import Contribution, RowExplanation, Rule
    from pbayes.model.fitted import PatchModel

_ROWS_SHOWN = 5


@reads_table
def explain(
    model_file: ModelFile,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A table whose rows to explain.")
    ] = None,
    rows: Annotated[
        list[int] | None,
        typer.Option(
            "--row",
            metavar="N",
            min=1,
            help="A row to explain, counted from 1; repeatable. Default: the first five, or all "
            "with --json.",
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many rules to list; 0 lists all.")
    ] = 20,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="DATA's true classes. Default: the name in training."),
    ] = None,
    proba: Proba = None,
    as_json: AsJson = False,
    report: Report = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show a model's rules or, given a table, the rules behind its rows' predictions."""
    import pandas as pd

    from pbayes.model.storage import load
    from pbayes.report import tabular

    check_outputs(report, inputs=(model_file, data))
    if data is None and (rows or target or proba):
        raise InputError("--row, --target and --proba refer to a table. Give DATA after MODEL.")
    model = load(model_file)
    rules, classes = model.explain(top=top or None), model.classes.tolist()
    table = None if data is None else pd.concat(chunks_for(model, data, reading))
    explained = {} if table is None else _explain_rows(model, table, rows, as_json, top, proba)
    tables = {
        f"Row {number}: {row.prediction}": tabular.row_table(row, classes)
        for number, row in list(explained.items())[: len(rows or ()) or _ROWS_SHOWN]
    }

    if report:
        from pbayes.report.classifier import write_classifier

        write_classifier(
            *(report, f"Rules of {model_file.name}", describe(model), model.columns),
            rules=rules,
            predictions=_predictions(model, table, target, proba),
            rows=tables,
        )
    if as_json:
        found = {"classes": classes, "rules": [rule_record(rule) for rule in rules]}
        show_json(found | {"rows": [_row_record(*item) for item in explained.items()]})
    elif table is None:
        say(describe(model) + "\n")
        show_table(*tabular.rules_table(rules))
        if len(rules) < len(model.patches):
            say(f"\nThese are the strongest {len(rules):,}. For more, use --top.")
    else:
        for heading, content in tables.items():
            say(heading, "bold")
            show_table(*content)
            say()
        if model.draws is not None:
            say("Scores are posterior means. Probabilities are averaged over the classifiers.")
        if not rows and len(table) > len(tables):
            say(f"These are the first {len(tables)} of {len(table):,} rows. Choose with --row.")


def describe(model: "PatchModel") -> str:
    """What a model is, in a sentence."""
    rules = counted(len(model.patches), "rule")
    if model.draws is not None:
        rules = f"an average of {len(model.draws):,} classifiers, with {rules} among them"
    what = "the class" if model.target is None else repr(model.target)
    start = ", on top of another model's probabilities" * model.needs_base
    return f"The model predicts {what} ({listed(model.classes)}) by {rules}{start}."


def rule_record(item: "Rule | Contribution") -> dict[str, Any]:
    """A rule or a contribution as JSON."""
    fields = vars(item) | {"condition": str(item.condition)}
    return {"class" if name == "label" else name: value for name, value in fields.items()}


def _row_record(number: int, row: "RowExplanation") -> dict[str, Any]:
    return {"row": number} | vars(row) | {"contributions": [*map(rule_record, row.contributions)]}


def _explain_rows(
    model: "PatchModel",
    table: "pd.DataFrame",
    rows: list[int] | None,
    all_rows: bool,
    top: int,
    proba: list[str] | None,
) -> dict[int, "RowExplanation"]:
    if rows and max(rows) > len(table):
        raise InputError(f"--row {max(rows)}: the table has only {counted(len(table), 'row')}.")
    numbers = rows or range(1, 1 + (len(table) if all_rows else min(len(table), _ROWS_SHOWN)))
    chosen = table.iloc[[number - 1 for number in numbers]]
    found = model.explain(chosen, base_proba(model, chosen, proba), top=top or None)
    return dict(zip(numbers, found, strict=True))


def _predictions(
    model: "PatchModel", table: "pd.DataFrame | None", target: str | None, proba: list[str] | None
) -> Any:
    from pbayes.report.classifier import predictions_of

    found = None
    if table is not None and (target is not None or model.target in table.columns):
        name = model.target if target is None else find_column(table.columns, target, "--target")
        caption = "These are the table's rows. If the model was fitted on them, they flatter it."
        base = base_proba(model, table, proba)
        found = predictions_of(model, table, table[name], caption, base_proba=base)
    if found is None:
        note("For a reliability diagram and a confusion matrix, give DATA with its true classes.")
    return found
