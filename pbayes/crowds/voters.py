"""Each voter's confusion matrix and accuracy, with intervals that include the doubt about items.

The rounds find how a voter answers to each *look*. What it answers to each true class follows from
how looks and classes go together. Three doubts add up: that of the voter's few answers, that of the
classes of its own items, and that of how far classes differ from looks in the whole crowd.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv

from pbayes._arrays import Floats, Integers
from pbayes.crowds import equations, priors
from pbayes.crowds.answers import Answers, times_named
from pbayes.crowds.priors import ERRS, HABITS, KNOWS
from pbayes.crowds.rounds import Counts, Looks, slices
from pbayes.model.patches import INTERVAL_MASS

if TYPE_CHECKING:
    import pandas as pd

_Moments = tuple[Floats, Floats, Floats]


def describe_voters(
    answers: Answers, looks: Looks, proba: Floats, joint: Floats, n_labels: Integers
) -> tuple["pd.DataFrame", Floats, Floats]:
    """Return the frame of voters, and the mean and the variance of their confusion matrices.

    ``joint`` counts the items by look and by true class, and ``n_labels`` the labels by class.
    """
    import pandas as pd

    _, n_voters, n_classes = answers.shape
    answered = np.bincount(answers.voter, minlength=n_voters)
    cells = answers.voter.astype(np.intp) * n_classes + answers.answer
    given = csr_array(
        (np.ones(len(cells)), (cells, answers.item)), (n_voters * n_classes, len(proba))
    )
    rules, item_variance = equations.rule_classes(times_named(answers)), proba * (1 - proba)

    confusion, variance = np.empty((2, n_voters, n_classes, n_classes))
    accuracy, accuracy_variance = np.empty((2, n_voters))
    for part in slices(n_voters, n_classes**2):
        counts = Counts(*(each[part].astype(float) for each in looks.counts))
        doubt = given[part.start * n_classes : part.stop * n_classes] @ item_variance
        doubt = doubt.reshape(-1, n_classes, n_classes).transpose(0, 2, 1)
        mean, of_row, of_style = _by_look(looks.shared, counts)
        by_look = equations.with_rules(mean, rules[part]), of_row, of_style
        known = np.asarray(counts.by_look).sum(axis=1), doubt, joint, n_labels
        confusion[part], variance[part] = _confusion(by_look, *known)
        accuracy[part], accuracy_variance[part] = _accuracy(by_look, *known)

    lower, upper = interval(accuracy, accuracy_variance)
    columns = {"answered": answered, "accuracy": accuracy, "lower": lower, "upper": upper}
    index = pd.Index(answers.voters, name="voter", tupleize_cols=False)
    return pd.DataFrame(columns, index), confusion, variance


def _by_look(shared: Any, counts: Any) -> _Moments:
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
    by_look: _Moments, received: Floats, doubt: Floats, joint: Floats, n_labels: Integers
) -> tuple[Floats, Floats]:
    """The mean and variance of each cell. ``doubt`` is the variance of that cell's count."""
    of_looks, of_row, of_style = by_look
    looks_by_class = (joint / joint.sum(axis=0)).T
    mean = looks_by_class @ of_looks
    of_count = (1 - mean) ** 2 * doubt + mean**2 * (doubt.sum(axis=2, keepdims=True) - doubt)
    of_items = of_count / (received[..., None] + priors.ITEMS_OF_EACH_VOTER) ** 2
    of_shift = _variance_of_shift(mean - of_looks, n_labels[:, None])
    return mean, looks_by_class**2 @ (of_row + of_style) + of_items + of_shift


def _accuracy(
    by_look: _Moments, received: Floats, doubt: Floats, joint: Floats, n_labels: Integers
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
    of_shift = _variance_of_shift(mean - (mix * as_it_looks).sum(axis=1), n_labels.sum())
    return mean, of_answers + of_mix + of_items + of_shift


def _variance_of_shift(shift: Floats, n_labels: Any) -> Floats:
    """The step from looks to classes is in doubt by its own size, until labels measure it.

    Each label observes a share, whose variance is at most a quarter.
    """
    return shift**2 / (1 + 4 * n_labels * shift**2)


def interval(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the central intervals of the Beta distributions with these moments."""
    ends, tails = np.empty((2, means.size)), [[(1 - INTERVAL_MASS) / 2], [(1 + INTERVAL_MASS) / 2]]
    for part in slices(means.size, 64):  # SciPy's loop is slow, and cannot be interrupted
        mean = np.clip(means.flat[part], 1e-9, 1 - 1e-9)
        count = np.clip(mean * (1 - mean) / np.maximum(variances.flat[part], 1e-18) - 1, 0.1, 1e9)
        ends[:, part] = betaincinv(count * mean, count * (1 - mean), tails)
    return ends[0].reshape(means.shape), ends[1].reshape(means.shape)
