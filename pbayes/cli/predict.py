"""``pbayes predict``."""

import csv
import io
import sys
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pbayes._files import atomic_write
from pbayes._text import csv_cell
from pbayes.cli.options import (
    Exposure,
    ModelFile,
    Offset,
    Proba,
    ReasonCount,
    Threshold,
    check_outputs,
    read_threshold,
)
from pbayes.cli.reading import Data, ReadOptions, reads_table
from pbayes.errors import InputError
from pbayes.tables.names import find_column

if TYPE_CHECKING:
    import pandas as pd

    from pbayes.model.reasons import Reasons
    from pbayes.model.score_model import ScoreModel
    from pbayes.tables.frames import Frame

CHUNK_ROWS = 50_000


@reads_table
def predict(
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="COLUMN", help="Copy this column to the output; repeatable."),
    ] = None,
    interval: Annotated[
        bool, typer.Option("--interval", help="Add 90% credible intervals (Bayesian model).")
    ] = False,
    quantiles: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Add these quantiles of a new amount, such as 0.05,0.95."),
    ] = None,
    threshold: Threshold = None,
    n_reasons: ReasonCount = 0,
    proba: Proba = None,
    offset: Offset = None,
    exposure: Exposure = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write each row's class and class probabilities, or its mean amount, as CSV."""
    from pbayes.model.new_rows import NewRows
    from pbayes.model.schema import align
    from pbayes.model.storage import load

    output = None if output == Path("-") else output
    check_outputs(output, inputs=(model_file, data))
    model = with_offsets(load(model_file), offset, exposure)
    model = replace(model, outcome=model.outcome.with_threshold(read_threshold(threshold)))
    reasons = model._reasons(n_reasons) if n_reasons else None
    levels = _levels(quantiles, model)
    ids = [name.strip() for name in ids or []]
    if not output and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as in a file
    new_rows = NewRows(model.columns, model._histograms)
    with atomic_write(output) if output else nullcontext(sys.stdout) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        for number, chunk in enumerate(chunks_for(model, data, reading, ids)):
            copied = [find_column(chunk.columns, name, "--id") for name in ids]
            base = base_proba(model, chunk, proba)
            frame = align(chunk, model.columns, model.named)
            new_rows.look_at(frame)
            found = _predictions(model, frame, base, interval, reasons)
            found |= _quantiles(model, frame, levels)
            if number == 0:
                names = [f"{name}_id" if name in found else name for name in copied]
                writer.writerow(map(csv_cell, [*names, *found]))
            columns = [_texts(chunk[name]) for name in copied] + list(found.values())
            writer.writerows(zip(*columns, strict=True))
    new_rows.warn()


def chunks_for(
    model: "ScoreModel[Any]", data: str, reading: ReadOptions, verbatim: Collection[str] = ()
) -> Iterator["pd.DataFrame"]:
    """Read a table in chunks, taking each of the model's columns as it was taken in training."""
    from pbayes.io.read import read_chunks
    from pbayes.tables.values import is_plain_number

    used = [column for column in model.columns if column.kind != "ignore"]
    plain = [column for column in used if not (column.unit or column.has_more_levels)]
    numeric = {column.name for column in plain if all(map(is_plain_number, column.levels))}
    text = {column.name for column in used} - numeric
    numeric |= {model.offset_column.name} - text if model.offset_column else set()
    verbatim = set(verbatim) - numeric - text  # the model must see its own columns as it knows them
    if reading.missing is None:
        reading = replace(reading, missing=model.missing)
        # A model that was fitted in Python may have a marker, such as "?", as a level.
        verbatim |= {column.name for column in used if reading.markers & set(column.levels)}
    return read_chunks(data, reading, CHUNK_ROWS, numeric=numeric, text=text, verbatim=verbatim)


def base_proba(model: "ScoreModel[Any]", table: "pd.DataFrame", options: list[str] | None) -> Any:
    """The other model's probabilities in a table, if this model corrects one."""
    from pbayes.cli import probabilities
    from pbayes.model.fitted import PatchModel

    if model.needs_base and isinstance(model, PatchModel):
        names = probabilities.match_classes(table.columns, options, model.classes.tolist())
        return probabilities.take(table, names)
    if options:
        raise InputError("This model corrects no other model, so leave out --proba.")
    return None


def with_offsets(model: Any, offset: str | None, exposure: str | None) -> Any:
    """Return the model, set to take any offsets from the column that the options name."""
    from pbayes.model.offsets import OffsetColumn
    from pbayes.model.regression import RegressionModel

    column = OffsetColumn.named(offset, exposure) or model.offset_column
    if not (model.needs_base and isinstance(model, RegressionModel)):
        if column:
            raise InputError("This model was fitted without --offset or --exposure. Leave it out.")
        return model
    if column is None:
        raise InputError("This model needs offsets. Name their column with --offset or --exposure.")
    if column.is_exposure and not model.outcome.scale(0).multiplies:
        raise InputError("This model adds its offset to the mean. Give --offset, not --exposure.")
    return replace(model, offset_column=column)


def _levels(quantiles: str | None, model: "ScoreModel[Any]") -> list[float]:
    """The levels that ``--quantiles`` lists."""
    if quantiles is None:
        return []
    if not hasattr(model, "predict_quantiles"):
        raise InputError(f"--quantiles is for an amount, but this model predicts {model.outcome}.")
    with suppress(ValueError):
        levels = list(dict.fromkeys(map(float, quantiles.split(","))))
        if all(0 < level < 1 for level in levels):
            return levels
    raise InputError(f"--quantiles takes numbers between 0 and 1, as in 0.05,0.95: {quantiles!r}.")


def _quantiles(model: Any, frame: "Frame", levels: list[float]) -> dict[str, Any]:
    """The columns of quantiles by their headers."""
    import numpy as np

    if not levels:
        return {}
    start = model.outcome.start(model._base(None, frame), frame)
    found = model._quantiles(frame, start, np.array(levels))
    return {f"q_{level}": column.tolist() for level, column in zip(levels, found.T, strict=True)}


def _predictions(
    model: "ScoreModel[Any]", frame: "Frame", base: Any, interval: bool, reasons: "Reasons | None"
) -> dict[str, Any]:
    """The columns of the output by their headers, for rows that are aligned with the model."""
    start = model.outcome.start(model._base(base, frame), frame)
    expected, *ends = (
        model._expected_and_interval(frame, start) if interval else [model._expected(frame, start)]
    )
    columns = {
        name: column.tolist() if column.dtype.kind in "if" else [csv_cell(str(x)) for x in column]
        for name, column in model.outcome.table(expected, ends).items()
    }
    if reasons:
        names = reasons.of_rows(frame, model.outcome.decided(expected))
        for header, column in zip(reasons.headers, names.T, strict=True):
            columns[header] = [csv_cell(name or "") for name in column]
    return columns


def _texts(column: "pd.Series") -> list[str]:
    """The cells of a column that is copied to the output."""
    from pbayes.tables.values import spell

    return [csv_cell(cell if isinstance(cell, str) else spell(cell) or "") for cell in column]
