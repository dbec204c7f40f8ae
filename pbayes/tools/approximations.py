"""Set the paper's fit, other approximations and anyone's probabilities beside the exact average."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes import exact
from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.estimators.sequential import PatchClassifier
from pbayes.exact.stopwatch import Stopwatch
from pbayes.model.fitted import PatchModel
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_weights, match_labels
from pbayes.tables.probabilities import read_probabilities
from pbayes.tools import scoring
from pbayes.tools.holdout import Part

SEQUENTIAL, EXACT = "sequential", "exact"


@dataclass(frozen=True)
class Comparison:
    """Approximations on held-out rows.

    Attributes
    ----------
    methods
        A row for each: its ``kl``, ``mean_gap``, ``gap`` and ``agreement`` with the exact average,
        its ``log_loss``, ``pareto_k`` and ``seconds``. What does not apply is NaN. The last row is
        the average itself, with the distance that Monte Carlo error alone gives.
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
    """Fit on ``train``, and measure on ``test``, which may lack labels.

    ``others`` holds further probabilities for the test rows, by name.
    """
    tell("Adding the patches one by one")
    with Stopwatch() as sequential_watch:
        sequential = clone(estimator).fit(*train).model_
    own, classes = sequential.predict_proba(test.X), sequential.classes
    frame = as_frame(test.X)
    others = {name: read_probabilities(p, frame, classes, name) for name, p in others.items()}
    weight = as_weights(test.sample_weight, len(own))
    labels = np.full(len(own), -1) if test.y is None else match_labels(test.y, classes)[0]
    known = labels >= 0

    tell(f"Sampling the joint posterior of {len(sequential.patches):,} patches with NUTS")
    with Stopwatch() as exact_watch:
        average = exact.average(
            estimator, **train._asdict(), random_state=seed, max_draws=max_draws
        )

    def measured(proba: Floats, seconds: float = np.nan, pareto_k: float = np.nan) -> dict:
        found = vars(average.compare(test.X, proba, sample_weight=weight))
        has_labels = weight[known].any()
        loss = has_labels and scoring.mean_log_loss(proba[known], labels[known], weight[known])
        return found | {
            "log_loss": loss if has_labels else np.nan,
            "pareto_k": pareto_k,
            "seconds": seconds,
        }

    rows, skipped = {SEQUENTIAL: measured(own, sequential_watch.seconds)}, {}
    for method in methods:
        tell(f"Fitting {method}")
        try:
            fitted = average.approximate(method, random_state=seed)
        except InputError as error:  # the others' results are worth having
            skipped[method] = str(error)
            continue
        rows[method] = measured(fitted.predict_proba(test.X), fitted.seconds, fitted.pareto_k)
    rows |= {name: measured(proba) for name, proba in others.items()}
    itself = measured(average.predict_proba(test.X), exact_watch.seconds)
    noise = {"kl": itself["noise"], "mean_gap": itself["mean_gap_noise"]}
    rows[EXACT] = itself | noise | {"gap": np.nan, "agreement": np.nan}

    columns = ["kl", "mean_gap", "gap", "agreement", "log_loss", "pareto_k", "seconds"]
    table = pd.DataFrame.from_dict(rows, orient="index")[columns].rename_axis("method")
    return Comparison(table, skipped, average.diagnostics, sequential, len(train.y), len(own))
