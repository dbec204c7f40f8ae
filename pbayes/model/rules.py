"""A model's rules in words, the strongest first.

In a single list, the rules are its patches. In an average of lists, the patches on one column are
arbitrary pieces of that column's effect: two of them may even pull the same way on opposite sides
of one threshold. So they are not listed. In their place come *contrasts*, each of which says how
the whole model scores some of the column's values against its other values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.model.conditions import Condition, from_codes, terms
from pbayes.model.contents import ModelContents
from pbayes.model.effects import Explainer
from pbayes.model.patches import INTERVAL_MASS
from pbayes.model.profile import Profile
from pbayes.outcomes.base import Scale
from pbayes.tables.encoding import Column, is_ordered, n_codes

#: Of a column's levels, at most so many of the most striking are listed.
_MOST_LEVELS = 200


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Where the condition holds, a score changes: for classes, the odds of one are multiplied.

    With two classes, a rule is stated for the class that it favours. An attribute that this
    kind of model lacks is None.

    Attributes
    ----------
    patch
        The rule's position in the model's ``patches``. A contrast on one column has none.
    label
        The class whose odds are multiplied, or else the name of the score.
    theta
        What the rule adds to that score. In an average, the mean over the draws that have the rule.
    multiplier
        The factor exp θ, where the score is a logarithm, as that of odds is.
    interval
        The 90% credible interval of the multiplier or, where there is none, of θ.
    support
        The weight of the training rows that meet the condition.
    log_bayes_factor
        The evidence for the rule, given those that were added before it.
    inclusion
        The posterior probability that a list has the rule.
    scale
        The words for what changes.
    """

    patch: int | None
    condition: Condition
    label: Any
    theta: float
    multiplier: float | None
    interval: tuple[float, float] | None
    support: float
    log_bayes_factor: float | None
    inclusion: float | None
    scale: Scale

    @property
    def mean_theta(self) -> float:
        """What it adds to a row's score, with the draws that lack the rule counted too."""
        return self.theta * (self.inclusion or 1)

    @property
    def mean_multiplier(self) -> float | None:
        """The factor by which it moves a row, with the draws that lack the rule counted too."""
        return None if self.multiplier is None else self.scale.size(self.mean_theta)

    def __str__(self) -> str:
        return f"{self.condition}: {self.scale.phrase(self.mean_theta)}"


class _Contrast(NamedTuple):
    """A score on some values of a column, less that on its others, in each draw."""

    condition: Condition
    score: int
    by_draw: Floats
    support: float
    strength: float


@dataclass(frozen=True)
class RankedRules:
    """Contrasts and positions of patches, in order. They are put in words only when asked for."""

    model: ModelContents[Any]
    ranked: list[_Contrast | int]

    @classmethod
    def of_patches(cls, model: ModelContents[Any]) -> "RankedRules":
        """All the patches: by Bayes factor, or else by |θ| times the root of the support."""
        patches = model.patches
        strength = patches.log_bayes_factor
        if np.isnan(strength).any():
            strength = np.abs(patches.theta) * np.sqrt(patches.support)
        return cls._by(model, list(range(len(patches))), strength, patches.target)

    @classmethod
    def of_average(
        cls, model: ModelContents[Any], explainer: Explainer, profile: Profile
    ) -> "RankedRules":
        """Contrasts, and patches on several columns, by the variation that each adds to a score."""
        patches, total = model.patches, model.patches.support.max(initial=1e-300)
        n_columns = np.array([len({t.column for t in terms(c)}) for c in model.conditions], int)
        joint = np.flatnonzero(n_columns[patches.condition] > 1)
        support = patches.support[joint]
        strength = np.abs(patches.theta[joint]) * np.sqrt(support * (1 - support / total))

        contrasts: list[_Contrast] = []
        for position, column in enumerate(explainer.columns):
            if column.kind != "ignore":
                _, by_draw = explainer.partial_dependence(position, profile.frequencies)
                assert by_draw is not None
                for score in range(model._n_scores - model.outcome.n_lists, model._n_scores):
                    rows = total * profile.shares[position]
                    contrasts += _contrasts(column, rows, by_draw[..., score], score)
        return cls._by(
            model,
            [*contrasts, *joint.tolist()],
            np.append([contrast.strength for contrast in contrasts], strength),
            np.append([contrast.score for contrast in contrasts], patches.target[joint]),
        )

    @classmethod
    def _by(
        cls, model: ModelContents[Any], items: list[Any], strength: Floats, score: Integers
    ) -> "RankedRules":
        """Rank by strength. Rules on a score that does not move the prediction come last."""
        order = np.lexsort((-strength, score >= model.outcome.n_main_scores))
        return cls(model, [items[position] for position in order])

    def strongest(self, top: int | None) -> list[Rule]:
        """The first ``top`` rules."""
        return [
            self._of_patch(item) if isinstance(item, int) else self._of_contrast(item)
            for item in self.ranked[:top]
        ]

    def _of_patch(self, position: int) -> Rule:
        patches = self.model.patches
        inclusion = _none_if_nan(patches.inclusion[position])
        return self._worded(
            int(patches.target[position]),
            float(patches.theta[position] / (inclusion or 1)),
            np.array([patches.lower[position], patches.upper[position]]),
            patch=position,
            condition=self.model.conditions[patches.condition[position]],
            support=float(patches.support[position]),
            log_bayes_factor=_none_if_nan(patches.log_bayes_factor[position]),
            inclusion=inclusion,
        )

    def _of_contrast(self, contrast: _Contrast) -> Rule:
        return self._worded(
            contrast.score,
            float(contrast.by_draw.mean()),
            np.quantile(contrast.by_draw, [(1 - INTERVAL_MASS) / 2, (1 + INTERVAL_MASS) / 2]),
            patch=None,
            condition=contrast.condition,
            support=round(contrast.support, 3),
            log_bayes_factor=None,
            inclusion=1.0,
        )

    def _worded(self, score: int, theta: float, ends: Floats, **fields: Any) -> Rule:
        outcome = self.model.outcome
        if theta < 0 and (opposite := outcome.opposite(score)) is not None:
            score, theta, ends = opposite, -theta, -ends[::-1]
        scale = outcome.scale(score)
        return Rule(
            label=outcome.names.tolist()[score],
            theta=theta,
            multiplier=scale.size(theta) if scale.multiplies else None,
            interval=None if np.isnan(ends[0]) else (scale.size(ends[0]), scale.size(ends[1])),
            scale=scale,
            **fields,
        )


def _contrasts(column: Column, rows: Floats, by_draw: Floats, score: int) -> Iterator[_Contrast]:
    """A gap against the values, and sets of values that do not overlap against the other values.

    ``rows`` is the weight of each of the column's cells, and ``by_draw`` the effect there. The sets
    are taken strongest first, and each is ranked by what it adds to those before it.
    """
    gap, effect = n_codes(column) - 1, by_draw.mean(axis=0)
    is_value = np.arange(len(rows)) != gap

    def mean(values: Floats, cells: Any) -> Floats:
        return values[..., cells] @ rows[cells] / rows[cells].sum()

    def strength(inside: Any, outside: Any) -> float:
        """The difference in effect, times the root of the rows that tell it. It has a sign."""
        n_inside, n_outside = rows[inside].sum(), rows[outside].sum()
        if not (n_inside and n_outside):
            return 0.0
        difference = mean(effect, inside) - mean(effect, outside)
        return float(difference * np.sqrt(n_inside * n_outside / (n_inside + n_outside)))

    def contrast(codes: range, outside: Any, size: float) -> _Contrast:
        difference = mean(by_draw, codes) - mean(by_draw, outside)
        return _Contrast(from_codes(column, codes), score, difference, rows[codes].sum(), abs(size))

    if size := strength([gap], is_value):
        yield contrast(range(gap, gap + 1), is_value, size)

    def without(cells: Any, codes: range) -> Any:
        return np.concatenate(
            [cells[: codes.start], np.zeros(len(codes), bool), cells[codes.stop :]]
        )

    candidates = _sets_of_values(column, rows * is_value, effect)
    alone = {codes: strength(codes, without(is_value, codes)) for codes in candidates}
    is_left = is_value
    for codes in sorted(alone, key=lambda codes: (-round(abs(alone[codes]), 9), rows[codes].sum())):
        if is_left[codes].all():
            added = strength(codes, without(is_left, codes))
            if added * alone[codes] > 0:
                yield contrast(codes, without(is_value, codes), added)
                is_left = without(is_left, codes)


def _sets_of_values(column: Column, rows: Floats, effect: Floats) -> list[range]:
    """Runs of codes: single levels, and the side of each threshold that has fewer rows."""
    n_values, sets = n_codes(column) - 1, []
    if column.kind == "nominal" and rows.any():
        size = np.abs(effect - np.average(effect, weights=rows)) * np.sqrt(rows)
        striking = np.argsort(-size[:n_values], kind="stable")[:_MOST_LEVELS]
        sets += [range(code, code + 1) for code in striking.tolist()]
    if is_ordered(column) and (column.kind == "numeric" or n_values <= _MOST_LEVELS):
        is_lower_half = rows.cumsum() <= rows.sum() / 2
        sets += [
            range(c) if is_lower_half[c - 1] else range(c, n_values) for c in range(1, n_values)
        ]
    return sets


def _none_if_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
