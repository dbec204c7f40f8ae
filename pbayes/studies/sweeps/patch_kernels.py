"""A batch of patch cells on the devices. Each stage is written for one cell."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._jax import bucket
from pbayes.patches import PointEstimate, Prior
from pbayes.patches.sequence import patched_scores
from pbayes.studies.scoring import SMALLEST_PROBABILITY
from pbayes.studies.sweeps.devices import over_cells, to_devices

Scores = Float[Array, "classes rows"]

_PAIRS_AT_ONCE = 16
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


class Widths(NamedTuple):
    """The most combinations of codes that one column has, and that a pair has."""

    single: int
    pair: int

    @classmethod
    def of(cls, codes: NDArray[np.integer]) -> "Widths":
        """From columns-by-rows codes, or a stack of those."""
        sizes = np.sort(codes.max(axis=-1).astype(int) + 1, axis=-1)
        return cls(int(sizes.max()), int(sizes[..., -2:].prod(axis=-1).max()))

    def at_least(self, needed: "Widths") -> "Widths":
        """These widths, grown in steps where they fall short."""
        return Widths(*(a if a >= b else bucket(b) for a, b in zip(self, needed, strict=True)))


def memory(n_rows: int, n_columns: int, n_classes: int, widths: Widths, degree: int) -> int:
    """A bound on the bytes that one cell takes."""
    n_cells = min(widths[degree - 1], n_rows)
    per_row = 3 * n_columns + 8 * n_classes + 2 * _PAIRS_AT_ONCE + 64
    return 8 * (n_rows * per_row + n_cells * (1024 + 8 * n_classes * (n_columns + _PAIRS_AT_ONCE)))


def fit_and_test(
    rows: Rows, priors: Sequence[Prior], estimate: PointEstimate, widths: Widths, n_passes: int
) -> dict[str, Array]:
    """The metrics of a stack of cells, given the prior of single values and, for PL2, of pairs.

    The stages are compiled apart, so that degrees and numbers of passes share them.
    """
    rows, priors = to_devices((rows, priors))
    scores = over_cells(_even_odds)(rows)
    for _ in range(n_passes):
        for stage, prior, width in zip((_add_singles, _add_pairs), priors, widths, strict=False):
            scores = over_cells(stage, estimate=estimate, width=width)(scores, rows, prior)
    return over_cells(_metrics)(scores, rows)


def _even_odds(rows: Rows) -> Scores:
    return jnp.zeros((len(rows.ranked), len(rows.labels)))


def _add_singles(
    scores: Scores, rows: Rows, prior: Prior, estimate: PointEstimate, width: int
) -> Scores:
    cell = rows.codes.astype(jnp.int32)
    return _add(scores, rows, cell, prior, estimate, width)


def _add_pairs(
    scores: Scores, rows: Rows, prior: Prior, estimate: PointEstimate, width: int
) -> Scores:
    """The pairs' cells are made a few at a time, as all of them might not fit in memory."""
    n_columns = len(rows.codes)
    pairs = np.column_stack(np.triu_indices(n_columns, 1))
    n_steps = math.ceil(len(pairs) / _PAIRS_AT_ONCE)
    pairs = np.pad(pairs, ((0, -len(pairs) % n_steps), (0, 0)), constant_values=n_columns)
    codes = rows.codes.astype(jnp.int32 if width < 2**31 else jnp.int64)
    codes = jnp.pad(codes, ((0, 1), (0, 0)), constant_values=-1)  # for the pairs of padding
    sizes = codes.max(axis=1, keepdims=True) + 1

    def step(scores: Scores, pairs: Int[Array, "pairs 2"]) -> tuple[Scores, None]:
        first, second = codes[pairs[:, 0]], codes[pairs[:, 1]]
        cell = jnp.where((first < 0) | (second < 0), -1, first * sizes[pairs[:, 1]] + second)
        return _add(scores, rows, cell, prior, estimate, width), None

    return jax.lax.scan(step, scores, pairs.reshape(n_steps, -1, 2))[0]


def _add(
    scores: Scores, rows: Rows, cell: Array, prior: Prior, estimate: PointEstimate, width: int
) -> Scores:
    n_rows = len(rows.labels)
    if width > n_rows:  # most cells are empty, so number the others by their first sorted place
        place = jax.vmap(jnp.searchsorted)(jnp.sort(cell, axis=1), cell)
        cell, width = jnp.where(cell < 0, -1, place).astype(jnp.int32), n_rows
    weight = rows.trained.astype(scores.dtype)
    return patched_scores(scores, rows.labels, weight, cell, prior, estimate, width)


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
