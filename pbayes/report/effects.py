"""A model by column: what matters, how each column acts, and why a row gets its prediction."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import amount_text
from pbayes.model.effects import Effect, Interaction
from pbayes.model.explanations import RowExplanation
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes.base import Scale
from pbayes.report.plots import COLOURS, kept_apart, wrapped
from pbayes.report.sections import Plot, Section, Table, short, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS, _MOST_LEVELS, _MOST_PAIRS = 20, 10, 5
_PANELS_IN_A_PLOT = 9
_COLUMNS_OF_A_ROW = 8
_MOST_CLASSES = 4


class ByColumn(NamedTuple):
    """A model's explanations by column, and the positions of the scores to show them for."""

    model: ScoreModel[Any]
    effects: list[Effect]
    pairs: list[Interaction]
    shown: list[int]

    @property
    def scale(self) -> Scale:
        """The words for the scores that are shown."""
        return self.model.outcome.scale(self.shown[0])

    def score_name(self, position: int) -> str:
        """What a score is of."""
        scale = self.model.outcome.scale(position)
        return scale.noun if scale.of is None else self.with_target(scale.of)

    def with_target(self, value: Any) -> str:
        """A value with the name of its column, since "Yes" alone says little."""
        target = self.model.target
        return ("" if target is None else f"{shortened(target, 30)} = ") + shortened(value, 30)


def by_column(model: ScoreModel[Any], background: Any) -> ByColumn | None:
    """The explanations, from the training rows or else from ``background``, if there are any."""
    if model._profile is None and background is None:
        return None
    background = background if model._profile is None else None
    # Of two classes, the one that the typical row is not given is the one of interest.
    typical = model._explainer.baseline(model._profile_of(background).frequencies)
    ranked = np.argsort(-typical[: model.outcome.n_main_scores], kind="stable")
    shown = ranked[0 if model.outcome.opposite(0) is None else 1 : _MOST_CLASSES]
    effects = list(model.effects(background).values())
    return ByColumn(model, effects, model.interactions(background), shown.tolist())


def column_records(found: ByColumn | None) -> dict[str, Any]:
    """The importance of each column and the strongest pairs, as JSON gives them."""
    if found is None:
        return {"importance": None, "interactions": None}
    importance = {effect.column.name: effect.importance for effect in found.effects}
    return {"importance": importance, "interactions": found.pairs}


def importance_section(found: ByColumn | None) -> Section:
    """The columns by their importance, and the pairs that act together."""
    if found is None or not found.effects:
        return Section("", [])
    effects, total = found.effects, sum(effect.importance for effect in found.effects) or 1
    leading = ", ".join(f"{e.column.name} ({e.importance / total:.0%})" for e in effects[:5])
    caption = f"A bar is how far a column moves a typical row's {found.scale.unit}."
    if found.scale.multiplies:
        caption += f" 0.7 doubles or halves the {found.scale.noun}."
    plot = Plot(
        "importance", "The importance of each column", partial(_draw_bars, effects), caption
    )
    pairs = [[p.first, p.second, short(p.strength)] for p in found.pairs[:_MOST_PAIRS]]
    table = Table(["Acts together with", "", "Strength"], pairs, text_columns=2, terminal_rows=0)
    return Section("What matters", [f"The most important columns: {leading}.", plot, table])


def effects_section(found: ByColumn | None) -> Section:
    """A curve or bars for every column, the most important first."""
    if found is None or not found.effects:
        return Section("", [])
    caption = (
        "Each panel changes one column and leaves the others as they are. Above zero, or right of "
        f"it, that gives a higher {found.scale.unit} than the typical row has. The panels of "
        "one picture share a scale. This describes the model, and not what causes what."
    )
    if found.effects[0].lower is not None:
        caption += " Bands and whiskers are 90% credible intervals."
    plots = []
    for first in range(0, len(found.effects), _PANELS_IN_A_PLOT):
        some = found._replace(effects=found.effects[first : first + _PANELS_IN_A_PLOT])
        name, draw = f"effects-{first + 1}" if first else "effects", partial(_draw_effects, some)
        plots.append(Plot(name, "The effect of each column", draw, "" if first else caption))
    return Section("How each column acts", plots)


def row_section(
    label: str, found: ByColumn, cells: Any, values: Floats, row: RowExplanation
) -> Section:
    """Why one row gets its prediction. ``values`` are its contributions, as columns by scores."""
    columns, outcome = found.model.columns, found.model.outcome
    # The score of the predicted class, if each class has one that is shown.
    scores = outcome.names.tolist()
    has_own = len(found.shown) > 1 and row.prediction in scores
    about = scores.index(row.prediction) if has_own else found.shown[0]
    moves = outcome.contrast(values)[:, about]
    order = [i for i in np.argsort(-np.abs(moves), kind="stable") if columns[i].kind != "ignore"]
    named, rest = order[:_COLUMNS_OF_A_ROW], order[_COLUMNS_OF_A_ROW:]
    names = [f"{columns[i].name} = {cells[columns[i].name] or '(missing)'}" for i in named]
    names += [f"{len(rest)} other columns"] * bool(rest)
    moves = np.append(moves[named], [moves[rest].sum()] * bool(rest))

    scale, name = outcome.scale(about), found.score_name(about)
    prediction = outcome.describe(row.prediction, row.probability, about, found.with_target)
    lead = f"{prediction} Compared with the typical row:"
    table = {"Because": names, scale.unit.capitalize(): [scale.amount(move) for move in moves]}
    if scale.multiplies:
        table[scale.noun.capitalize()] = [f"×{scale.size(move):.3g}" for move in moves]
    draw = partial(_draw_row, names, moves, name, scale.unit)
    return Section(
        f"Why {label} is predicted as {found.with_target(outcome.in_words(row.prediction))}",
        [lead, Plot(label, f"What moves {label}", draw), Table.of_columns(table)],
    )


def _draw_bars(effects: Sequence[Effect], figure: "Figure") -> None:
    effects = effects[:_MOST_BARS]
    figure.set_size_inches(7, 0.8 + 0.24 * len(effects))
    axes = figure.subplots()
    axes.barh(range(len(effects)), [effect.importance for effect in effects], color=COLOURS[0])
    axes.set_yticks(range(len(effects)), kept_apart([e.column.name for e in effects], 45))
    axes.set(xlabel="Mean size of the column's contribution", ylim=(len(effects) - 0.4, -0.6))
    axes.grid(False, axis="y")


def _draw_effects(found: ByColumn, figure: "Figure") -> None:
    effects, n_across = found.effects, min(len(found.effects), 3)
    # A row of panels grows with the bars of its longest one. Heights are in inches.
    n_bars = [min(len(e.values), _MOST_LEVELS) * (e.column.kind != "numeric") for e in effects]
    heights = [
        max(2.0, max(n_bars[first : first + n_across]) * (0.26 + 0.04 * len(found.shown)))
        for first in range(0, len(effects), n_across)
    ]
    figure.set_size_inches(0.6 + 3.1 * n_across, 0.4 + sum(heights) + len(heights))
    spacing = {"height_ratios": heights, "hspace": 0.08, "wspace": 0.06}
    panels = figure.subplots(len(heights), n_across, squeeze=False, gridspec_kw=spacing)
    drawn = [each for e in effects for each in (e.effect, e.lower, e.upper) if each is not None]
    reach = 1.08 * np.abs(np.vstack(drawn)[:, found.shown]).max() or 1
    for axes, effect in zip(panels.flat, effects, strict=False):
        label = f"Change in {found.scale.unit}"
        if effect.column.kind == "numeric":
            _draw_curve(axes, effect, found.shown)
            axes.set(ylabel=label, ylim=(-reach, reach))
            if None in effect.values:
                gap = effect.effect[effect.values.index(None), found.shown]
                axes.set_xlabel(f"Where it is missing: {', '.join(map(found.scale.amount, gap))}")
        else:
            n_shown = _draw_levels(axes, effect, found.shown)
            if n_shown < len(effect.values):
                label += f" ({n_shown} of {len(effect.values):,} levels)"
            axes.set(xlabel=label, xlim=(-reach, reach))
        axes.locator_params("x", nbins=4)
        axes.set_title(wrapped(effect.column.name, 32, 2), fontweight="bold")
    for axes in panels.flat[len(effects) :]:
        axes.set_visible(False)
    handles = [panels[0, 0].plot([], [], color=colour, lw=5)[0] for colour in COLOURS]
    names = list(map(found.score_name, found.shown))
    figure.legend(handles[: len(names)], names, loc="outside upper center", ncols=len(names))


def _draw_curve(axes: Any, effect: Effect, shown: Sequence[int]) -> None:
    column = effect.column
    n_intervals = len(column.cuts) + 1
    centres = np.array(effect.values[:n_intervals], float)
    edges = np.array([centres[0], *column.cuts, centres[-1]])
    finite = edges[np.abs(edges) < 1e200] if (np.abs(edges) < 1e200).any() else np.zeros(1)
    edges = edges.clip(finite.min(), finite.max())
    for position, colour in zip(shown, COLOURS, strict=False):
        axes.stairs(
            effect.effect[:n_intervals, position], edges, baseline=None, color=colour, lw=1.5
        )
        if effect.lower is not None and effect.upper is not None:
            lower, upper = (end[:n_intervals, position] for end in (effect.lower, effect.upper))
            axes.stairs(upper, edges, baseline=lower, fill=True, color=colour, alpha=0.2)
    axes.use_sticky_edges = False
    axes.axhline(0, color="#555555", linewidth=0.8)
    if column.unit:  # ticks at whole days or seconds or, within a day, at minutes
        axes.locator_params("x", integer=True)
        axes.xaxis.set_major_formatter(
            lambda x, _: amount_text(round(x * 1440) / 1440, column.unit)
        )
        for label in axes.get_xticklabels():
            label.set(rotation=20, ha="right", rotation_mode="anchor", fontsize=8)
    else:
        axes.ticklabel_format(axis="x", scilimits=(-3, 6))


def _draw_levels(axes: Any, effect: Effect, shown: Sequence[int]) -> int:
    """Draw the levels in order or, of many, those that move the most rows the farthest.

    Each name stands above its bar, where it has the panel's whole width. Returns their number.
    """
    size = np.abs(effect.effect[:, shown]).max(axis=1) * np.sqrt(effect.share)
    kept = np.sort(np.argsort(-size, kind="stable")[:_MOST_LEVELS])
    height = 0.4 / len(shown)
    for place, (position, colour) in enumerate(zip(shown, COLOURS, strict=False)):
        y = np.arange(len(kept)) + (place + 0.5) * height
        axes.barh(y, effect.effect[kept, position], height, color=colour)
        if effect.lower is not None and effect.upper is not None:
            ends = effect.lower[kept, position], effect.upper[kept, position]
            axes.hlines(y, *ends, "#333333", lw=1)
    for place, name in enumerate(kept_apart([effect.values[i] or "(missing)" for i in kept], 40)):
        axes.text(0, place, name, ha="center", va="bottom", fontsize=8, in_layout=False)
    axes.vlines([0] * len(kept), range(len(kept)), np.arange(len(kept)) + 0.4, "#555555", lw=0.8)
    axes.set(yticks=[], ylim=(max(len(kept), 4) - 0.4, -0.6))
    axes.spines["left"].set_visible(False)
    return len(kept)


def _draw_row(names: Sequence[str], moves: Floats, name: str, unit: str, figure: "Figure") -> None:
    figure.set_size_inches(7, 1.1 + 0.27 * len(names))
    axes = figure.subplots()
    for word, is_so, colour in (
        ("Raises", moves > 0, COLOURS[1]),
        ("Lowers", moves <= 0, COLOURS[0]),
    ):
        if is_so.any():  # the key of no bars would have the wrong colour
            label = f"{word} {name}"
            axes.barh(np.flatnonzero(is_so), moves[is_so], color=colour, label=label)
    axes.set_yticks(range(len(names)), [shortened(text, 55) for text in names])
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set(xlabel=f"Change in {unit}", ylim=(len(names) - 0.4, -0.6))
    axes.grid(False, axis="y")
    figure.legend(loc="outside upper center", ncols=2)
