"""Set the paper's fit, other approximations and anyone's probabilities beside the exact average."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes import exact
from pbayes.errors import InputError
from pbayes.estimators.sequential import PatchClassifier
from pbayes.exact.stopwatch import Stopwatch
from pbayes.model.fitted import PatchModel
from pbayes.outcomes import scoring
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_weights, match_labels
from pbayes.tables.probabilities import read_probabilities
from pbayes.tools.holdout import Part

SEQUENTIAL, EXACT = "sequential", "exact"
_MEASURES = ["kl", "mean_gap", "gap", "agreement", "log_loss", "coverage", "width_ratio", "noise"]
_OF_THETA = "theta_sd_ratio"
_OF_THE_FIT = ["pareto_k", "importance_ess", "seconds"]


@dataclass(frozen=True)
class Comparison:
    """Approximations on held-out rows.

    Attributes
    ----------
    methods
        A row for each: its ``kl``, ``mean_gap``, ``gap``, ``agreement``, ``coverage``,
        ``width_ratio`` and ``noise`` beside the exact average, its ``log_loss``, ``pareto_k``,
        ``importance_ess`` and ``seconds``. Its ``theta_sd_ratio`` is a θ's standard deviation over
        the exact one, in the mean. What does not apply is NaN. The last row is the average itself,
        with the distance of Monte Carlo error alone.
    skipped
        Why a method could not be used, by its name.
    """

    methods: pd.DataFrame
    skipped: dict[str, str]
    diagnostics: exact.Diagnostics
    model: PatchModel
    n_train: int
    n_test: int


def compare_approximations(
    estimator: PatchClassifier,
    train: Part,
    test: Part,
    methods: Sequence[str],
    others: Mapping[str, Any],
    max_draws: int | None,
    seed: int,
    tell: Callable[[str], None],
) -> Comparison:
    """Fit on ``train``, and return the measures on ``test``, which may lack labels.

    ``others`` holds further probabilities for the test rows, by name.
    """
    tell("Adding the patches one by one")
    with Stopwatch() as sequential_watch:
        sequential = clone(estimator).fit(*train).model_
    frame, base, classes = as_frame(test.X), test.base_proba, sequential.classes
    own = sequential.predict_proba(frame, base)
    others = {name: read_probabilities(p, frame, classes, name) for name, p in others.items()}
    weight = as_weights(test.sample_weight, len(own))
    labels = np.full(len(own), -1) if test.y is None else match_labels(test.y, classes)[0]
    labelled = weight * (labels >= 0)

    tell(f"Sampling the joint posterior of {len(sequential.patches):,} patches with NUTS")
    with Stopwatch() as exact_watch:
        average = exact.average(
            estimator, **train._asdict(), random_state=seed, max_draws=max_draws
        )
    theta_sd = average._variables["theta"].std(axis=(0, 1), dtype=float)

    def measured(candidate: Any) -> dict[str, float]:
        """Return the measures of probabilities, or of a posterior with its draws."""
        found = average.compare(frame, candidate, sample_weight=weight, base_proba=base)
        is_array = isinstance(candidate, np.ndarray)
        proba = candidate if is_array else candidate.predict_proba(frame, base)
        loss = scoring.mean_log_loss(proba, labels, labelled) if labelled.any() else np.nan
        return vars(found) | {"log_loss": loss}

    rows, skipped = {SEQUENTIAL: measured(own) | {"seconds": sequential_watch.seconds}}, {}
    for method in methods:
        tell(f"Fitting {method}")
        try:
            fitted = average.approximate(method, random_state=seed)
        except InputError as error:  # the others' results are worth having
            skipped[method] = str(error)
            continue
        rows[method] = measured(fitted) | {name: getattr(fitted, name) for name in _OF_THE_FIT}
        rows[method][_OF_THETA] = float(np.mean(fitted.theta.std(axis=0) / theta_sd))
    rows |= {name: measured(proba) for name, proba in others.items()}
    itself = measured(average.predict_proba(frame, base))
    rows[EXACT] = {
        "kl": itself["noise"],
        "mean_gap": itself["mean_gap_noise"],
        "log_loss": itself["log_loss"],
        "noise": itself["noise"],
        "seconds": exact_watch.seconds,
    }
    columns = [*_MEASURES, *_OF_THE_FIT, _OF_THETA]
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="method"), columns)
    return Comparison(table, skipped, average.diagnostics, sequential, len(train.y), len(own))
