"""The page of a classifier: its rules, its calibration and its confusion matrix."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pbayes._arrays import Floats, Integers
from pbayes.errors import counted
from pbayes.model.explanations import Rule
from pbayes.model.fitted import PatchModel
from pbayes.report import tabular
from pbayes.report.page import COLOURS, picture, plain_log_ticks, plot_style, shortened, write_page
from pbayes.report.tabular import Table
from pbayes.tables.encoding import Column
from pbayes.tables.labels import as_weights, match_labels
from pbayes.tools import scoring

_MOST_RULES = 30
_MOST_CLASSES = 30


class Predictions(NamedTuple):
    """Probabilities by model, the main one first, and a sentence that says on which rows."""

    proba: Mapping[str, Floats]
    classes: Sequence[Any]
    labels: Integers
    weight: Floats
    caption: str


def predictions_of(
    model: PatchModel, X: Any, y: Any, caption: str, weight: Any = None, base_proba: Any = None
) -> Predictions | None:
    """A model's predictions on the labelled rows whose class it knows, if there are any."""
    labels, _ = match_labels(y, model.classes)
    weight, kept = as_weights(weight, len(labels)), labels >= 0
    if not kept.any():
        return None
    if not kept.all():
        caption += f" Left out: {counted((~kept).sum(), 'row')} with no class that the model knows."
    proba = {"patches": model.predict_proba(X, base_proba)[kept]}
    return Predictions(proba, model.classes.tolist(), labels[kept], weight[kept], caption)


def write_classifier(
    path: str | os.PathLike[str],
    title: str,
    summary: str,
    columns: Sequence[Column],
    *,
    tables: Mapping[str, Table] | None = None,
    rules: Sequence[Rule] = (),
    predictions: Predictions | None = None,
    rows: Mapping[str, Table] | None = None,
) -> None:
    """Write a page of the parts that are given. ``tables`` lead and ``rows`` follow, by heading."""
    with plot_style():
        pictures = {"rules": picture(rules_figure(rules[:_MOST_RULES])) if rules else None}
        if predictions:
            pictures["reliability"] = picture(reliability_figure(predictions))
            pictures["confusion"] = picture(confusion_figure(predictions))
    write_page(
        path,
        "classifier.html",
        title=title,
        summary=summary,
        tables=tables or {},
        pictures=pictures,
        rules=tabular.rules_table(rules),
        predictions=predictions,
        rows=rows or {},
        columns=tabular.columns_table(columns),
    )


def rules_figure(rules: Sequence[Rule]) -> Figure:
    """Each rule's odds multiplier with its interval, coloured by class."""
    figure = Figure(figsize=(9, 0.9 + 0.25 * len(rules)))
    axes = figure.subplots()
    labels = list(dict.fromkeys(rule.label for rule in rules))
    for place, rule in enumerate(rules):
        colour = COLOURS[labels.index(rule.label) % len(COLOURS)]
        if rule.interval:
            axes.plot(np.clip(rule.interval, 1e-12, 1e12), [place] * 2, color=colour, alpha=0.5)
        axes.plot(np.clip(rule.multiplier, 1e-12, 1e12), place, "o", color=colour, markersize=5)
    names = [f"{shortened(rule.condition, 70)} → {shortened(rule.label, 22)}" for rule in rules]
    axes.set_yticks(range(len(rules)), names, fontsize=8)
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set(xscale="log", xlabel="Multiplier of the class's odds", ylim=(len(rules) - 0.5, -0.5))
    plain_log_ticks(axes.xaxis)
    return figure


def reliability_figure(predictions: Predictions) -> Figure:
    """Accuracy against confidence, with a dot's area following its share of the rows."""
    figure = Figure(figsize=(5.2, 4.2))
    axes = figure.subplots()
    lowest = 1.0
    for (name, proba), colour in zip(predictions.proba.items(), COLOURS, strict=False):
        found = scoring.reliability(proba, predictions.labels, predictions.weight)
        axes.plot(found.confidence, found.accuracy, color=colour, linewidth=1, label=name)
        area = 8 + 200 * found.rows / found.rows.sum()
        axes.scatter(found.confidence, found.accuracy, area, colour, alpha=0.7, clip_on=False)
        lowest = min(lowest, found.confidence.min())
    start = min(np.floor(lowest * 10) / 10, 0.5)
    axes.plot([start, 1], [start, 1], "--", color="#888888", linewidth=1, label="calibrated")
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share that were right")
    axes.legend(loc="lower right")
    return figure


def confusion_figure(predictions: Predictions) -> Figure:
    """The confusion matrix of the main model, for the most frequent classes."""
    proba = next(iter(predictions.proba.values()))
    counts = scoring.confusion(proba, predictions.labels, predictions.weight)
    totals = counts.sum(axis=1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts, names = (
        counts[np.ix_(kept, kept)],
        [shortened(predictions.classes[i], 24) for i in kept],
    )
    share = counts / np.where(totals[kept] > 0, totals[kept], 1)[:, None]

    side = max(3.6, 2.2 + 0.3 * len(kept))
    figure = Figure(figsize=(side + 0.4, side))
    axes = figure.subplots()
    axes.imshow(share, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts > 0):
        colour = "white" if share[row, column] > 0.6 else "black"
        text = tabular.short(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(range(len(kept)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(kept)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(kept) < len(totals):
        axes.set_title(f"The {len(kept)} most frequent of {len(totals)} classes")
    axes.grid(False)
    return figure
