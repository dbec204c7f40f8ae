"""The patches of a fitted model and its posterior draws, as parallel arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from pbayes._arrays import Floats, Integers
from pbayes.model.conditions import Condition
from pbayes.outcomes.base import Outcome

#: The probability inside every credible interval that a model stores.
INTERVAL_MASS = 0.9


@dataclass(frozen=True, eq=False, kw_only=True)
class Patches:
    """One entry for each patch, in the order in which they were added.

    A summary that this kind of model lacks is NaN.

    Attributes
    ----------
    condition
        A position in the model's ``conditions``.
    target
        A position among the model's scores, which for a classifier are its ``classes``.
    theta
        What the patch adds to that score, which for a class is logit α. In an average,
        the mean over all draws, with zero for those that lack the patch.
    lower, upper
        The central 90% credible interval of θ, given that the patch is present.
    mean_alpha
        The posterior mean of α, given that the patch is present.
    support
        The weight of the training rows that meet the condition.
    log_bayes_factor
        The evidence for the patch against θ = 0, given the patches before it.
    inclusion
        The share of posterior draws that have the patch.
    """

    condition: Integers
    target: Integers
    theta: Floats
    lower: Floats
    upper: Floats
    mean_alpha: Floats
    support: Floats
    log_bayes_factor: Floats
    inclusion: Floats

    def __len__(self) -> int:
        return len(self.theta)

    def as_one_draw(self) -> "Draws":
        """All the patches as a single list."""
        return Draws(start=np.array([0, len(self)]), patch=np.arange(len(self)), theta=self.theta)


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws:
    """Whole lists of patches from a posterior, as a sparse draws-by-patches table of θ.

    Attributes
    ----------
    start
        Draw d consists of the entries from ``start[d]`` up to ``start[d + 1]``.
    patch
        A position in the model's ``patches``.
    theta
        That patch's θ in that draw.
    """

    start: Integers
    patch: Integers
    theta: Floats

    def __len__(self) -> int:
        return len(self.start) - 1


def make_patches(condition: ArrayLike, target: ArrayLike, **summaries: ArrayLike) -> Patches:
    """Build `Patches`, with NaN for the summaries that are not given."""
    condition, target = np.asarray(condition, np.intp), np.asarray(target, np.intp)
    unknown = {field.name: np.full(len(target), np.nan) for field in fields(Patches)[2:]}
    known = {name: np.asarray(values, np.float64) for name, values in summaries.items()}
    return Patches(condition=condition, target=target, **(unknown | known))


def join_patches(parts: Sequence[Patches]) -> Patches:
    """Join lists of patches end to end, keeping their order."""
    parts = [make_patches([], []), *parts]
    names = [field.name for field in fields(Patches)]
    return Patches(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


def in_units(
    patches: Patches, draws: Draws, outcome: Outcome, always: int
) -> tuple[Patches, Draws]:
    """Take θ from the sampler's scale to the outcome's. ``always`` is the intercepts' condition."""
    unit = outcome.units[patches.target]
    origin = outcome.origins[patches.target] * (patches.condition == always)
    moved = {name: origin + unit * getattr(patches, name) for name in ("theta", "lower", "upper")}
    theta = origin[draws.patch] + unit[draws.patch] * draws.theta
    return replace(patches, **moved), replace(draws, theta=theta)


def summarise_draws(
    conditions: Sequence[Condition],
    support: ArrayLike,
    n_draws: int,
    draw: ArrayLike,
    condition: ArrayLike,
    target: ArrayLike,
    theta: ArrayLike,
) -> tuple[tuple[Condition, ...], Patches, Draws]:
    """Turn a sampler's output into a model's conditions, patches and draws.

    Parameters
    ----------
    conditions, support
        The conditions that occur, and the weight of the rows that meet each. Conditions that are
        equal are merged.
    n_draws
        How many lists were drawn.
    draw, condition, target, theta
        One entry for each patch of each draw, in any order. Entries of one draw with the same
        condition and score are added up.
    """
    distinct: dict[Condition, int] = {}
    merged = np.array([distinct.setdefault(c, len(distinct)) for c in conditions], np.intp)
    merged_support = np.zeros(len(distinct))
    merged_support[merged] = support

    condition, target = merged[np.asarray(condition, np.intp)], np.asarray(target, np.intp)
    n_targets = target.max(initial=0) + 1
    keys, patch = np.unique(condition * n_targets + target, return_inverse=True)
    n_patches = max(len(keys), 1)
    entries, entry = np.unique(np.asarray(draw, np.intp) * n_patches + patch, return_inverse=True)
    draw, patch = np.divmod(entries, n_patches)
    # Digits far below the Monte Carlo error would only make the model file larger.
    theta = np.round(np.bincount(entry, np.asarray(theta, np.float64)), 5)

    count = np.bincount(patch)
    ascending = theta[np.lexsort((theta, patch))]
    first = np.cumsum(count) - count

    def quantile(probability: float) -> Floats:
        """That quantile of each patch's θ, over the draws that have the patch."""
        position = first + probability * (count - 1)
        return np.interp(position, np.arange(len(theta)), ascending) if len(theta) else theta

    patches = make_patches(
        keys // n_targets,
        keys % n_targets,
        theta=np.round(np.bincount(patch, theta) / n_draws, 14),
        lower=quantile((1 - INTERVAL_MASS) / 2).round(5),
        upper=quantile((1 + INTERVAL_MASS) / 2).round(5),
        mean_alpha=np.round(np.bincount(patch, (1 + np.tanh(theta / 2)) / 2) / count, 5),
        support=merged_support[keys // n_targets],
        inclusion=count / n_draws,
    )
    start = np.searchsorted(draw, np.arange(n_draws + 1))
    return tuple(distinct), patches, Draws(start=start, patch=patch, theta=theta)
