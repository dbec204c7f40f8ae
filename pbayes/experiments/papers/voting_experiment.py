"""The voting paper's worked example, and its Figures 3 to 6 over many random ensembles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import scale

from pbayes import voting
from pbayes._arrays import Floats, Integers
from pbayes.errors import InputError, listed
from pbayes.experiments.papers import printed
from pbayes.experiments.papers.datasets import DataSet
from pbayes.experiments.sweeps.ensembles import GivenOpinions
from pbayes.experiments.sweeps.grid import Choice, Grid
from pbayes.experiments.sweeps.results import METRICS
from pbayes.experiments.sweeps.runner import run_sweep
from pbayes.experiments.sweeps.spec import Spec, read_axes
from pbayes.experiments.sweeps.voting_cells import VotingProblem
from pbayes.experiments.voting_ensembles import prototype_ensembles
from pbayes.voting.ordering import PAPERS_ORDERINGS as ORDERS

CLUSTERS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 60, 80)
#: Figures 4 to 6 follow the weights through this many clusters.
TRACED_CLUSTERS = 10


@dataclass(frozen=True)
class Variant:
    """One reading of the experiment. The defaults are the nearest to the paper's text."""

    data: str = "cleveland"
    labels: bool = False
    scaled: bool = False
    rule: str = "bounded"


SETTINGS = {
    "cleveland": Variant(),
    "labels": Variant(labels=True),
    "scaled": Variant(scaled=True),
    "divisor E": Variant(rule="paper"),
    "statlog": Variant("heart-statlog"),
    "statlog, labels": Variant("heart-statlog", labels=True),
}


@dataclass(frozen=True)
class VotingPlan:
    """The size of a run."""

    settings: tuple[str, ...]
    n_ensembles: int

    @property
    def data_sets(self) -> list[str]:
        """The names of the data sets that the settings need."""
        return sorted({SETTINGS[name].data for name in self.settings})


FULL, QUICK = VotingPlan(tuple(SETTINGS), 1000), VotingPlan(("cleveland", "labels"), 30)


@dataclass(frozen=True, eq=False)
class Trials:
    """The runs of one setting. Each array has an entry for each ensemble, and shares are percent.

    Voters are numbered from the most accurate of their ensemble to the least.

    Attributes
    ----------
    accuracy, in_range
        The accuracy, and whether the weights stayed in their range, by `ORDERS` and `CLUSTERS`.
    weights, sizes
        By order, in `TRACED_CLUSTERS` clusters: the voters' weights at the start and after each
        cluster, and the clusters' sizes.
    best_voter, largest_class
        The accuracy of the most accurate voter, and of always naming the largest class.
    """

    accuracy: Floats
    in_range: NDArray[np.bool_]
    weights: Floats
    sizes: Integers
    best_voter: Floats
    largest_class: Floats

    def at(self, order: str, *clusters: int) -> Floats:
        """Each ensemble's accuracy under an order, in the mean over these numbers of clusters."""
        places = [CLUSTERS.index(k) for k in clusters]
        return self.accuracy[:, ORDERS.index(order), places].mean(axis=1)

    def gain(self, order: str, *clusters: int) -> Floats:
        """Like `at`, less the accuracy of the equal vote, which has one cluster."""
        return self.at(order, *clusters) - self.at(order, 1)


def worked_example() -> pd.DataFrame:
    """The paper's Table 2 beside the computed one, with a row for each place in the sequence."""
    run, by_threshold = (
        voting.run(printed.OPINIONS, len(printed.CLUSTERS), ordinal=True, cut=cut)
        for cut in ("midpoint", "threshold")
    )
    computed = {
        "example": run.order + 1,
        "disagreement": run.disagreement[run.order],
        "sum": np.cumsum(run.disagreement[run.order]),
        "cluster": run.cluster[run.order] + 1,
        "threshold_cluster": by_threshold.cluster[run.order] + 1,
    }
    in_print = pd.DataFrame(
        [
            (example, disagreement, total if place == len(examples) else np.nan, cluster)
            for cluster, (examples, total) in enumerate(printed.CLUSTERS, 1)
            for place, (example, disagreement) in enumerate(examples.items(), 1)
        ],
        columns=["example", "disagreement", "sum", "cluster"],
    )
    return pd.DataFrame(computed).join(in_print.add_prefix("printed_"))


def run_trials(
    data: Mapping[str, DataSet], plan: VotingPlan, seed: int, progress: Callable[[str], None]
) -> dict[str, Trials]:
    """Run each setting. Those on the same data set draw the same prototypes."""
    numbers = {name: _as_numbers(data[name].X, name) for name in plan.data_sets}
    found = {}
    for number, name in enumerate(plan.settings, 1):
        progress(f"Setting {number} of {len(plan.settings)}: {name}")
        setting = SETTINGS[name]
        X, y = numbers[setting.data], data[setting.data].y
        opinions, labels = prototype_ensembles(
            scale(X) if setting.scaled else X, y, plan.n_ensembles, random_state=seed
        )
        found[name] = trials(opinions, labels, setting)
    return found


def trials(opinions: Integers, labels: Integers, setting: Variant) -> Trials:
    """Sweep over the orders and the numbers of clusters, with an ensemble for each seed."""
    given = {"ordering": ORDERS, "n_clusters": CLUSTERS, "ordinal": True, "rule": setting.rule}
    given["feedback"] = "labels" if setting.labels else "decisions"
    axes = read_axes({"grid": given, "seeds": len(labels)}, "voting")
    grid = Grid({"data": (Choice(setting.data, 0),), **axes})
    voters = GivenOpinions(opinions * 1.0, labels * 1.0, np.unique(labels).astype(float))
    metrics = METRICS["voting"] | {"weights": "object", "sizes": "object"}
    spec = Spec("Figure 3", grid, [VotingProblem(voters, grid)], metrics)
    table = run_sweep(spec).table.sort_values("seed", kind="stable")

    shape = (len(labels), len(ORDERS), -1)
    traced, first = table[table["n_clusters"] == TRACED_CLUSTERS], table.groupby("seed").first()
    weights = np.stack(traced["weights"]).reshape(*shape, opinions.shape[2])
    ranks = np.argsort((opinions != labels[..., None]).sum(axis=1), axis=1, stable=True)
    return Trials(
        accuracy=100 * (1 - table["error"].to_numpy().reshape(shape)),
        in_range=table["in_range"].to_numpy().reshape(shape),
        weights=np.take_along_axis(weights[:, :, : TRACED_CLUSTERS + 1], ranks[:, None, None], -1),
        sizes=np.stack(traced["sizes"]).reshape(shape)[:, :, :TRACED_CLUSTERS],
        best_voter=100 * (1 - first["best_member_error"].to_numpy()),
        largest_class=100 * (1 - first["majority_error"].to_numpy()),
    )


def _as_numbers(X: pd.DataFrame, name: str) -> Floats:
    """The paper takes all thirteen columns as numbers. A gap gets its column's median."""
    numbers = X.astype(object).apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.mask(X.isna(), numbers.median(), axis=1)
    if len(wrong := X.columns[~np.isfinite(numbers).all()]):
        raise InputError(
            f"{name} is not the paper's data set: {listed(wrong)} must hold numbers. Use an "
            "unchanged ARFF file."
        )
    return numbers.to_numpy()
