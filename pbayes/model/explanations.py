"""Explanations as data: a model's rules, and the contributions to one row's score."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import Condition
from pbayes.tables.frames import Frame

if TYPE_CHECKING:
    from pbayes.model.fitted import PatchModel


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A patch in words: where the condition holds, the odds of a class are multiplied.

    With two classes, a rule is stated for the class that it favours. What the model's kind does
    not have is None.

    Attributes
    ----------
    patch
        Its position in the model's ``patches``.
    label
        The class.
    multiplier
        exp θ. In an average over classifiers, θ is the mean over the draws that have the rule.
    interval
        The 90% credible interval of the multiplier.
    support
        The weight of the training rows that meet the condition.
    log_bayes_factor
        The evidence for the rule, given those that were added before it.
    inclusion
        The posterior probability that a classifier has the rule.
    """

    patch: int
    condition: Condition
    label: Any
    multiplier: float
    interval: tuple[float, float] | None
    support: float
    log_bayes_factor: float | None
    inclusion: float | None

    def __str__(self) -> str:
        return f"{self.condition}: odds of {self.label} × {self.multiplier:.3g}"


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """A patch that fires on a row, and the θ that it adds to the score of the class ``label``."""

    patch: int
    condition: Condition
    label: Any
    theta: float


@dataclass(frozen=True, kw_only=True, eq=False)
class RowExplanation:
    """Why a row gets its scores. Arrays have one entry for each of the model's classes.

    For every class, ``base`` plus its ``contributions`` plus ``rest`` is its ``score``.

    Attributes
    ----------
    prediction, probability
        What `predict` and `predict_proba` give. The probability is the softmax of the score,
        except in an average over classifiers, which averages their probabilities.
    base
        The log of the probabilities that the model started from; zero for even odds.
    contributions
        The patches that fire, the largest first.
    rest
        The sum of those that ``top`` left out.
    """

    prediction: Any
    probability: Floats
    score: Floats
    base: Floats
    contributions: tuple[Contribution, ...]
    rest: Floats


def strongest_rules(model: "PatchModel", top: int | None) -> list[Rule]:
    """Ranked by Bayes factor, or where there is none by |θ| times the root of the support."""
    patches = model.patches
    strength = patches.log_bayes_factor
    if np.isnan(strength).any():
        strength = np.abs(patches.theta) * np.sqrt(patches.support)
    return [rule(model, int(i)) for i in np.argsort(-strength, kind="stable")[:top]]


def rule(model: "PatchModel", position: int) -> Rule:
    """One patch as a `Rule`."""
    patches = model.patches
    inclusion, target = _known(patches.inclusion[position]), patches.target[position]
    theta = patches.theta[position] / (inclusion or 1)
    ends = np.array([patches.lower[position], patches.upper[position]])
    if len(model.classes) == 2 and theta < 0:
        theta, ends, target = -theta, -ends[::-1], 1 - target
    multiplier, lower, upper = np.exp(np.minimum([theta, *ends], 700)).tolist()
    return Rule(
        patch=position,
        condition=model.conditions[patches.condition[position]],
        label=model.classes.tolist()[target],
        multiplier=multiplier,
        interval=None if np.isnan(lower) else (lower, upper),
        support=float(patches.support[position]),
        log_bayes_factor=_known(patches.log_bayes_factor[position]),
        inclusion=inclusion,
    )


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def explain_rows(
    model: "PatchModel", frame: Frame, start: Floats, proba: Floats, top: int | None
) -> list[RowExplanation]:
    """Split each row's score among the patches that fire on it."""
    patches, labels = model.patches, model.classes.tolist()
    by_size = np.argsort(-np.abs(patches.theta), kind="stable")
    condition_by_size = patches.condition[by_size]

    def by_class(positions: Any) -> Floats:
        sums = np.bincount(patches.target[positions], patches.theta[positions], len(labels))
        return sums.astype(np.float64)

    def contribution(position: int) -> Contribution:
        return Contribution(
            patch=position,
            condition=model.conditions[patches.condition[position]],
            label=labels[patches.target[position]],
            theta=float(patches.theta[position]),
        )

    found = []
    for rows, mask in model._masks.chunks(frame):
        for met, base, probability in zip(mask.T, start[rows], proba[rows], strict=True):
            fired = by_size[met[condition_by_size]]
            shown = fired[:top]
            found.append(
                RowExplanation(
                    prediction=labels[probability.argmax()],
                    probability=probability,
                    score=base + by_class(fired),
                    base=base,
                    contributions=tuple(map(contribution, shown.tolist())),
                    rest=by_class(fired[len(shown) :]),
                )
            )
    return found
