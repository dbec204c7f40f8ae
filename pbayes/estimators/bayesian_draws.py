"""From the sampler's draws to a fitted model, in which everything is a patch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.estimators.training import TrainingSet
from pbayes.model.conditions import And, AtLeast, Condition, conjunction, from_codes
from pbayes.model.patches import in_units, summarise_draws
from pbayes.sampler.chains import ChainDraws
from pbayes.sampler.model import ListPosterior, Lists
from pbayes.tables.encoding import Column


class _Entries(NamedTuple):
    """Some patches of the draws.

    Attributes
    ----------
    conditions, support
        Their conditions, and the weight of the rows that meet each.
    draw, score, condition, theta
        For each patch: its draw, its list, its position among the conditions, and its θ.
    """

    conditions: Sequence[Condition]
    support: Any
    draw: Integers
    score: Integers
    condition: Integers
    theta: Any


def model_from_draws(draws: ChainDraws, posterior: ListPosterior, data: TrainingSet) -> Any:
    """The average of the drawn lists, chain after chain."""
    drawn, support = jax.tree.map(np.concatenate, (draws.lists, draws.support))
    drawn = drawn.with_acting_terms(posterior.design)
    n_draws, n_scores = drawn.intercept.shape
    words = _Words(posterior, data.used)
    parts = [*_effects(drawn, posterior, words), _rules(drawn, support, words)]
    parts += _pairs(drawn, posterior, words)
    offsets = np.cumsum([0, *(len(part.conditions) for part in parts)])

    conditions, patches, table = summarise_draws(
        [condition for part in parts for condition in part.conditions],
        np.concatenate([part.support for part in parts]),
        n_draws,
        np.concatenate([part.draw for part in parts]),
        np.concatenate([part.condition + offsets[i] for i, part in enumerate(parts)]),
        np.concatenate([part.score for part in parts]) + len(data.outcome.names) - n_scores,
        np.concatenate([part.theta for part in parts]),
    )
    patches, table = in_units(patches, table, data.outcome, conditions.index(And()))
    return replace(
        data.neutral_model(),
        conditions=conditions,
        patches=patches,
        draws=table,
        parameters=np.asarray(drawn.parameters, float),
    )


def trace_of(draws: ChainDraws, posterior: ListPosterior) -> dict[str, Any]:
    """What describes each drawn classifier as a whole, by chain and draw."""
    trace = {
        "scale": draws.hyperparameters.scale,
        "n_rules": np.count_nonzero(draws.support, axis=(2, 3)),
        "training_loss": -(draws.log_likelihood + posterior.log_constant) / posterior.weight.sum(),
    }
    return trace | ({"parameters": draws.lists.parameters} if posterior.n_parameters else {})


class _Words:
    """The conditions that a design's terms and cells stand for."""

    def __init__(self, posterior: ListPosterior, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._terms = list(
            zip(*(part.tolist() for part in posterior.design.terms[:4]), strict=True)
        )
        self._on_one_column = cache(self._intersection)

    def rule(self, terms: Sequence[int]) -> Condition | None:
        """The conjunction of some ascending terms, or None if no row could ever meet it."""
        by_column: dict[int, tuple[int, ...]] = {}
        for term in filter(None, terms):
            column = self._terms[term][0]
            by_column[column] = (*by_column.get(column, ()), term)
        parts = [self._on_one_column(*item) for item in by_column.items()]
        return conjunction(parts) if all(parts) else None  # type: ignore[arg-type]

    def _intersection(self, column: int, terms: tuple[int, ...]) -> Condition | None:
        _, lows, highs, withouts = zip(*(self._terms[term] for term in terms), strict=True)
        codes = set(range(max(lows), min(highs))).difference(withouts)
        return from_codes(self.columns[column], codes) if codes else None

    def cells(self, column: int, n_cells: int) -> list[Condition]:
        """A condition for each of a column's codes."""
        return [from_codes(self.columns[column], [code]) for code in range(n_cells)]


def _in_every_draw(conditions: Sequence[Condition], support: Any, theta: Any) -> _Entries:
    """Patches whose θ are given as draws by lists by conditions."""
    draw, score, condition = np.indices(theta.shape).reshape(3, -1)
    return _Entries(conditions, support, draw, score, condition, theta.ravel())


def _effects(drawn: Lists, posterior: ListPosterior, words: _Words) -> Iterator[_Entries]:
    """A patch for each level, one for each step of a walk, and the intercept."""
    design, intercept = posterior.design, drawn.intercept[..., None].astype(float)
    effects, cells = design.effects, drawn.effects.astype(float)
    # A pair's −p · θ holds on both sides of its gate, and so joins the effect of its column.
    for pair in zip(*np.nonzero(drawn.pair_is_on), strict=True):
        effect, covered = drawn.pair_effect[pair], design.terms.covered[drawn.pair_gate[pair]]
        first, n_cells = effects.first_cell[effect], effects.n_cells[effect]
        cells[pair[:2]][first : first + n_cells] -= covered * drawn.pair_theta[pair][:n_cells]

    for first, column, n_cells, n_linked, direction in zip(
        effects.first_cell, *effects[:3], design.walk_directions.T[..., None], strict=True
    ):
        theta = np.asarray(cells[..., first : first + n_cells])
        if direction.any():  # the rounding of a sum in float32 must not make a step go back
            walk = direction * np.maximum.accumulate(direction * theta[..., :n_linked], axis=-1)
            np.copyto(theta[..., :n_linked], walk, where=direction != 0)
        support = np.bincount(design.codes[column], posterior.weight, n_cells).astype(float)
        if column in design.pooled:
            # No condition names the rare levels, so every row gets their θ and the others undo it.
            of_rare = theta[..., -1:]
            theta, support, intercept = theta[..., :-1] - of_rare, support[:-1], intercept + of_rare
        if not n_linked:
            yield _in_every_draw(words.cells(column, len(support)), support, theta)
            continue
        # The walk's mean goes to the intercept, so that a gap that training lacked gets that mean.
        mean = theta @ (support / support.sum())[:, None]
        theta, intercept = theta - mean, intercept + mean
        if words.columns[column].kind == "nominal":  # ordered levels, which have no thresholds
            yield _in_every_draw(words.cells(column, n_cells), support, theta)
            continue
        theta[..., 2:n_linked] = np.diff(theta[..., 1:n_linked])
        support[1:n_linked] = np.cumsum(support[n_linked - 1 : 0 : -1])[::-1]
        own = words.columns[column]
        conditions = [from_codes(own, [0]), *(AtLeast(own.name, cut, own.unit) for cut in own.cuts)]
        gap = [from_codes(own, [n_linked])] if n_cells > n_linked else []
        yield _in_every_draw([*conditions, *gap], support, theta)
    yield _in_every_draw([And()], [posterior.weight.sum()], intercept)


def _rules(drawn: Lists, support: Floats, words: _Words) -> _Entries:
    """The rules in use. One that merely no training row meets stays, as doubt about new rows."""
    draw, score, _ = np.nonzero(drawn.is_on)
    terms = np.sort(drawn.terms[drawn.is_on])
    _, first, distinct = np.unique(terms, axis=0, return_index=True, return_inverse=True)
    conditions = [words.rule(each) for each in terms[first].tolist()]
    can_hold = np.array([condition is not None for condition in conditions], bool)
    kept = can_hold[distinct]
    return _Entries(
        conditions=[condition for condition in conditions if condition is not None],
        support=support[drawn.is_on][first][can_hold],
        draw=draw[kept],
        score=score[kept],
        condition=(np.cumsum(can_hold) - 1)[distinct[kept]],
        theta=drawn.theta[drawn.is_on][kept],
    )


def _pairs(drawn: Lists, posterior: ListPosterior, words: _Words) -> Iterator[_Entries]:
    """For each pair in use, a patch for each level that has rows inside the pair's gate."""
    design, is_on = posterior.design, drawn.pair_is_on
    for gate, effect in sorted(
        set(zip(drawn.pair_gate[is_on], drawn.pair_effect[is_on], strict=True))
    ):
        column, n_cells = design.effects.column[effect], design.effects.n_cells[effect]
        inside = design.meets(np.array([gate]))[0]
        support = np.bincount(design.codes[column], inside * posterior.weight, n_cells)
        is_pooled, of_gate = column in design.pooled, words.rule([gate])
        assert of_gate is not None
        codes = np.arange(n_cells - 1) if is_pooled else np.flatnonzero(support)
        conditions: list[Condition] = [
            of_gate & from_codes(words.columns[column], [int(code)]) for code in codes
        ]

        is_this = is_on & (drawn.pair_gate == gate) & (drawn.pair_effect == effect)
        theta = np.asarray(drawn.pair_theta[is_this][:, codes])
        if is_pooled:  # as for an effect, the whole gate gets the θ of the rare levels
            of_rare = drawn.pair_theta[is_this][:, [n_cells - 1]].astype(float)
            theta, support[-1] = np.hstack([theta - of_rare, of_rare]), support.sum()
            conditions, codes = [*conditions, of_gate], np.arange(n_cells)
        draw, score, _ = (np.repeat(place, len(codes)) for place in np.nonzero(is_this))
        condition = np.tile(np.arange(len(codes)), len(theta))
        yield _Entries(conditions, support[codes], draw, score, condition, theta.ravel())
