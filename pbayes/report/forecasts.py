"""How well forecasts fit actual amounts: predicted against actual, and the intervals' coverage."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import counted
from pbayes.model.score_model import ScoreModel
from pbayes.outcomes import scoring
from pbayes.report.plots import COLOURS
from pbayes.report.sections import Plot, Section, short, shortened
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_weights
from pbayes.tables.values import factorize

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DOTS, _N_GROUPS = 3000, 10


class Forecasts(NamedTuple):
    """A `scoring.forecast_of_amounts` by model, the main one first, and on which rows, in words."""

    by_model: Mapping[str, Floats]
    y: Floats
    weight: Floats
    target: str
    caption: str


def forecasts_of(
    model: ScoreModel[Any], X: Any, y: Any, caption: str, weight: Any = None
) -> Forecasts | None:
    """Return a model's forecasts of the rows whose outcome is a number, if there are any."""
    actual = factorize(y).row_numbers
    if not len(kept := np.flatnonzero(np.isfinite(actual))):
        return None
    if n_others := len(actual) - len(kept):
        caption += f" Left out: {counted(n_others, 'row')} with no number as the outcome."
    forecast = model.outcome.forecast(model, as_frame(X).take(kept), actual[kept])
    weight, target = as_weights(weight, len(actual))[kept], model.target or "outcome"
    return Forecasts({"patches": forecast}, actual[kept], weight, target, caption)


def forecasts_section(forecasts: Forecasts) -> Section:
    """Return the error and the coverage of the main model, in a sentence and in two plots."""
    own, y, weight = next(iter(forecasts.by_model.values())), forecasts.y, forecasts.weight
    error, _ = scoring.root_mean_square(own[:, scoring.MEAN] - y, weight)
    spread, _ = scoring.root_mean_square(y - np.average(y, weights=weight), weight)
    lead = (
        f"The root mean squared error is {short(error)}, where always predicting the mean gives "
        f"{short(spread)}. The 90% intervals hold "
        f"{np.average(scoring.covered(own), weights=weight):.1%} of the rows. {forecasts.caption}"
    )
    against = Plot(
        "predicted",
        "Predicted against actual",
        partial(_draw_against_actual, forecasts),
        "A small dot is a row. A large one is the mean of a tenth of the rows, in the order of "
        "their predictions, and should lie on the dashed line.",
    )
    coverage = Plot(
        "coverage",
        "The coverage of the intervals",
        partial(_draw_coverage, forecasts),
        "Below the dashed line the intervals are too narrow, and above it too wide. A count at an "
        "end of its interval is taken as partly inside.",
    )
    return Section("How good the model is", [lead, against, coverage])


def _draw_against_actual(forecasts: Forecasts, figure: "Figure") -> None:
    figure.set_size_inches(5.2, 4.2)
    axes = figure.subplots()
    kept = np.flatnonzero(forecasts.weight)
    mean = next(iter(forecasts.by_model.values()))[kept, scoring.MEAN]
    y, weight, order = forecasts.y[kept], forecasts.weight[kept], np.argsort(mean)
    dots = np.random.default_rng(0).permutation(len(y))[:_MOST_DOTS]
    axes.scatter(mean[dots], y[dots], 8, COLOURS[0], alpha=0.3, linewidths=0)
    groups = np.array_split(order, min(_N_GROUPS, len(y)))
    means = [[np.average(x[rows], weights=weight[rows]) for rows in groups] for x in (mean, y)]
    axes.plot(*means, "o", color=COLOURS[1], markeredgecolor="white", markersize=7)
    axes.axline((mean.min(),) * 2, slope=1, linestyle="--", color="#888888", linewidth=1)
    name = shortened(forecasts.target, 30)
    axes.set(xlabel=f"Predicted mean of {name}", ylabel=f"Actual {name}")


def _draw_coverage(forecasts: Forecasts, figure: "Figure") -> None:
    figure.set_size_inches(5.2, 4.2)
    axes = figure.subplots()
    masses = np.linspace(0, 1, 41)[:-1]
    for (name, forecast), colour in zip(forecasts.by_model.items(), COLOURS, strict=False):
        held = [np.average(scoring.covered(forecast, x), weights=forecasts.weight) for x in masses]
        axes.plot(100 * masses, 100 * np.array(held), color=colour, label=name)
    axes.plot([0, 100], [0, 100], "--", color="#888888", linewidth=1, label="calibrated")
    axes.set(xlabel="Probability given to the interval (%)", ylabel="Rows that it holds (%)")
    axes.legend(loc="lower right")
