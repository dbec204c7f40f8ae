"""Explanations by column, as data: importance, effects, pairs, and contributions to a row."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import AtLeast, Below, Condition, from_codes, terms
from pbayes.model.contents import ModelContents
from pbayes.model.patches import INTERVAL_MASS, Draws, make_patches
from pbayes.model.profile import Background, Profile
from pbayes.model.scorer import Scorer
from pbayes.model.shapley import Conjunctions
from pbayes.tables.encoding import Column, encode, n_codes
from pbayes.tables.frames import Frame
from pbayes.tables.values import Values

#: The most background rows for frequencies, and for the means of contributions.
_MOST_ROWS, _MOST_EXPLAINED = 20_000, 1000
_MOST_PAIRS = 50
_N_NORMAL_DRAWS = 400
_DEVIATIONS_IN_INTERVAL = 3.29


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect:
    """How one column acts, in the mean over the other columns: its partial dependence.

    Arrays have an entry for each level or interval, and a last one for a gap if training had any.
    An effect on a class is its score less the mean score of the others, which for two classes is
    the log odds. That on any other score is the score itself. It is centred, so that its mean over
    the rows is zero.

    Attributes
    ----------
    importance
        The mean size of the column's contribution to a row, in the same unit.
    conditions
        Each level or interval. None stands for the levels that a compact model has not kept.
    values
        Each level as text, or the mean number in each interval. A gap is None.
    share
        The share of the rows that each has.
    effect, lower, upper
        Levels by scores, with a 90% credible band. A compact model has no band.
    """

    column: Column
    importance: float
    conditions: tuple[Condition | None, ...]
    values: tuple[Any, ...]
    share: Floats
    effect: Floats
    lower: Floats | None
    upper: Floats | None


@dataclass(frozen=True)
class Interaction:
    """Two columns, and the mean size of their Shapley interaction value on a row."""

    first: str
    second: str
    strength: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Contributions:
    """Exact Shapley values: ``baseline + base + values.sum(axis=1)`` is the model's ``scores``.

    Attributes
    ----------
    values
        Rows by ``columns`` by scores.
    baseline
        The mean of each score on the background rows.
    base
        Rows by scores: what the rows start from, such as the log of ``base_proba``, or zero.
    classes
        The name of each score, which for a classifier is usually its class.
    """

    values: Floats
    baseline: Floats
    base: Floats
    columns: tuple[str, ...]
    classes: Any


class Explainer:
    """A model's conditions by column, and all that follows from them and a `Profile`."""

    def __init__(self, model: ModelContents[Any]) -> None:
        self._model, self.conjunctions = model, Conjunctions(model.conditions, model.columns)
        self._theta = model._theta
        thresholds = defaultdict(set)
        for term in (term for part in self.conjunctions.parts for term in terms(part)):
            if isinstance(term, Below | AtLeast):
                thresholds[term.column].add(term.threshold)
        #: The columns, cut at every threshold in use, so that no condition splits a cell.
        self.columns = [
            replace(column, cuts=tuple(sorted({*column.cuts, *thresholds[column.name]})))
            for column in model.columns
        ]

    def profile(self, background: Background) -> Profile:
        """Summarise some rows."""
        frame, weight = background.sample(_MOST_ROWS)
        frequencies = self.conjunctions.frequencies(frame, weight)
        whole = background.sample(len(background.weight))
        cells = [_cells(column, *whole) for column in self.columns]

        n_rows = np.clip(300_000_000 // max(len(frequencies), 1), 50, _MOST_EXPLAINED)
        frame, weight = background.sample(int(n_rows))
        values = self.values(frame, frequencies)
        importance = self._model.outcome.size(values).T @ weight / weight.sum()
        strength = self._pair_strength(*background.sample(int(n_rows) // 4), frequencies)
        pairs = sorted(strength, key=lambda pair: -strength[pair])[:_MOST_PAIRS]
        return Profile(
            frequencies=frequencies,
            shares=[share.round(12) for share, _ in cells],
            centres=[centre for _, centre in cells],
            importance=importance,
            pairs=np.array(pairs, np.intp).reshape(-1, 2),
            pair_strength=np.array([strength[pair] for pair in pairs], float),
            histograms=background.histograms(self.columns),
        )

    def fits(self, profile: Profile) -> bool:
        """Whether a profile's arrays have the lengths that this model gives them."""
        n_cells = [(n_codes(column) + 1) * (column.kind != "ignore") for column in self.columns]
        n_centres = [(n_codes(column) - 1) * (column.kind == "numeric") for column in self.columns]
        return (
            len(profile.frequencies) == self.conjunctions.n_frequencies
            and list(map(len, profile.shares)) == n_cells
            and list(map(len, profile.centres)) == n_centres
            and len(profile.importance) == len(profile.histograms) == len(self.columns)
            and all(
                column.kind == "ignore"
                or each.counts.shape[1] == n_codes(replace(column, cuts=each.cuts)) + 1
                for column, each in zip(self.columns, profile.histograms, strict=True)
            )
        )

    def baseline(self, frequencies: Floats) -> Floats:
        """The mean of each score."""
        return self.conjunctions.shares(frequencies) @ self._theta

    def values(self, frame: Frame, frequencies: Floats) -> Floats:
        """The Shapley values, as rows by columns by scores."""
        values = np.zeros((frame.n_rows, len(self.columns), self._theta.shape[1]))
        for rows, (column,), part in self.conjunctions.split(frame, frequencies, self._theta):
            values[rows, column] += part
        return values

    def _pair_strength(self, frame: Frame, weight: Floats, frequencies: Floats) -> dict[Any, float]:
        sums: dict[Any, Floats] = defaultdict(lambda: np.zeros((len(weight), self._theta.shape[1])))
        for rows, pair, part in self.conjunctions.split(frame, frequencies, self._theta, order=2):
            sums[pair][rows] += part
        return {
            pair: float(np.average(self._model.outcome.size(values), weights=weight))
            for pair, values in sums.items()
        }

    def effect(self, position: int, profile: Profile) -> Effect:
        """The effect of the column at this position."""
        column, share = self.columns[position], profile.shares[position]
        is_numeric = column.kind == "numeric"
        values = profile.centres[position].tolist() if is_numeric else list(column.levels)
        conditions: list[Any] = [from_codes(column, [code]) for code in range(n_codes(column))]
        is_kept = (np.arange(len(share)) < len(values)) | (share > 0)

        def centred(effect: Floats) -> Floats:
            return (effect - (share @ effect)[..., None, :])[..., is_kept, :]

        mean, by_draw = self.partial_dependence(position, profile.frequencies)
        lower = upper = None
        if by_draw is not None:
            levels = [(1 - INTERVAL_MASS) / 2, (1 + INTERVAL_MASS) / 2]
            lower, upper = np.quantile(centred(by_draw), levels, axis=0)
        return Effect(
            column=column,
            importance=float(profile.importance[position]),
            conditions=tuple(compress([*conditions, None], is_kept)),
            values=tuple(compress([*values, None, "(other)"], is_kept)),
            share=share[is_kept],
            effect=centred(mean),
            lower=lower,
            upper=upper,
        )

    def partial_dependence(
        self, position: int, frequencies: Floats
    ) -> tuple[Floats, Floats | None]:
        """A column's effect up to a constant, as cells by scores, and the same by draw if any.

        The cells are its levels or intervals, then a gap, and then a value that no condition names.
        """
        column, contrast = self.columns[position], self._model.outcome.contrast
        distinct: Any = [*column.levels, ""]
        if column.kind == "numeric":
            distinct = np.array([-np.inf, *column.cuts, np.nan])
        codes = np.insert(np.arange(len(distinct)), -1, -1)
        cells = Frame((column.name,), True, len(codes), lambda _: Values(codes, distinct))
        mean, of_draws = self._scorers(position, frequencies)
        if of_draws is None:
            return contrast(mean(cells)), None
        by_draw = np.concatenate([scores for _, scores in of_draws.by_draw(cells)], axis=1)
        return contrast(mean(cells)), contrast(by_draw)

    def _scorers(self, position: int, frequencies: Floats) -> tuple[Scorer, Scorer | None]:
        """The model on one column, with the others averaged out: its mean, and any draws."""
        model, conjunctions = self._model, self.conjunctions
        own = np.flatnonzero(conjunctions.column == position)
        part, factor = np.zeros(len(model.conditions), np.intp), np.zeros(len(model.conditions))
        for block in conjunctions.blocks:
            which, place = np.nonzero(conjunctions.column[block.parts] == position)
            others = (1 << block.parts.shape[1]) - 1 - (1 << place)
            part[block.conditions[which]] = np.searchsorted(own, block.parts[which, place])
            factor[block.conditions[which]] = frequencies[block.first[which] + others]
        patches, factor = model.patches, factor[model.patches.condition]
        reduced = make_patches(part[patches.condition], patches.target, theta=patches.theta)
        conditions, kept = [conjunctions.parts[i] for i in own], np.flatnonzero(factor)

        def scorer(start: Any, patch: Any, theta: Floats) -> Scorer:
            entries = np.flatnonzero(factor[patch])
            draws = Draws(
                start=np.searchsorted(entries, start),
                patch=patch[entries],
                theta=theta[entries] * factor[patch[entries]],
            )
            return Scorer(conditions, reduced, draws, model._n_scores)

        mean = scorer([0, len(kept)], kept, patches.theta[kept])
        if model.draws is not None:
            return mean, scorer(model.draws.start, model.draws.patch, model.draws.theta)
        if np.isnan(patches.lower).any():
            return mean, None
        # Each patch of a sequential fit has a posterior of its own, given those before it.
        deviation = (patches.upper - patches.lower)[kept] / _DEVIATIONS_IN_INTERVAL
        noise = np.random.default_rng(0).standard_normal((_N_NORMAL_DRAWS, len(kept)))
        theta = (patches.theta[kept] + deviation * noise).ravel()
        start = len(kept) * np.arange(_N_NORMAL_DRAWS + 1)
        return mean, scorer(start, np.tile(kept, _N_NORMAL_DRAWS), theta)


def _cells(column: Column, frame: Frame, weight: Floats) -> tuple[Floats, Floats]:
    """The share of each code and then of all unknown values, and the mean in each interval."""
    if column.kind == "ignore":
        return np.zeros(0), np.zeros(0)
    size = n_codes(column) + 1
    codes = encode(column, frame[column.name]).astype(np.intp) % size
    mass = np.bincount(codes, weight, size).astype(float)
    if column.kind == "nominal":
        return mass / mass.sum(), np.zeros(0)
    numbers = np.clip(np.nan_to_num(frame[column.name].row_numbers), -1e300, 1e300)
    means = np.bincount(codes, numbers * (weight / mass[codes]), size)[:-2]
    edges = np.array([column.cuts[0], *column.cuts] if column.cuts else [0.0])
    return mass / mass.sum(), np.where(mass[:-2] > 0, means, edges)
