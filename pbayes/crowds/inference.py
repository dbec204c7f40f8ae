"""`infer`: each item's class and each voter's reliability, from a crowd's answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from pbayes._arrays import Floats, bucket, padded
from pbayes._jax import computing
from pbayes.crowds.answers import Answers
from pbayes.crowds.labels import label_codes
from pbayes.crowds.priors import ERRS, HABITS, KNOWS
from pbayes.crowds.rounds import Batches, Counts, run_rounds
from pbayes.errors import InputError
from pbayes.model.patches import INTERVAL_MASS

if TYPE_CHECKING:
    import pandas as pd

#: The most answers times classes, and the most cells in all confusion matrices.
_MOST_CELLS = 100_000_000
#: About how many such cells are worked on at a time.
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """The result of `infer`. Intervals hold 90%, and take the items' probabilities as given.

    Attributes
    ----------
    items, classes
        Those of the answers.
    proba
        The probability of each class, for each item.
    voters
        A frame indexed by voter: the answers that each gave (``answered``), its ``accuracy``, and
        the ``lower`` and ``upper`` end of that. Without answers, these are the crowd's in general.
    confusion
        For each voter and true class, the probability of each answer.
    frequencies
        How common each true class is.
    strength
        How many answers to a class it takes before a voter's own count as much as what is expected.
    converged
        Whether the probabilities had settled when the rounds ended.
    """

    items: NDArray[Any]
    classes: NDArray[Any]
    proba: Floats
    voters: "pd.DataFrame"
    confusion: Floats
    frequencies: Floats
    strength: float
    converged: bool
    _variance: Floats

    def __repr__(self) -> str:
        return f"<Inference: {len(self.items):,} items, {len(self.voters):,} voters>"

    @property
    def decisions(self) -> NDArray[Any]:
        """The most probable class of each item."""
        return self.classes[self.proba.argmax(axis=1)]

    @cached_property
    def confusion_interval(self) -> tuple[Floats, Floats]:
        """The lower and upper ends of an interval around each cell of `confusion`."""
        return _interval(self.confusion, self._variance)


def infer(answers: Answers, labels: Any = None) -> Inference:
    """Find each item's class and each voter's confusion matrix, with few labels or none.

    It approximates `pbayes.exact.voting.average`. Voters are pooled as strongly as their answers
    warrant, so there is nothing to set. Most of them must tend to be right, unless labels show
    otherwise.

    Parameters
    ----------
    answers
        From `answers`.
    labels
        The known classes of some items: a mapping from item to class, a Series indexed by item, a
        table of those two columns, or a class or None for each of ``answers.items``.

    Examples
    --------
    >>> from pbayes import voting
    >>> said = {"ann": "yyynnn", "bob": "yyynnn", "cem": "ynynyn"}
    >>> rows = [(item, name, said[name][item]) for name in said for item in range(6)]
    >>> found = infer(voting.answers(*zip(*rows)))
    >>> "".join(found.decisions), found.voters["accuracy"].idxmin()
    ('yyynnn', 'cem')
    """
    check_answers(answers)
    return infer_from_codes(answers, label_codes(answers, labels))


def check_answers(answers: Any) -> None:
    """Refuse what is not a crowd's answers, or has too many classes for confusion matrices."""
    if not isinstance(answers, Answers):
        raise InputError(
            "Expected the result of voting.answers(item, voter, answer), not "
            f"{type(answers).__name__}."
        )
    _, n_voters, n_classes = answers.shape
    if n_classes * max(len(answers), n_voters * n_classes) > _MOST_CELLS:
        raise InputError(
            f"{n_classes:,} classes are too many for {len(answers):,} answers from {n_voters:,} "
            "voters. Group the classes, or vote by the 'beta' rule."
        )


def infer_from_codes(answers: Answers, labels: NDArray[np.int32]) -> Inference:
    """`infer`, given each item's known class as a position, or -1."""
    _, n_voters, n_classes = answers.shape
    batches = _in_batches(answers, labels)
    # Small crowds are padded to share a compilation, unless each voter's matrix is large.
    smallest = min(_CELLS_AT_ONCE // n_classes**2, 256)
    with computing(float64=False):
        found = run_rounds(batches, bucket(n_voters + 1, smallest))
    proba, shared, counts, converged = jax.device_get(found)
    proba = proba[batches.is_possible.any(axis=2)].astype(float)
    proba /= proba.sum(axis=1, keepdims=True)
    shared = jax.tree.map(lambda leaf: leaf.astype(float), shared)

    confusion, variance = np.empty((2, n_voters, n_classes, n_classes))
    accuracy_variance = np.empty(n_voters)
    for part in _slices(n_voters, _CELLS_AT_ONCE // n_classes**2):
        own = Counts(*(each[part].astype(float) for each in counts))
        confusion[part], variance[part], accuracy_variance[part] = _moments(shared, own)
    accuracy = np.einsum("jkk->jk", confusion) @ shared.frequencies
    return Inference(
        items=answers.items,
        classes=answers.classes,
        proba=proba,
        voters=_voters_frame(answers, accuracy, accuracy_variance),
        confusion=confusion,
        frequencies=shared.frequencies,
        strength=float(shared.strength),
        converged=converged,
        _variance=variance,
    )


def _in_batches(answers: Answers, labels: NDArray[np.int32]) -> Batches:
    """Cut the items into runs with about equally many answers, and pad those to one shape."""
    n_items, n_voters, n_classes = answers.shape
    rows_so_far = np.cumsum(np.bincount(answers.item, minlength=n_items) + 1)
    n_batches = -(-rows_so_far[-1] * n_classes // _CELLS_AT_ONCE)
    batch_of_item = (rows_so_far - 1) * n_batches // rows_so_far[-1]
    batch_of_answer = batch_of_item[answers.item]
    smallest = 2048 if n_batches == 1 else 8  # all small crowds share a compilation
    size = bucket(np.bincount(batch_of_answer).max(), smallest, steps=8)
    most_items = bucket(np.bincount(batch_of_item).max() + 1, smallest, steps=4)

    def batch(number: int) -> Batches:
        (items,), inside = np.nonzero(batch_of_item == number), batch_of_answer == number
        known = labels[items, None]
        return Batches(
            item=padded(answers.item[inside] - items[0], size, fill=len(items), dtype=np.int32),
            voter=padded(answers.voter[inside], size, fill=n_voters),
            answer=padded(answers.answer[inside], size),
            is_possible=padded((known < 0) | (known == np.arange(n_classes)), most_items),
        )

    return jax.tree.map(lambda *parts: np.stack(parts), *map(batch, np.unique(batch_of_item)))


def _moments(shared: Any, counts: Any) -> tuple[Floats, Floats, Floats]:
    """For some voters, the mean and variance of each matrix, and the variance of each accuracy."""
    own_ways = np.hstack([counts.by_way[..., :2].sum(axis=1), counts.by_way[..., 2]])
    style = shared.style_strength * shared.usual_style + own_ways
    style_total = style.sum(axis=1)[:, None, None]
    knows, errs = style[:, KNOWS, None, None], style[:, ERRS, None, None]
    expected = knows * np.eye(len(shared.errors)) + errs * shared.errors
    expected = (expected + style[:, None, HABITS]) / style_total

    by_truth, strength = counts.by_truth.transpose(0, 2, 1), shared.strength
    total = by_truth.sum(axis=2, keepdims=True) + strength
    confusion = (by_truth + strength * expected) / total
    of_row = confusion * (1 - confusion) / (total + 1)
    of_style = (strength / total) ** 2 * expected * (1 - expected) / (style_total + 1)

    # The rows vary apart, and the style moves them together.
    of_rows, of_styles = (np.einsum("jkk->jk", x) for x in (of_row, of_style))
    of_accuracy = of_rows @ shared.frequencies**2 + (of_styles**0.5 @ shared.frequencies) ** 2
    return confusion, of_row + of_style, of_accuracy


def _voters_frame(answers: Answers, accuracy: Floats, variance: Floats) -> "pd.DataFrame":
    import pandas as pd

    lower, upper = _interval(accuracy, variance)
    answered = np.bincount(answers.voter, minlength=len(accuracy))
    columns = {"answered": answered, "accuracy": accuracy, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, pd.Index(answers.voters, name="voter", tupleize_cols=False))


def _interval(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The ends of the central intervals of the Beta distributions that have these moments."""
    ends, tails = np.empty((2, means.size)), [[(1 - INTERVAL_MASS) / 2], [(1 + INTERVAL_MASS) / 2]]
    for part in _slices(means.size, 2**15):  # SciPy's loop cannot be interrupted
        mean = np.clip(means.flat[part], 1e-9, 1 - 1e-9)
        count = np.clip(mean * (1 - mean) / np.maximum(variances.flat[part], 1e-18) - 1, 0.1, 1e9)
        ends[:, part] = betaincinv(count * mean, count * (1 - mean), tails)
    return ends[0].reshape(means.shape), ends[1].reshape(means.shape)


def _slices(length: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
