"""A model as one SQL query that gives its predictions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pbayes.errors import InputError
from pbayes.model.contents import ModelContents
from pbayes.model.reasons import Reasons
from pbayes.model.sql_conditions import SqlWriter, joined
from pbayes.model.sql_dialects import real
from pbayes.outcomes.base import Outcome
from pbayes.tables.frames import as_frame

#: The most patches and the most scores in a query, over all draws.
_MOST_PATCHES, _MOST_SCORES = 10_000, 1000


def to_sql(
    model: ModelContents[Any],
    table: str | Sequence[str],
    dialect: str,
    ids: Sequence[str],
    reasons: Reasons | None,
) -> str:
    """The query: read the cells, add up each draw's scores, apply the link, and take the mean."""
    writer, outcome = SqlWriter(model.columns, dialect), model.outcome
    greatest = writer.dialect.greatest
    names = [[f"s{d}_{s}" for s in range(model._n_scores)] for d in range(len(model._lists))]
    if column := model.offset_column:  # all draws share the offset, so it is applied last
        given = writer.amount(column.name)
        with_offset = outcome.sql_offset(given, column.is_exposure)
        outcome = replace(outcome, needs_base=False)
    links = [outcome.sql_link(own, greatest) for own in names]
    _check_size(model)
    sums, copied = _sums(model, outcome, writer), [f"id{i}" for i in range(len(ids))]
    flags = reasons.sql_flags(writer) if reasons else {}
    carried = [*copied, given] if column else [*copied, *flags]

    def step(by_draw: Sequence[Sequence[str]]) -> list[str]:
        """A step that gives each draw's names new values."""
        pairs = (zip(own, names[draw], strict=False) for draw, own in enumerate(by_draw))
        return [*carried, *(f"{value} AS {name}" for own in pairs for value, name in own)]

    def mean(position: int) -> str:
        return f"{joined([own[position] for own in names])} / {len(names)}"

    steps = writer.reading_steps(ids)
    if flags:
        steps["flags"] = ["*", *(f"{test} AS {name}" for name, test in flags.items())]
    steps["scores"] = step(sums)
    if len(names) > 1 and model.spread != 1:
        steps["means"] = ["*", *(f"{mean(s)} AS m{s}" for s in range(model._n_scores))]
        lost, kept = real(1 - model.spread), real(model.spread)
        steps["pulled"] = step(
            [[f"{lost} * m{s} + {kept} * {name}" for s, name in enumerate(own)] for own in names]
        )
    for number, by_draw in enumerate(zip(*links, strict=True), 1):
        steps[f"link{number}"] = step(by_draw)
    if len(names) > 1:
        steps["average"] = step([[mean(output) for output in range(outcome.n_outputs)]])
    if column:
        steps["offset"] = step([[f"{names[0][0]} {with_offset}"]])
    expected = names[0][: outcome.n_outputs]
    predictions = outcome.sql_table(expected, greatest, writer.text)
    if reasons:
        decided = outcome.sql_decided(expected, greatest, range(len(expected)))
        more_steps, named = reasons.sql(writer, decided)
        steps, predictions = steps | more_steps, predictions + named

    source, query = writer.source(table), []
    for name, columns in steps.items():
        query.append(f"pbayes_{name} AS MATERIALIZED (\n{_select(columns, source)}\n)")
        source = f"pbayes_{name}"
    outputs = writer.outputs([*zip(copied, ids, strict=True), *predictions])
    return "WITH " + ",\n".join(query) + "\n" + _select(outputs, source)


def _check_size(model: ModelContents[Any]) -> None:
    n_patches, n_scores = len(model._lists.patch), model._n_scores * len(model._lists)
    if n_patches > _MOST_PATCHES or n_scores > _MOST_SCORES:
        raise InputError(
            f"This model is too large for a query: it adds up {n_patches:,} patches into "
            f"{n_scores:,} scores, and the limits are {_MOST_PATCHES:,} and {_MOST_SCORES:,}. Make "
            "a compact one, with pbayes.compact or 'pbayes fit --compact 30'."
        )


def _sums(model: ModelContents[Any], outcome: Outcome, writer: SqlWriter) -> list[list[str]]:
    """The expression of each score, in each draw."""
    patches, draws, one_row = model.patches, model._lists, as_frame({"any": [0]})
    [start] = outcome.offset(outcome.start(None, one_row))
    sums = []
    for first, end in pairwise(draws.start):
        by_score = [[real(constant)] if constant else [] for constant in start]
        for patch, theta in zip(draws.patch[first:end], draws.theta[first:end], strict=True):
            test = writer.test(model.conditions[patches.condition[patch]])
            case = f"\n      CASE WHEN {test} THEN {real(theta)} ELSE 0 END"
            by_score[patches.target[patch]].append(case if test else real(theta))
        sums.append([f"CAST({joined(parts or ['0'])} AS DOUBLE PRECISION)" for parts in by_score])
    return sums


def _select(columns: Sequence[str], source: str) -> str:
    return "  SELECT\n    " + ",\n    ".join(columns) + f"\n  FROM {source}"
