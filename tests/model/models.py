"""Hypothesis strategies for models, and a row-by-row twin of their predictions."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import softmax

from pbayes import PatchModel
from pbayes.conditions import And, AtLeast, Below, Column, Equals, In, Missing
from pbayes.model.patches import make_patches, summarise_draws
from pbayes.outcomes.classes import Classes

LEVELS = ("<b>", "NA", "a", "b", "c", "d", "e", "f", "é\n\"'", "😀")
COLUMNS = (
    Column("u", "nominal", LEVELS),
    Column("v w", "nominal", LEVELS),
    Column("n", "numeric", (), (0.5,)),
)

_level, _nominal = st.sampled_from(LEVELS), st.sampled_from(["u", "v w"])
_term = st.one_of(
    st.builds(Equals, _nominal, _level),
    st.builds(In, _nominal, st.lists(_level, max_size=3)),
    st.builds(Below, st.just("n"), st.floats(-2, 2)),
    st.builds(AtLeast, st.just("n"), st.integers(-2, 2)),
    st.builds(Missing, st.sampled_from(["u", "n"])),
)
_classes = st.sampled_from(
    [np.array(c) for c in ([0, 1], [False, True], [-1.0, 2.0, 7.0], ["=a", "1", "ü"])]
)
tables = st.lists(
    st.tuples(_level | st.none(), _level, st.integers(-2, 2) | st.none()), min_size=1, max_size=6
).map(lambda rows: dict(zip(["u", "v w", "n"], zip(*rows, strict=True), strict=True)))


@st.composite
def models(draw):
    conditions = draw(
        st.lists(_term | st.lists(_term, max_size=3).map(lambda t: And(*t)), max_size=6)
    )
    if draw(st.booleans()):  # enough equalities to be looked up
        conditions += [Equals("u", a) for a in LEVELS]
        conditions += [Equals("u", a) & Equals("v w", b) for a in LEVELS[::2] for b in LEVELS[::2]]
    conditions, classes = tuple(conditions), draw(_classes)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n = 3 * len(conditions)
    which, target, theta = (
        rng.integers(n // 3 or 1, size=n),
        rng.integers(len(classes), size=n),
        rng.normal(size=n),
    )
    if draw(st.booleans()):
        support = np.ones(len(conditions))
        conditions, patches, draws = summarise_draws(
            conditions, support, 4, rng.integers(4, size=n), which, target, theta
        )
    else:
        patches, draws = make_patches(which, target, theta=theta, support=np.ones(n)), None
    return PatchModel(
        outcome=Classes(classes=classes),
        columns=COLUMNS,
        named=True,
        conditions=conditions,
        patches=patches,
        draws=draws,
        parameters=np.zeros((len(draws or [0]), 0)),
        spread=draw(st.sampled_from([1.0, 0.75, 0.0])),
    )


def meets(condition, row):
    if isinstance(condition, And):
        return all(meets(part, row) for part in condition.parts)
    value = row[condition.column]
    if value is None or isinstance(condition, Missing):
        return value is None and isinstance(condition, Missing)
    if isinstance(condition, Below | AtLeast):
        return (value < condition.threshold) == isinstance(condition, Below)
    return value in (condition.values if isinstance(condition, In) else [condition.value])


def proba_by_draw(model, table):
    patches, draws = model.patches, model.draws
    lists = [list(enumerate(patches.theta))]
    if draws is not None:
        entries = list(zip(draws.patch, draws.theta, strict=True))
        lists = [entries[draws.start[d] : draws.start[d + 1]] for d in range(len(draws))]
    scores = np.zeros((len(lists), len(table["u"]), len(model.classes)))
    for d, i in np.ndindex(scores.shape[:2]):
        row = {name: column[i] for name, column in table.items()}
        for patch, theta in lists[d]:
            scores[d, i, patches.target[patch]] += theta * meets(
                model.conditions[patches.condition[patch]], row
            )
    return scores, softmax(scores, axis=-1)
