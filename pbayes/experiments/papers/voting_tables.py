"""The voting experiment's results, as tidy tables."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import sem

from pbayes.experiments.papers.voting_experiment import CLUSTERS, ORDERS, Trials


def tables(found: Mapping[str, Trials]) -> dict[str, pd.DataFrame]:
    """Each table, under its name in the command's JSON. The weights are the first setting's."""
    weights = _weights(next(iter(found.values())))
    return {"baselines": _baselines(found), "accuracy": _accuracy(found), "weights": weights}


def _accuracy(found: Mapping[str, Trials]) -> pd.DataFrame:
    """Figure 3: accuracy, and the gain over the equal vote with its paired standard error."""
    rows = []
    for (setting, trials), order, k in product(found.items(), ORDERS, CLUSTERS):
        accuracy, gain = trials.at(order, k), trials.gain(order, k)
        strayed = 100 * np.mean(~trials.in_range[:, ORDERS.index(order), CLUSTERS.index(k)])
        measures = accuracy.mean(), sem(accuracy), gain.mean(), sem(gain), strayed
        rows.append((setting, order, k, *measures))
    names = ["accuracy", "accuracy_se", "gain", "gain_se", "out_of_range"]
    return pd.DataFrame(rows, columns=["setting", "ordering", "n_clusters", *names])


def _baselines(found: Mapping[str, Trials]) -> pd.DataFrame:
    """The accuracy of three ways to decide that learn no weights."""
    rows = [
        (setting, name, accuracy.mean(), sem(accuracy))
        for setting, trials in found.items()
        for name, accuracy in {
            "equal vote": trials.at("original", 1),
            "best member": trials.best_voter,
            "largest class": trials.largest_class,
        }.items()
    ]
    return pd.DataFrame(rows, columns=["setting", "baseline", "accuracy", "accuracy_se"])


def _weights(trials: Trials) -> pd.DataFrame:
    """Figures 4 to 6: the mean weight of the best voter, the second best, and so on."""
    mean, se = trials.weights.mean(axis=0), sem(trials.weights)
    index = pd.MultiIndex.from_product(
        [ORDERS, range(mean.shape[1]), range(1, mean.shape[2] + 1)],
        names=["ordering", "clusters_done", "member_rank"],
    )
    return pd.DataFrame({"weight": mean.ravel(), "weight_se": se.ravel()}, index).reset_index()
