"""A model as one SQL query that gives its probabilities."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from pbayes.errors import InputError
from pbayes.model.contents import ModelContents
from pbayes.model.sql_conditions import SqlWriter, joined, real

#: The most patches in a query, over all draws, and the most scores: SQLite allows 127 arguments.
_MOST_PATCHES, _MOST_SCORES, _MOST_CLASSES = 10_000, 1000, 100


def to_sql(
    model: ModelContents, table: str | Sequence[str], dialect: str, ids: Sequence[str]
) -> str:
    """The query, in four steps: read the cells, add up the scores, exponentiate, and divide."""
    _check_model(model)
    writer, n_classes = SqlWriter(model.columns, dialect), len(model.classes)
    sums = _sums(model, writer)
    scores = [[f"s{d}_{c}" for c in range(n_classes)] for d in range(len(sums) // n_classes)]
    copied = [f"id{i}" for i in range(len(ids))]

    def pulled(draw: int, c: int) -> str:
        if len(scores) == 1 or model.spread == 1:
            return scores[draw][c]
        return f"({real(1 - model.spread)} * m{c} + {real(model.spread)} * {scores[draw][c]})"

    def odds(draw: int, c: int) -> str:
        top = f"{writer.dialect.greatest}({', '.join(pulled(draw, k) for k in range(n_classes))})"
        # PostgreSQL refuses an exponential that underflows.
        return (
            f"exp({writer.dialect.greatest}({pulled(draw, c)} - {top}, -700)) AS {scores[draw][c]}"
        )

    def mean(parts: list[str]) -> str:
        return f"{joined(parts)} / {len(parts)}" if len(parts) > 1 else parts[0]

    names = [name for draw in scores for name in draw]
    steps = {
        **writer.reading_steps(ids),
        "scores": [*copied, *(f"{s} AS {name}" for s, name in zip(sums, names, strict=True))],
        "means": ["*", *(f"{mean([d[c] for d in scores])} AS m{c}" for c in range(n_classes))],
        "odds": [*copied, *(odds(d, c) for d in range(len(scores)) for c in range(n_classes))],
        "shares": [
            *copied,
            *(
                f"{mean([f'{d[c]} / {joined(d)}' for d in scores])} AS p{c}"
                for c in range(n_classes)
            ),
        ],
    }
    if len(scores) == 1:
        del steps["means"]

    source, query = writer.source(table), []
    for step, columns in steps.items():
        query.append(f"pbayes_{step} AS MATERIALIZED (\n{_select(columns, source)}\n)")
        source = f"pbayes_{step}"
    return "WITH " + ",\n".join(query) + "\n" + _select(_outputs(model, writer, ids), source)


def _check_model(model: ModelContents) -> None:
    if model.needs_base or model.link is not None:
        needs = "another model's probabilities" if model.needs_base else "your own likelihood"
        raise InputError(f"This model needs {needs}, which a query cannot compute.")
    n_patches = len(model.patches if model.draws is None else model.draws.patch)
    n_scores = len(model.classes) * (1 if model.draws is None else len(model.draws))
    if len(model.classes) > _MOST_CLASSES:
        raise InputError(f"A query can have {_MOST_CLASSES} classes. Group them.")
    if n_patches > _MOST_PATCHES or n_scores > _MOST_SCORES:
        raise InputError(
            f"This model is too large for a query: it adds up {n_patches:,} patches into "
            f"{n_scores:,} scores, and the limits are {_MOST_PATCHES:,} and {_MOST_SCORES:,}. Make "
            "a compact one, with pbayes.compact or 'pbayes fit --compact 30'."
        )


def _sums(model: ModelContents, writer: SqlWriter) -> list[str]:
    """The score of each class, draw after draw."""
    patches, draws = model.patches, model.draws
    start, patch, theta = [0, len(patches)], range(len(patches)), patches.theta
    if draws is not None:
        start, patch, theta = draws.start, draws.patch, draws.theta  # type: ignore[assignment]
    sums = []
    for first, end in pairwise(start):
        by_class = defaultdict(list)
        for entry in range(first, end):
            condition = model.conditions[patches.condition[patch[entry]]]
            test, size = writer.test(condition), real(theta[entry])
            case = f"\n      CASE WHEN {test} THEN {size} ELSE 0 END" if test else size
            by_class[patches.target[patch[entry]]].append(case)
        each = (joined(by_class[c] or ["0"]) for c in range(len(model.classes)))
        sums += [f"CAST({total} AS DOUBLE PRECISION)" for total in each]
    return sums


def _outputs(model: ModelContents, writer: SqlWriter, ids: Sequence[str]) -> list[str]:
    labels = model.classes.tolist()
    shares = [f"p{c}" for c in range(len(labels))]
    top = f"{writer.dialect.greatest}({', '.join(shares)})"
    literals = [str(x) if type(x) in (int, float) else writer.text(str(x)) for x in labels]
    cases = " ".join(f"WHEN {p} THEN {x}" for p, x in zip(shares, literals, strict=True))
    return writer.outputs(
        [
            *((f"id{i}", name) for i, name in enumerate(ids)),
            (f"CASE {top} {cases} END", "prediction"),
            *((p, f"p_{label}") for p, label in zip(shares, labels, strict=True)),
        ]
    )


def _select(columns: Sequence[str], source: str) -> str:
    return "  SELECT\n    " + ",\n    ".join(columns) + f"\n  FROM {source}"
