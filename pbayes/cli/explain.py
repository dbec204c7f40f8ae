"""``pbayes explain``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes.cli.options import AsJson, Exposure, ModelFile, Offset, Page, Proba, check_outputs
from pbayes.cli.output import deliver, note
from pbayes.cli.predict import base_proba, chunks_for, with_offsets
from pbayes.cli.reading import ReadOptions, reads_table
from pbayes.errors import InputError, counted
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    import pandas as pd

    from pbayes.model.score_model import ScoreModel

_ROWS_SHOWN = 5


@reads_table
def explain(
    model_file: ModelFile,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A table whose rows to explain.")
    ] = None,
    rows: Annotated[
        list[str] | None,
        typer.Option(
            "--row",
            metavar="N",
            help="A row to explain, counted from 1 or by its --id; repeatable. Default: the first "
            "five, or all with --json.",
        ),
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="COLUMN",
            help="Label rows by this column, and let --row name them by it.",
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many rules to list; 0 lists all.")
    ] = 20,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="DATA's outcomes. Default: the name in training."),
    ] = None,
    proba: Proba = None,
    as_json: AsJson = False,
    page: Page = None,
    offset: Offset = None,
    exposure: Exposure = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show what matters to a model and its rules and, given a table, why rows are predicted so."""
    import pandas as pd

    from pbayes.model.storage import load
    from pbayes.report.models import ExplainedRows, explain_report

    check_outputs(page, inputs=(model_file, data))
    if data is None and (rows or id_column or target or proba or offset or exposure):
        raise InputError(
            "--row, --id, --target, --proba, --offset and --exposure refer to a table. Give DATA "
            "after MODEL."
        )
    model = load(model_file)
    explained, predictions, remarks = None, None, []
    if data is not None:
        model = with_offsets(model, offset, exposure)
        table = pd.concat(
            chunks_for(model, data, reading, [id_column.strip()] if id_column else [])
        )
        ids = table[find_column(table.columns, id_column, "--id")] if id_column else None
        numbers: Sequence[int] = range(1, 1 + len(table))[: None if as_json else _ROWS_SHOWN]
        if rows:
            numbers = [number for row in rows for number in _row_numbers(row, len(table), ids)]
        chosen = table.iloc[[number - 1 for number in numbers]]
        found = model.explain(chosen, base_proba(model, chosen, proba), top=top or None)
        by_number = dict(zip(numbers, found, strict=True))
        n_shown = len(numbers) if rows else _ROWS_SHOWN
        explained = ExplainedRows(table, base_proba(model, table, proba), by_number, n_shown, ids)
        if not rows and len(table) > _ROWS_SHOWN:
            remarks = [
                f"These are the first {_ROWS_SHOWN} of {len(table):,} rows. Choose with --row."
            ]
        if page:
            predictions = _predictions(model, table, target, proba)
    if page and predictions is None:
        note("For plots of how good the model is, give DATA with its true outcomes.")
    report = explain_report(model, model_file.name, top or None, explained, remarks, predictions)
    deliver(report, as_json, page)


def _row_numbers(asked: str, n_rows: int, ids: "pd.Series | None") -> list[int]:
    """The rows that one ``--row`` names, counted from 1. Where ids are numbers, it is an id."""
    from pbayes.tables.values import factorize, spell

    if ids is not None:
        values = factorize(ids)
        if (code := values.positions.get(spell(asked) or "")) is not None:
            return ((values.codes == code).nonzero()[0] + 1).tolist()
        if not asked.isdecimal() or any(level.isdecimal() for level in values.levels):
            raise InputError(f"--row: no row has {asked!r} in {ids.name!r}.")
    if not (asked.isdecimal() and int(asked) > 0):
        raise InputError(
            f"--row takes a number from 1, not {asked!r}. To name a row by its id, add --id COLUMN."
        )
    if int(asked) > n_rows:
        raise InputError(f"--row {asked}: the table has only {counted(n_rows, 'row')}.")
    return [int(asked)]


def _predictions(
    model: "ScoreModel[Any]", table: "pd.DataFrame", target: str | None, proba: list[str] | None
) -> Any:
    """The model's predictions beside the true outcomes, if the table has them."""
    from pbayes.report.predictions import predictions_of

    name = model.target if target is None else find_column(table.columns, target, "--target")
    if name not in table.columns:
        return None
    caption = "These are the table's rows. If the model was fitted on them, they flatter it."
    base = base_proba(model, table, proba)
    return predictions_of(model, table, table[name], caption, base=base)
