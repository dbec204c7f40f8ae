"""`infer`: each item's class and each voter's reliability, from a crowd's answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, softmax

from pbayes._arrays import Floats, Integers
from pbayes.crowds import equations
from pbayes.crowds.answers import Answers, without_repeats
from pbayes.crowds.calibration import Calibration, calibrate
from pbayes.crowds.labels import label_codes
from pbayes.crowds.rounds import find_looks, slices
from pbayes.crowds.voters import describe_voters, interval
from pbayes.errors import InputError, check_integer

if TYPE_CHECKING:
    import pandas as pd

#: The most answers times classes, and the most cells in all confusion matrices.
_MOST_CELLS = 100_000_000
#: An item's difficulty starts with this many typical answers.
_ANSWERS_TO_EACH_ITEM = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """The result of `infer`. Intervals hold 90%, and include the doubt about the items' classes.

    Attributes
    ----------
    items, classes
        Those of the answers.
    proba
        The probability of each class, for each item.
    voters
        A frame indexed by voter: the items that each ``answered``, its ``accuracy`` on such items,
        and the ``lower`` and ``upper`` end of that. Without answers, these are the crowd's.
    confusion
        For each voter and true class, the probability of each answer.
    frequencies
        How common each true class is.
    strength
        How many answers to a class it takes before a voter's own count as much as what is expected.
    converged
        Whether the probabilities had settled when the rounds ended.
    difficulty
        For each item, the chance that a typical voter answers it wrongly.
    correlation
        How much the answers to one item are seen to have in common, beyond its class. It is about
        0 where voters err independently.
    held_out
        A frame of the labelled items by the classes: the probabilities that each item would have
        without its own label.
    """

    items: NDArray[Any]
    classes: NDArray[Any]
    proba: Floats
    voters: "pd.DataFrame"
    confusion: Floats
    frequencies: Floats
    strength: float
    converged: bool
    difficulty: Floats
    correlation: float
    held_out: "pd.DataFrame"
    _variance: Floats
    _worth: Floats

    def __repr__(self) -> str:
        return f"<Inference: {len(self.items):,} items, {len(self.voters):,} voters>"

    @property
    def decisions(self) -> NDArray[Any]:
        """The most probable class of each item."""
        return self.classes[self.proba.argmax(axis=1)]

    @cached_property
    def confusion_interval(self) -> tuple[Floats, Floats]:
        """The lower and upper ends of an interval around each cell of `confusion`."""
        return interval(self.confusion, self._variance)

    def review(self, n: int) -> Integers:
        """Return the positions of the ``n`` items where another opinion is worth most, best first.

        The worth is what a typical answer would tell of the class. So of two items in equal doubt,
        that with fewer answers comes first. Labelled items are left out.
        """
        check_integer("n", n, 0)
        ranked = np.argsort(-self._worth, kind="stable")[:n]
        return ranked[np.isfinite(self._worth[ranked])]


def infer(answers: Answers, labels: Any = None) -> Inference:
    """Find each item's class and each voter's confusion matrix, with few labels or none.

    It approximates `pbayes.exact.voting.average`. Voters are pooled as strongly as their answers
    warrant, and an item's answers are discounted as far as they seem to share their mistakes, so
    there is nothing to set. Most voters must tend to be right, unless labels show otherwise.

    Parameters
    ----------
    answers
        From `answers`. A voter's repeated answers to an item count as one.
    labels
        The known classes of some items: a mapping from item to class, a Series indexed by item, a
        table of those two columns, or a class or None for each of ``answers.items``. They also
        calibrate the other items' probabilities.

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
    return infer_from_codes(without_repeats(answers), label_codes(answers, labels))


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


def infer_from_codes(answers: Answers, labels: Integers) -> Inference:
    """`infer`, for answers without repeats, and each item's known class as a position, or -1."""
    import pandas as pd

    looks, (known,) = find_looks(answers, labels), np.nonzero(labels >= 0)
    n_answers = np.bincount(answers.item, minlength=len(labels))
    common = equations.frequencies(softmax(looks.log_odds, axis=1))
    calibration, held_out = calibrate(
        looks.log_odds[known], n_answers[known], labels[known], looks.correlation, common
    )
    proba, joint = _classes(looks.log_odds, n_answers, labels, calibration)
    n_labels = np.bincount(labels[known], minlength=len(common))
    voters, confusion, variance = describe_voters(answers, looks, proba, joint, n_labels)

    typical = np.tensordot(voters["answered"].to_numpy() / len(answers), confusion, 1)
    worth = _information(proba, typical) / calibration.discount(n_answers) ** 2
    index = pd.Index(answers.items[known], name="item", tupleize_cols=False)
    return Inference(
        items=answers.items,
        classes=answers.classes,
        proba=proba,
        voters=voters,
        confusion=confusion,
        frequencies=equations.frequencies(proba),
        strength=float(looks.shared.strength),
        converged=looks.converged,
        difficulty=_difficulty(answers, n_answers, proba, voters["accuracy"].to_numpy()),
        correlation=looks.correlation,
        held_out=pd.DataFrame(held_out, index, answers.classes),
        _variance=variance,
        _worth=np.where(labels < 0, worth, -np.inf),
    )


def _classes(
    log_looks: Floats, n_answers: Integers, labels: Integers, calibration: Calibration
) -> tuple[Floats, Floats]:
    """Each item's probabilities, and the items counted by look and by class.

    An item's class is taken to be its look as often as the probabilities of the two allow.
    """
    n_items, n_classes = log_looks.shape
    proba, joint = np.empty((n_items, n_classes)), calibration.classes_by_look.copy()
    for part in slices(n_items, n_classes):
        is_known, label = labels[part, None] >= 0, labels[part, None] == np.arange(n_classes)
        softened = calibration.soften(log_looks[part], n_answers[part])
        proba[part] = np.where(is_known, label, softened @ calibration.classes_by_look)
        looks = np.where(is_known, label, softmax(log_looks[part], axis=1))
        same = np.minimum(looks, proba[part])
        lost, gained = looks - same, proba[part] - same
        joint += np.diag(same.sum(axis=0)) + lost.T @ (
            gained / (gained.sum(axis=1)[:, None] + 1e-12)
        )
    return proba, joint


def _information(proba: Floats, confusion: Floats) -> Floats:
    """The mutual information between each item's class and an answer from such a voter."""
    parts = (entr(proba[part] @ confusion).sum(axis=1) for part in slices(*proba.shape))
    return np.concatenate(list(parts)) - proba @ entr(confusion).sum(axis=1)


def _difficulty(answers: Answers, n_answers: Integers, proba: Floats, accuracy: Floats) -> Floats:
    """The typical share of wrong answers, plus how much worse than usual an item's voters did."""
    usual = accuracy[answers.voter]
    shortfall = np.bincount(answers.item, usual - proba[answers.item, answers.answer], len(proba))
    return np.clip(1 - usual.mean() + shortfall / (n_answers + _ANSWERS_TO_EACH_ITEM), 0, 1)
