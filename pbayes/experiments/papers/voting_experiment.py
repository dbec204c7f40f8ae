"""The voting paper's worked example, and its Figures 3 to 6 over many random ensembles."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray
from sklearn.preprocessing import scale

from pbayes import voting
from pbayes._jax import eager_float64
from pbayes.errors import InputError, listed
from pbayes.experiments.papers import printed
from pbayes.experiments.papers.datasets import DataSet
from pbayes.experiments.voting_ensembles import prototype_ensembles
from pbayes.voting.disagreement import built_in_variance
from pbayes.voting.ordering import ORDERINGS

ORDERS = ("descending", "ascending", "original")
CLUSTERS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 60, 80)
#: Figures 4 to 6 follow the weights through this many clusters.
TRACED_CLUSTERS = 10

_AT_ONCE = 100  # ensembles in one call, which bounds the memory


@dataclass(frozen=True)
class Setting:
    """One reading of the experiment. The defaults are the nearest to the paper's text."""

    data: str = "cleveland"
    labels: bool = False
    scaled: bool = False
    rule: str = "bounded"


SETTINGS = {
    "cleveland": Setting(),
    "labels": Setting(labels=True),
    "scaled": Setting(scaled=True),
    "divisor E": Setting(rule="paper"),
    "statlog": Setting("heart-statlog"),
    "statlog, labels": Setting("heart-statlog", labels=True),
}


@dataclass(frozen=True)
class Plan:
    """The size of a run."""

    settings: tuple[str, ...]
    n_ensembles: int

    @property
    def data_sets(self) -> list[str]:
        """Those that the settings need."""
        return sorted({SETTINGS[name].data for name in self.settings})


FULL, QUICK = Plan(tuple(SETTINGS), 1000), Plan(("cleveland", "labels"), 30)


@dataclass(frozen=True, eq=False)
class Trials:
    """The runs of one setting. Each array has an entry for each ensemble, and shares are percent.

    Members are numbered from the most accurate of their ensemble to the least.

    Attributes
    ----------
    accuracy
        By `ORDERS` and `CLUSTERS`.
    in_range
        Likewise: whether the weights stayed in their range.
    weights, sizes
        By order, in `TRACED_CLUSTERS` clusters: the members' weights at the start and after each
        cluster, and the clusters' sizes.
    best_member, largest_class
        The accuracy of the most accurate member, and of always naming the largest class.
    """

    accuracy: NDArray[np.float64]
    in_range: NDArray[np.bool_]
    weights: NDArray[np.float64]
    sizes: NDArray[np.integer]
    best_member: NDArray[np.float64]
    largest_class: NDArray[np.float64]

    def at(self, order: str, *clusters: int) -> NDArray[np.float64]:
        """Each ensemble's accuracy under an order, in the mean over these numbers of clusters."""
        places = [CLUSTERS.index(k) for k in clusters]
        return self.accuracy[:, ORDERS.index(order), places].mean(axis=1)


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
    data: Mapping[str, DataSet], plan: Plan, seed: int, progress: Callable[[str], None]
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


def trials(opinions: NDArray[np.intp], labels: NDArray[np.intp], setting: Setting) -> Trials:
    """Let each ensemble vote under every order and number of clusters."""
    parts = [
        _vote(opinions[i : i + _AT_ONCE], labels[i : i + _AT_ONCE], setting.labels, setting.rule)
        for i in range(0, len(labels), _AT_ONCE)
    ]
    accuracy, in_range, weights, sizes = map(np.concatenate, zip(*parts, strict=True))
    members = 100 * (opinions == labels[..., None]).mean(axis=1)
    ranks = np.argsort(-members, axis=1, stable=True)
    return Trials(
        accuracy=accuracy,
        in_range=in_range,
        weights=np.take_along_axis(weights, ranks[:, None, None], axis=-1),
        sizes=sizes,
        best_member=members.max(axis=1),
        largest_class=np.array([100 * np.bincount(own).max() / len(own) for own in labels]),
    )


@eager_float64
@functools.partial(jax.jit, static_argnums=(2, 3))
def _vote(opinions: Any, labels: Any, with_labels: bool, rule: str) -> tuple[Array, ...]:
    def one_run(opinions: Array, labels: Array, order: Array, k: Array) -> tuple[Array, ...]:
        feedback = labels if with_labels else None
        run = voting.run(opinions, k, feedback, order, True, rule, max_clusters=max(CLUSTERS))
        sizes = jnp.bincount(run.cluster, length=TRACED_CLUSTERS)
        accuracy = 100 * jnp.mean(run.decisions == labels, dtype=float)
        return accuracy, run.in_range, run.weights[: TRACED_CLUSTERS + 1], sizes

    def one_ensemble(opinions: Array, labels: Array) -> tuple[Array, ...]:
        variance = built_in_variance(opinions.astype(float), ordinal=True)
        orders = jnp.stack([ORDERINGS[name](variance, jax.random.key(0)) for name in ORDERS])
        over_clusters = jax.vmap(functools.partial(one_run, opinions, labels), (None, 0))
        accuracy, in_range, weights, sizes = jax.vmap(over_clusters, (0, None))(
            orders, jnp.array(CLUSTERS)
        )
        traced = CLUSTERS.index(TRACED_CLUSTERS)
        return accuracy, in_range, weights[:, traced], sizes[:, traced]

    return jax.vmap(one_ensemble)(opinions, labels)


def _as_numbers(X: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The paper takes all thirteen columns as numbers. A gap gets its column's median."""
    numbers = X.astype(object).apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.mask(X.isna(), numbers.median(), axis=1)
    if len(wrong := X.columns[~np.isfinite(numbers).all()]):
        raise InputError(
            f"{name} is not the paper's data set: {listed(wrong)} must hold numbers. Use an "
            "unchanged ARFF file."
        )
    return numbers.to_numpy()
