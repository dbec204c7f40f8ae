"""`infer`: each item's class and each voter's reliability, from a crowd's answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from pbayes._arrays import Floats, bucket, padded
from pbayes.crowds.answers import Answers
from pbayes.crowds.labels import label_codes
from pbayes.crowds.priors import ERRS, HABITS, KNOWS
from pbayes.crowds.rounds import MOST_ROUNDS, Counts, Crowd, settle
from pbayes.errors import InputError
from pbayes.model.patches import INTERVAL_MASS

if TYPE_CHECKING:
    import pandas as pd

#: The most answers times classes, and the most cells in all confusion matrices.
_MOST_CELLS = 100_000_000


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
    n_items, n_voters, n_classes = answers.shape
    is_possible = (labels[:, None] < 0) | (labels[:, None] == np.arange(n_classes))
    size = bucket(len(answers), 2048, steps=8)
    crowd = Crowd(
        item=padded(answers.item, size, fill=n_items),
        voter=padded(answers.voter, size, fill=n_voters),
        answer=padded(answers.answer, size),
        is_possible=padded(is_possible, bucket(n_items + 1, 2048, steps=4)),
    )
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        found = settle(crowd, bucket(n_voters + 1, 256))
    proba, shared, counts, n_rounds = jax.tree.map(lambda leaf: np.asarray(leaf, float), found)
    counts = Counts(*(each[:n_voters] for each in counts))
    return Inference(
        items=answers.items,
        classes=answers.classes,
        proba=proba[:n_items] / proba[:n_items].sum(axis=1, keepdims=True),
        strength=float(shared.strength),
        converged=bool(n_rounds < MOST_ROUNDS),
        **_of_voters(answers, shared, counts),
    )


def _of_voters(answers: Answers, shared: Any, counts: Any) -> dict[str, Any]:
    """The means of the confusion matrices and accuracies, with the doubt in each row and style."""
    import pandas as pd

    own_ways = np.hstack([counts.by_way[..., :2].sum(axis=1), counts.by_way[..., 2]])
    style = shared.style_strength * shared.usual_style + own_ways
    style_total = style.sum(axis=1)[:, None, None]
    knows, errs = style[:, KNOWS, None, None], style[:, ERRS, None, None]
    expected = knows * np.eye(len(answers.classes)) + errs * shared.errors
    expected = (expected + style[:, None, HABITS]) / style_total

    by_truth, strength = counts.by_truth.transpose(0, 2, 1), shared.strength
    total = by_truth.sum(axis=2, keepdims=True) + strength
    confusion = (by_truth + strength * expected) / total
    of_row = confusion * (1 - confusion) / (total + 1)
    of_style = (strength / total) ** 2 * expected * (1 - expected) / (style_total + 1)

    frequencies = shared.frequencies
    right, of_rows, of_styles = (np.einsum("jkk->jk", x) for x in (confusion, of_row, of_style))
    accuracy = right @ frequencies
    # The rows vary apart, and the style moves them together.
    variance = of_rows @ frequencies**2 + (of_styles**0.5 @ frequencies) ** 2
    lower, upper = _interval(accuracy, variance)
    answered = np.bincount(answers.voter, minlength=len(accuracy))
    columns = {"answered": answered, "accuracy": accuracy, "lower": lower, "upper": upper}
    index = pd.Index(answers.voters, name="voter", tupleize_cols=False)
    return {
        "voters": pd.DataFrame(columns, index),
        "confusion": confusion,
        "frequencies": frequencies,
        "_variance": of_row + of_style,
    }


def _interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The central interval of the Beta distribution that has these moments."""
    mean = np.clip(mean, 1e-9, 1 - 1e-9)
    count = np.clip(mean * (1 - mean) / np.maximum(variance, 1e-18) - 1, 0.1, 1e9)
    a, b = count * mean, count * (1 - mean)
    return betaincinv(a, b, (1 - INTERVAL_MASS) / 2), betaincinv(a, b, (1 + INTERVAL_MASS) / 2)
