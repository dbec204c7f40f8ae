"""The patches that fire on a row, and what each adds to its scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.model.conditions import Condition, Mask
from pbayes.model.contents import ModelContents


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """A patch that fires on a row, and the θ that it adds to the score named ``label``."""

    patch: int
    condition: Condition
    label: Any
    theta: float


@dataclass(frozen=True, kw_only=True, eq=False)
class RowExplanation:
    """Why a row gets its scores. Arrays have one entry for each score, such as a class's.

    For every score, ``base`` plus its ``contributions`` plus ``rest`` is its ``score``.

    Attributes
    ----------
    prediction, probability
        What `predict` and `predict_proba` give. The probability is the softmax of the score,
        except in an average over classifiers, which averages their probabilities.
        An amount has no probability.
    base
        What the row started from: the log of ``base_proba`` and of class weights, or zero.
    contributions
        The patches that fire, the largest first.
    rest
        The sum of the contributions that ``top`` left out.
    """

    prediction: Any
    probability: Floats | None
    score: Floats
    base: Floats
    contributions: tuple[Contribution, ...]
    rest: Floats


def explain_rows(
    model: ModelContents[Any],
    masks: Iterable[tuple[slice, Mask]],
    start: Floats,
    expected: Floats,
    top: int | None,
) -> list[RowExplanation]:
    """Split each row's score among the patches that fire on it.

    ``masks`` says which of the model's conditions each row meets, as `Masks.chunks` gives it.
    """
    patches, outcome, labels = model.patches, model.outcome, model.outcome.names.tolist()
    decisions, offsets = outcome.decide(expected).tolist(), outcome.offset(start)
    by_size = np.argsort(-np.abs(patches.theta), kind="stable")
    condition_by_size = patches.condition[by_size]

    def by_score(positions: Integers) -> Floats:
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
        for row, met in enumerate(mask.T, rows.start):
            fired = by_size[met[condition_by_size]]
            shown = fired[:top]
            found.append(
                RowExplanation(
                    prediction=decisions[row],
                    probability=outcome.probabilities(expected[row]),
                    score=offsets[row] + by_score(fired),
                    base=offsets[row],
                    contributions=tuple(map(contribution, shown.tolist())),
                    rest=by_score(fired[len(shown) :]),
                )
            )
    return found
