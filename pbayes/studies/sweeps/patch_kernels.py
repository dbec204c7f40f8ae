"""A batch of patch cells on the devices. Each stage is written for one cell."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._jax import bucket, pytree, static
from pbayes.patches import PointEstimate, Prior, ThetaPosterior
from pbayes.patches.sequence import patched_scores
from pbayes.studies.scoring import SMALLEST_PROBABILITY
from pbayes.studies.sweeps.devices import over_cells, to_devices

Scores = Float[Array, "classes rows"]

# Scores this near are tied. Otherwise rounding, which varies with the batch, would pick the class.
_TIE = 1e-9


class Rows(NamedTuple):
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
    """One of the grid's estimates. They share a posterior, so one kernel serves them all."""

    among: tuple[PointEstimate, ...] = static()
    chosen: Int[Any, ""] = 0

    def __call__(self, posterior: ThetaPosterior) -> Array:
        """The chosen estimate's θ."""
        return jnp.array([estimate(posterior) for estimate in self.among], float)[self.chosen]


class Widths(NamedTuple):
    """The most combinations of codes that one column has, and that a pair has."""

    single: int
    pair: int

    @classmethod
    def of(cls, codes: NDArray[np.integer]) -> "Widths":
        """From columns-by-rows codes, or a stack of those."""
        sizes = np.sort(codes.max(axis=-1).astype(int) + 1, axis=-1)
        return cls(int(sizes.max(initial=0)), int(sizes[..., -2:].prod(axis=-1).max()))

    def at_least(self, needed: "Widths") -> "Widths":
        """These widths, grown in steps where they fall short."""
        return Widths(*(a if a >= b else bucket(b) for a, b in zip(self, needed, strict=True)))


def memory(n_rows: int, n_columns: int, n_classes: int, width: int) -> int:
    """A bound on the bytes that one cell takes."""
    n_cells = min(width, n_rows)
    per_row = n_columns + 8 * n_classes + 48
    return 8 * (n_rows * per_row + n_cells * (1280 + 8 * n_classes))


def fit_and_test(
    rows: Rows, priors: Sequence[Prior], estimate: Estimate, widths: Widths, n_passes: int
) -> dict[str, Array]:
    """The metrics of a stack of cells, given the prior of single values and, for PL2, of pairs.

    The stages are compiled apart, so that degrees and numbers of passes share them.
    """
    rows, priors, estimate = to_devices((rows, priors, estimate))
    scores = over_cells(_even_odds)(rows)
    for _ in range(n_passes):
        for stage, prior, width in zip((_add_singles, _add_pairs), priors, widths, strict=False):
            scores = over_cells(stage, width=width)(scores, rows, prior, estimate)
    return over_cells(_metrics)(scores, rows)


def _even_odds(rows: Rows) -> Scores:
    return jnp.zeros((len(rows.ranked), len(rows.labels)))


def _add_singles(
    scores: Scores, rows: Rows, prior: Prior, estimate: Estimate, width: int
) -> Scores:
    cell = rows.codes.astype(jnp.int32)
    return _add(scores, rows, cell, prior, estimate, width)


def _add_pairs(scores: Scores, rows: Rows, prior: Prior, estimate: Estimate, width: int) -> Scores:
    """Each pair's cells are made when its turn comes, as all of them might not fit in memory."""
    codes = rows.codes.astype(jnp.int32 if width < 2**31 else jnp.int64)
    sizes = codes.max(axis=1) + 1

    def add(scores: Scores, pair: tuple[Array, Array]) -> tuple[Scores, None]:
        first, second = codes[pair[0]], codes[pair[1]]
        cell = jnp.where((first < 0) | (second < 0), -1, first * sizes[pair[1]] + second)
        return _add(scores, rows, cell[None], prior, estimate, width), None

    pairs: Any = np.triu_indices(len(codes), 1)
    return jax.lax.scan(add, scores, pairs)[0]


def _add(
    scores: Scores, rows: Rows, cell: Array, prior: Prior, estimate: Estimate, width: int
) -> Scores:
    cell, width = narrowed(cell, width)
    weight = rows.trained.astype(scores.dtype)
    return patched_scores(scores, rows.labels, weight, cell, prior, estimate, width)


def narrowed(cell: Int[Array, "groups rows"], width: int) -> tuple[Array, int]:
    """Where there are more cells than rows, number each by its first place among the sorted rows.

    >>> cell, width = narrowed(jnp.array([[70, -1, 8, 70]]), 100)
    >>> cell.tolist(), width
    ([[2, -1, 1, 2]], 4)
    """
    if width <= cell.shape[1]:
        return cell, width
    place = jax.vmap(jnp.searchsorted)(jnp.sort(cell, axis=1), cell)
    return jnp.where(cell < 0, -1, place), cell.shape[1]


def _metrics(scores: Scores, rows: Rows) -> dict[str, Array]:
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
