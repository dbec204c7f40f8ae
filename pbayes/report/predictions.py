"""How well probabilities fit the true classes: a reliability diagram and a confusion matrix."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats, Integers
from pbayes.errors import counted
from pbayes.model.fitted import PatchModel
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes import scoring
from pbayes.report.forecasts import Forecasts, forecasts_of, forecasts_section
from pbayes.report.plots import COLOURS
from pbayes.report.sections import Plot, Section, short, shortened
from pbayes.tables.labels import as_weights, known_labels
from pbayes.tools.decisions import class_of_interest, ranking

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES = 30


class Predictions(NamedTuple):
    """Probabilities by model, the main one first, and a sentence that says on which rows."""

    proba: Mapping[str, Floats]
    classes: Sequence[Any]
    labels: Integers
    weight: Floats
    caption: str
    positive: Any = None


def predictions_of(
    model: ScoreModel[Any], X: Any, y: Any, caption: str, weight: Any = None, base: Any = None
) -> Any:
    """A model's `Predictions` or `Forecasts` of the rows with a usable outcome, or else None."""
    if not isinstance(model, PatchModel):
        return forecasts_of(model, X, y, caption, weight)
    labels = known_labels(y, model.classes)
    weight, kept = as_weights(weight, len(labels)), labels >= 0
    if not kept.any():
        return None
    if not kept.all():
        caption += f" Left out: {counted((~kept).sum(), 'row')} with no class that the model knows."
    proba = {"patches": model.predict_proba(X, base)[kept]}
    return Predictions(proba, model.classes.tolist(), labels[kept], weight[kept], caption)


def predictions_section(predictions: Predictions | Forecasts | None) -> Section:
    """The two plots, or nothing where there are no predictions."""
    if predictions is None:
        return Section("", [])
    if isinstance(predictions, Forecasts):
        return forecasts_section(predictions)
    proba, labels, weight = next(iter(predictions.proba.values())), *predictions[2:4]
    right = 1 - np.average(scoring.mistakes(proba, labels), weights=weight)
    lead = (
        f"{right:.1%} of the rows are predicted rightly, where always naming the commonest class "
        f"gives {np.bincount(labels, weight).max() / weight.sum():.1%}. "
    )
    of = class_of_interest(
        predictions.positive, np.array(predictions.classes, object), labels, weight
    )
    if np.isfinite(auc := ranking(proba, labels, weight, of)["roc_auc"]):
        about = "in the mean over the classes" if of is None else f"for {predictions.classes[of]!r}"
        lead += f"The ROC AUC is {auc:.3f} {about}, where guessing gives 0.5. "
    caption = (
        "Dots on the dashed line mean that the probabilities can be taken at their word. A larger "
        "dot holds more rows."
    )
    plots = [
        Plot("reliability", "Reliability diagram", partial(draw_reliability, predictions), caption),
        Plot("confusion", "Confusion matrix", partial(draw_confusion, predictions)),
    ]
    return Section("How good the model is", [lead + predictions.caption, *plots])


def draw_reliability(predictions: Predictions, figure: "Figure") -> None:
    """Draw how often the class of interest, or else the predicted one, is the true class."""
    figure.set_size_inches(5.2, 4.2)
    axes = figure.subplots()
    lowest, (_, classes, labels, weight, _, positive) = 1.0, predictions
    of = class_of_interest(positive, np.array(classes, object), labels, weight)
    for (name, proba), colour in zip(predictions.proba.items(), COLOURS, strict=False):
        if of is None:
            found = scoring.reliability(proba, labels, weight)
        else:
            found = scoring.how_often(proba[:, of], 1.0 * (labels == of), weight)
        axes.plot(found.confidence, found.accuracy, color=colour, linewidth=1, label=name)
        area = 8 + 200 * found.rows / found.rows.sum()
        axes.scatter(found.confidence, found.accuracy, area, colour, alpha=0.7, clip_on=False)
        lowest = min(lowest, found.confidence.min())
    start = min(np.floor(lowest * 10) / 10, 0.5)
    axes.plot([start, 1], [start, 1], "--", color="#888888", linewidth=1, label="calibrated")
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share that were right")
    if of is not None:
        name = shortened(classes[of], 30)
        axes.set(xlabel=f"Probability given to '{name}'", ylabel=f"Share that were '{name}'")
    axes.legend(loc="lower right")


def draw_confusion(predictions: Predictions, figure: "Figure") -> None:
    """Draw the confusion matrix of the main model, for the most frequent classes."""
    proba = next(iter(predictions.proba.values()))
    counts = scoring.confusion(proba, predictions.labels, predictions.weight)
    totals = counts.sum(axis=1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts = counts[np.ix_(kept, kept)]
    names = [shortened(predictions.classes[i], 24) for i in kept]
    share = counts / np.where(totals[kept] > 0, totals[kept], 1)[:, None]

    side = max(3.6, 2.2 + 0.3 * len(kept))
    figure.set_size_inches(side + 0.4, side)
    axes = figure.subplots()
    axes.imshow(share, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts > 0):
        colour = "white" if share[row, column] > 0.6 else "black"
        text = short(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(range(len(kept)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(kept)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(kept) < len(totals):
        axes.set_title(f"The {len(kept)} most frequent of {len(totals)} classes")
    axes.grid(False)
