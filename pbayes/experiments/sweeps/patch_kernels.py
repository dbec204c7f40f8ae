"""A batch of patch cells on the devices. Each step is written for one cell."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from numpy.typing import NDArray

from pbayes._arrays import bucket
from pbayes._jax import any_in_batch, pytree, static
from pbayes.experiments.sweeps.devices import over_cells, to_devices
from pbayes.outcomes.scoring import SMALLEST_PROBABILITY
from pbayes.patches import PointEstimate, Prior, ThetaPosterior
from pbayes.patches._fast.groups import Groups, Scores, add_groups

# Scores this near are tied. Otherwise rounding, which varies with the batch, would pick the class.
_TIE = 1e-9


class CellTable(NamedTuple):
    """One cell's table. A row of padding is neither trained on nor tested.

    Attributes
    ----------
    codes
        The columns in the order in which they get their patches; -1 meets no condition.
    labels
        Positions in `ranked`.
    trained, tested
        How many training rows, and how many test rows, each row stands for.
    ranked
        The positions of the sorted classes, in the order in which they get their patches.
    """

    codes: Int[Any, "columns rows"]
    labels: Int[Any, " rows"]
    trained: Int[Any, " rows"]
    tested: Int[Any, " rows"]
    ranked: Int[Any, " classes"]


@pytree
class Estimate:
    """One of several estimates. They share a posterior, so one kernel serves them all."""

    among: tuple[PointEstimate, ...] = static()
    chosen: Int[Any, ""] = 0

    @property
    def function(self) -> PointEstimate:
        """A lone estimate stays itself, so that the kernel can take its shortcuts for it."""

        def chosen(posterior: ThetaPosterior) -> Array:
            return jnp.array([estimate(posterior) for estimate in self.among], float)[self.chosen]

        return chosen if len(self.among) > 1 else self.among[0]


def widest(codes: NDArray[np.integer], degree: int, known: int = 0) -> int:
    """The most combinations of codes in ``degree`` columns, of one table or of a stack of them.

    A width that is ``known`` is kept if it is enough, and otherwise grows in steps.

    >>> codes = np.array([[0, 4], [-1, 1], [0, 2]])
    >>> widest(codes, 1), widest(codes, 2), widest(codes, 2, known=20), widest(codes, 2, known=9)
    (5, 15, 20, 16)
    """
    sizes = np.sort(codes.max(axis=-1, initial=0).astype(int) + 1, axis=-1)
    needed = int(sizes[..., -degree:].prod(axis=-1).max())
    return bucket(needed) if 0 < known < needed else max(known, needed)


def memory(n_rows: int, n_columns: int, n_classes: int, width: int) -> int:
    """A bound on the bytes that one cell takes."""
    n_cells = min(width, n_rows)
    per_row = n_columns + 8 * n_classes + 48
    return 8 * (n_rows * per_row + n_cells * (1280 + 8 * n_classes))


def fit_and_test(
    rows: CellTable, priors: Sequence[Prior], estimate: Estimate, width: int, n_passes: int
) -> tuple[dict[str, Array], Array]:
    """The metrics and scores of a stack of cells, given the priors of single values and of pairs.

    One kernel serves both degrees and any number of passes. No group has over ``width`` cells.
    """
    has_pairs = np.full(len(rows.labels), len(priors) == 2)
    scores: Any = np.zeros((*rows.ranked.shape, rows.labels.shape[1]))
    scores, rows, *settings = to_devices(
        (scores, rows, (priors[0], priors[-1]), estimate, has_pairs)
    )
    for _ in range(n_passes):
        scores = over_cells(_one_pass, width=width)(scores, rows, *settings)
    return over_cells(_metrics)(scores, rows), scores


def _one_pass(
    scores: Scores,
    rows: CellTable,
    priors: tuple[Prior, Prior],
    estimate: Estimate,
    has_pairs: Array,
    width: int,
) -> Scores:
    """The scores after a patch for every value, and perhaps for every pair of values.

    A single column is taken as its pair with a last, constant one.
    """
    n_columns, weight = len(rows.codes), rows.trained.astype(scores.dtype)
    singles = [(column, n_columns) for column in range(n_columns)]
    pairs = jnp.array([*singles, *combinations(range(n_columns), 2)])
    groups = Groups(jnp.pad(rows.codes, ((0, 1), (0, 0))), width, pairs[:, 1] < n_columns, pairs)
    # With one flag for the whole batch, the loop has one length.
    stop = jnp.where(any_in_batch(has_pairs), len(groups), n_columns)
    return add_groups(scores, rows.labels, weight, groups, priors, estimate.function, stop=stop)[0]


def _metrics(scores: Scores, rows: CellTable) -> dict[str, Array]:
    is_best = scores >= scores.max(axis=0) - _TIE
    predicted = jnp.where(is_best, rows.ranked[:, None], len(scores)).min(axis=0)
    log_proba = jnp.take_along_axis(jax.nn.log_softmax(scores, axis=0), rows.labels[None], 0)[0]
    loss = -jnp.maximum(log_proba, math.log(SMALLEST_PROBABILITY))
    is_wrong = predicted != rows.ranked[rows.labels]

    def mean(values: Array, counts: Array) -> Array:
        total = (values * counts).sum().astype(scores.dtype)
        return jnp.where(jnp.isfinite(scores).all(), total / counts.sum(), jnp.nan)

    return {
        "n_train": rows.trained.sum(),
        "n_test": rows.tested.sum(),
        "error": mean(is_wrong, rows.tested),
        "log_loss": mean(loss, rows.tested),
        "train_error": mean(is_wrong, rows.trained),
        "train_log_loss": mean(loss, rows.trained),
    }
