"""Explanations as data: a model's rules, and the contributions to one row's score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.model.conditions import Condition, Mask
from pbayes.model.contents import ModelContents

_LARGEST_EXPONENT = 700  # the exponential overflows a little above this


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A patch in words: where the condition holds, the odds of a class are multiplied.

    With two classes, a rule is stated for the class that it favours. An attribute that this
    kind of model lacks is None.

    Attributes
    ----------
    patch
        The rule's position in the model's ``patches``.
    label
        The class whose odds are multiplied.
    multiplier
        The factor exp θ. In an average over classifiers, θ is the mean over the draws that have
        the rule.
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

    @property
    def mean_multiplier(self) -> float:
        """The factor by which it moves a row, with the draws that lack the rule counted too."""
        return self.multiplier ** (self.inclusion or 1)

    def __str__(self) -> str:
        return f"{self.condition}: odds of {self.label} × {self.mean_multiplier:.3g}"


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
        The sum of the contributions that ``top`` left out.
    """

    prediction: Any
    probability: Floats
    score: Floats
    base: Floats
    contributions: tuple[Contribution, ...]
    rest: Floats


def strongest_rules(model: ModelContents, top: int | None) -> list[Rule]:
    """The first ``top`` rules, ranked by their Bayes factors.

    A model without Bayes factors is ranked by |θ| times the square root of the support.
    """
    patches = model.patches
    strength = patches.log_bayes_factor
    if np.isnan(strength).any():
        strength = np.abs(patches.theta) * np.sqrt(patches.support)
    return [_rule(model, int(i)) for i in np.argsort(-strength, kind="stable")[:top]]


def _rule(model: ModelContents, position: int) -> Rule:
    """One patch as a `Rule`."""
    patches = model.patches
    inclusion = _none_if_nan(patches.inclusion[position])
    target = patches.target[position]
    theta = patches.theta[position] / (inclusion or 1)
    ends = np.array([patches.lower[position], patches.upper[position]])
    if len(model.classes) == 2 and theta < 0:
        theta, ends, target = -theta, -ends[::-1], 1 - target
    multiplier, lower, upper = np.exp(np.minimum([theta, *ends], _LARGEST_EXPONENT)).tolist()
    return Rule(
        patch=position,
        condition=model.conditions[patches.condition[position]],
        label=model.classes.tolist()[target],
        multiplier=multiplier,
        interval=None if np.isnan(lower) else (lower, upper),
        support=float(patches.support[position]),
        log_bayes_factor=_none_if_nan(patches.log_bayes_factor[position]),
        inclusion=inclusion,
    )


def _none_if_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def explain_rows(
    model: ModelContents,
    masks: Iterable[tuple[slice, Mask]],
    start: Floats,
    proba: Floats,
    top: int | None,
) -> list[RowExplanation]:
    """Split each row's score among the patches that fire on it.

    ``masks`` says which of the model's conditions each row meets, as `Masks.chunks` gives it.
    """
    patches, labels = model.patches, model.classes.tolist()
    by_size = np.argsort(-np.abs(patches.theta), kind="stable")
    condition_by_size = patches.condition[by_size]

    def by_class(positions: Integers) -> Floats:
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
    for rows, mask in masks:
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
