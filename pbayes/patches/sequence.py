"""The tuned path: add a sequence of patches, solving those on disjoint rows at once.

The values of one column, or of one pair of columns, cover disjoint rows, so their patches do not
see each other. Solving such a group together gives the result of adding them one at a time.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._jax import bucket
from pbayes.patches.blocks import Integers, layout_for, pack
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.likelihood import BlockRows, sum_by_patch
from pbayes.patches.priors import Prior
from pbayes.patches.quadrature import QUICK, integrate

_LARGEST_SCORE = 300.0  # exp of twice this is still a float64
_NUMBERS_PER_CALL = 1 << 20


class Summary(NamedTuple):
    """What is kept of each patch's posterior."""

    theta: Any
    lower: Any
    upper: Any
    mean_alpha: Any
    support: Any
    log_bayes_factor: Any


class _Groups(NamedTuple):
    cell: Int[Array | np.ndarray, "groups rows"]
    row: Int[Array | np.ndarray, "groups depth blocks"]
    block_cell: Int[Array | np.ndarray, "groups blocks"]


class PatchSequence:
    """A classifier's scores on the training rows, as groups of patches are added to it.

    Parameters
    ----------
    scores
        Rows by classes. Each condition gets a patch for every class, in this order; with two
        classes, for the first only.
    labels, weight
        Each row's class and weight.
    most_cells
        No group has more conditions than this.
    """

    def __init__(
        self,
        scores: NDArray[np.float64],
        labels: Integers,
        weight: NDArray[np.float64],
        most_cells: int,
    ) -> None:
        self._layout = layout_for(bucket(len(labels) + 1, 256), bucket(most_cells + 1, 12))
        padding = (0, self._layout.rows - len(labels))
        self._scores = np.pad(scores.T, ((0, 0), padding))
        self._labels = np.pad(labels.astype(np.int32), padding)
        self._weight = np.pad(weight, padding)

    def shift(self, covered: NDArray[np.bool_], target: int, theta: float) -> None:
        """Add one patch whose θ is known."""
        self._scores = self._scores.copy()
        self._scores[target, np.flatnonzero(covered)] += theta

    def add(
        self,
        groups: Iterable[Integers],
        prior: Prior,
        estimate: PointEstimate,
        interval_mass: float,
        keep: bool = True,
    ) -> Iterator[Summary]:
        """Add groups, each given as every row's cell or -1, and yield classes-by-cells results.

        Without ``keep``, every patch is tried on the present scores, and none is added.
        """
        layout, groups = self._layout, iter(groups)
        per_group = layout.rows + len(Summary._fields) * len(self._scores) * layout.cells
        capacity = int(np.clip(_NUMBERS_PER_CALL // per_group, 1, 128))
        while cells := list(islice(groups, capacity)):
            batch: Any = _Groups(
                np.full((capacity, layout.rows), layout.cells - 1, np.int32),
                np.zeros((capacity, layout.depth, layout.blocks), np.int32),
                np.zeros((capacity, layout.blocks), np.int32),
            )
            for i, cell in enumerate(cells):
                batch.cell[i, : len(cell)] = cell  # -1 indexes the last cell, which is padding
                batch.row[i], batch.block_cell[i] = pack(cell, layout)
            with jax.enable_x64(True):
                self._scores, table = jax.device_get(
                    _add_groups(
                        *(self._scores, self._labels, self._weight, batch, len(cells), keep, prior),
                        *(estimate, layout.cells, interval_mass),
                    )
                )
            for i, cell in enumerate(cells):
                yield Summary(*table[i, :, :, : cell.max() + 1].swapaxes(0, 1))


@partial(jax.jit, static_argnames=("estimate", "n_cells", "interval_mass"))
def _add_groups(
    scores: Float[Array, "classes rows"],
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    groups: _Groups,
    n_groups: Array,
    keep: Array,
    prior: Prior,
    estimate: PointEstimate,
    n_cells: int,
    interval_mass: float,
) -> tuple[Float[Array, "classes rows"], Float[Array, "groups targets summary cells"]]:
    n_targets = 1 if len(scores) == 2 else len(scores)

    def add_group(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, table = state
        row, block_cell = groups.row[i], groups.block_cell[i]
        row_weight, row_label = weight[row] * (block_cell < n_cells - 1), labels[row]
        odds = scores[:, row]
        odds = jnp.exp(jnp.maximum(odds - odds.max(axis=0), -_LARGEST_SCORE))
        # The other classes are summed as those before and those after: a subtraction would cancel.
        _, after = jax.lax.scan(
            lambda s, x: (s + x, s), jnp.zeros_like(odds[0]), odds, reverse=True
        )

        def add_class(before: Array, this: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            target, own, after = this
            outcome = jnp.stack([row_label == target, row_label != target])
            hits, misses = sum_by_patch(row_weight * outcome, block_cell, n_cells)
            rows = BlockRows(own, before + after, row_weight, block_cell, hits, misses)
            found = integrate(rows, prior, QUICK, interval_mass)
            theta = jnp.where(hits + misses > 0, jax.vmap(estimate)(found), 0.0)
            lower, upper = found.theta_interval.T
            summary = Summary(
                theta, lower, upper, found.mean_alpha, hits + misses, found.log_bayes_factor
            )
            factor = jnp.exp(jnp.clip(keep * theta, -_LARGEST_SCORE, _LARGEST_SCORE))
            return before + own * factor[block_cell], jnp.stack(summary)

        classes = (jnp.arange(n_targets), odds[:n_targets], after[:n_targets])
        _, results = jax.lax.scan(add_class, jnp.zeros_like(odds[0]), classes)
        return scores.at[:n_targets].add(keep * results[:, 0, groups.cell[i]]), table.at[i].set(
            results
        )

    table = jnp.zeros((len(groups.cell), n_targets, len(Summary._fields), n_cells))
    return jax.lax.fori_loop(0, n_groups, add_group, (scores, table))


def patched_scores(
    scores: Float[Array, "classes rows"],
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    cell: Int[Array, "groups rows"],
    prior: Prior,
    estimate: PointEstimate,
    n_cells: int,
) -> Float[Array, "classes rows"]:
    """The scores after these groups of patches, for use under ``vmap`` and ``shard_map``."""
    cell = jnp.where(cell < 0, n_cells, cell)
    groups = _Groups(cell, jnp.broadcast_to(jnp.arange(len(labels)), cell.shape)[:, None], cell)
    return _add_groups(
        scores, labels, weight, groups, len(cell), True, prior, estimate, n_cells + 1, 0.9
    )[0]
