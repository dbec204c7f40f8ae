"""Each voter's confusion matrix and accuracy, with intervals that include the doubt about items.

The rounds find how a voter answers to each *look*. What it answers to each true class follows from
how looks and classes go together. Three doubts add up: that of the voter's few answers, that of the
classes of its own items, and that of how far classes differ from looks in the whole crowd.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv

from pbayes._arrays import Floats
from pbayes.crowds import equations, priors
from pbayes.crowds.answers import Answers
from pbayes.crowds.priors import ERRS, HABITS, KNOWS
from pbayes.crowds.rounds import Counts, Looks, slices
from pbayes.model.patches import INTERVAL_MASS

if TYPE_CHECKING:
    import pandas as pd


def describe_voters(
    answers: Answers, looks: Looks, proba: Floats, joint: Floats
) -> tuple["pd.DataFrame", Floats, Floats]:
    """Return the frame of voters, and the mean and the variance of their confusion matrices.

    ``joint`` counts the items by look and by true class.
    """
    import pandas as pd

    _, n_voters, n_classes = answers.shape
    answered = np.bincount(answers.voter, minlength=n_voters)
    cells = answers.voter.astype(np.intp) * n_classes + answers.answer
    given = csr_array(
        (np.ones(len(cells)), (cells, answers.item)), (n_voters * n_classes, len(proba))
    )
    named = np.bincount(cells, minlength=n_voters * n_classes).reshape(n_voters, n_classes)
    rules, item_variance = equations.rule_classes(named), proba * (1 - proba)

    confusion, variance = np.empty((2, n_voters, n_classes, n_classes))
    accuracy, accuracy_variance = np.empty((2, n_voters))
    for part in slices(n_voters, n_classes**2):
        counts = Counts(*(each[part].astype(float) for each in looks.counts))
        doubt = given[part.start * n_classes : part.stop * n_classes] @ item_variance
        doubt = doubt.reshape(-1, n_classes, n_classes).transpose(0, 2, 1)
        by_look = _by_look(looks.shared, counts)
        np.copyto(by_look[0], rules[part, None], where=rules[part].any(axis=1)[:, None, None])
        received = counts.by_look.sum(axis=1)
        confusion[part], variance[part] = _confusion(by_look, received, doubt, joint)
        accuracy[part], accuracy_variance[part] = _accuracy(by_look, received, doubt, joint)

    lower, upper = interval(accuracy, accuracy_variance)
    columns = {"answered": answered, "accuracy": accuracy, "lower": lower, "upper": upper}
    index = pd.Index(answers.voters, name="voter", tupleize_cols=False)
    return pd.DataFrame(columns, index), confusion, variance


def _by_look(shared: Any, counts: Any) -> tuple[Floats, Floats, Floats]:
    """The mean of each voter's matrix of looks by answers, and its variance from two sources."""
    own_ways = np.hstack([counts.by_way[..., :2].sum(axis=1), counts.by_way[..., 2]])
    style = shared.style_strength * shared.usual_style + own_ways
    style_total = style.sum(axis=1)[:, None, None]
    knows, errs = style[:, KNOWS, None, None], style[:, ERRS, None, None]
    expected = knows * np.eye(len(shared.errors)) + errs * shared.errors
    expected = (expected + style[:, None, HABITS]) / style_total

    by_look, strength = counts.by_look.transpose(0, 2, 1), shared.strength
    total = by_look.sum(axis=2, keepdims=True) + strength
    mean = (by_look + strength * expected) / total
    of_row = mean * (1 - mean) / (total + 1)
    of_style = (strength / total) ** 2 * expected * (1 - expected) / (style_total + 1)
    return mean, of_row, of_style


def _confusion(
    by_look: tuple[Floats, Floats, Floats], received: Floats, doubt: Floats, joint: Floats
) -> tuple[Floats, Floats]:
    """The mean and variance of each cell. ``doubt`` is the variance of that cell's count."""
    of_looks, of_row, of_style = by_look
    looks_by_class = (joint / joint.sum(axis=0)).T
    mean = looks_by_class @ of_looks
    of_count = (1 - mean) ** 2 * doubt + mean**2 * (doubt.sum(axis=2, keepdims=True) - doubt)
    of_items = of_count / (received[..., None] + priors.ITEMS_OF_EACH_VOTER) ** 2
    return mean, looks_by_class**2 @ (of_row + of_style) + of_items + (mean - of_looks) ** 2


def _accuracy(
    by_look: tuple[Floats, Floats, Floats], received: Floats, doubt: Floats, joint: Floats
) -> tuple[Floats, Floats]:
    """The mean and variance of each voter's accuracy, on items like those that it gets."""
    mix = received + priors.ITEMS_OF_EACH_VOTER * joint.sum(axis=1) / joint.sum()
    n_items = mix.sum(axis=1)
    mix /= n_items[:, None]
    right = (by_look[0] * joint / joint.sum(axis=1, keepdims=True)).sum(axis=2)
    mean = (mix * right).sum(axis=1)
    as_it_looks, of_row, of_style = (np.einsum("jkk->jk", each) for each in by_look)

    # The rows vary apart, and the style moves them together.
    of_answers = (mix**2 * of_row).sum(axis=1) + (mix * of_style**0.5).sum(axis=1) ** 2
    of_mix = (mix * (right - mean[:, None]) ** 2).sum(axis=1) / (n_items + 1)
    of_items = np.einsum("jkk->j", doubt) / n_items**2
    return mean, of_answers + of_mix + of_items + (mean - (mix * as_it_looks).sum(axis=1)) ** 2


def interval(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the central intervals of the Beta distributions with these moments."""
    ends, tails = np.empty((2, means.size)), [[(1 - INTERVAL_MASS) / 2], [(1 + INTERVAL_MASS) / 2]]
    for part in slices(means.size, 64):  # SciPy's loop is slow, and cannot be interrupted
        mean = np.clip(means.flat[part], 1e-9, 1 - 1e-9)
        count = np.clip(mean * (1 - mean) / np.maximum(variances.flat[part], 1e-18) - 1, 0.1, 1e9)
        ends[:, part] = betaincinv(count * mean, count * (1 - mean), tails)
    return ends[0].reshape(means.shape), ends[1].reshape(means.shape)
