"""The tuned path: add a sequence of patches, solving those on disjoint rows at once.

The values of one column, or of one pair of columns, cover disjoint rows, so their patches do not
see each other. Solving such a group together gives the result of adding them one at a time.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from pbayes._arrays import Integers, bucket
from pbayes._jax import IN_BOUNDS, fold
from pbayes.model.patches import count_targets
from pbayes.patches._fast.cells import CellRows
from pbayes.patches._fast.solvers import Solver, Summary, solver_for
from pbayes.patches.estimates import PointEstimate
from pbayes.patches.priors import Prior

Scores = Float[Array, "classes rows"]

_LARGEST_SCORE = 300.0  # exp of twice this is still a float64
_BYTES_PER_CALL = 1 << 24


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
        self._n_cells = bucket(most_cells, 12)
        # The more rows there are, the more padding costs beside another compilation.
        steps = 2 if len(labels) < 2048 else 4 if len(labels) < 65_536 else 16
        padding = (0, bucket(len(labels), 256, steps) - len(labels))
        self._scores: Any = np.pad(scores.T, ((0, 0), padding))
        self._labels = np.pad(labels.astype(np.int32), padding)
        self._weight = np.pad(weight, padding)

    def shift(self, covered: NDArray[np.bool_], target: int, theta: float) -> None:
        """Add one patch whose θ is known."""
        self._scores = np.array(self._scores)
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
        running: Iterator[Summary] = iter(())
        for cell, sizes in self._batches(iter(groups)):
            with jax.enable_x64(True):
                self._scores, table = _add_groups(
                    *(np.asarray(self._scores), self._labels, self._weight, cell, len(sizes), keep),
                    *(prior, estimate, self._n_cells, interval_mass),
                )
            # The call returns at once, so the next batch is prepared while this one is solved.
            yield from running
            running = _summaries(table, sizes)
        yield from running

    def _batches(self, groups: Iterator[Integers]) -> Iterator[tuple[Integers, list[int]]]:
        """Tables of cells that all have one shape, each with the sizes of its groups."""
        n_classes, n_rows = self._scores.shape
        per_group = n_rows + 8 * len(Summary._fields) * n_classes * self._n_cells
        capacity = int(np.clip(_BYTES_PER_CALL // per_group, 1, 32))
        while cells := list(islice(groups, capacity)):
            batch = np.full((capacity, n_rows), -1, np.min_scalar_type(-self._n_cells))
            batch[: len(cells), : len(cells[0])] = cells
            yield batch, (batch[: len(cells)].max(axis=1).astype(int) + 1).tolist()


def _summaries(table: Array, sizes: list[int]) -> Iterator[Summary]:
    for results, size in zip(np.asarray(table), sizes, strict=False):
        yield Summary(*results[..., :size].swapaxes(0, 1))


def patched_scores(
    scores: Scores,
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    cell: Int[Array, "groups rows"],
    prior: Prior,
    estimate: PointEstimate,
    n_cells: int,
) -> Scores:
    """The scores after these groups of patches, for use under ``vmap`` and ``shard_map``.

    ``cell`` is each row's cell in each group, or -1 for none. Rows of zero weight teach nothing,
    but their scores follow. It needs float64.
    """
    solver = solver_for(prior, estimate, interval_mass=0.5)

    def add(scores: Scores, cell: Array) -> tuple[Scores, None]:
        return _add_group(scores, labels, weight, cell, True, solver, n_cells)[0], None

    return jax.lax.scan(add, scores, cell)[0]


@partial(jax.jit, static_argnames=("estimate", "n_cells", "interval_mass"))
def _add_groups(
    scores: Scores,
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    cell: Int[Array, "groups rows"],
    n_groups: Array,
    keep: Array,
    prior: Prior,
    estimate: PointEstimate,
    n_cells: int,
    interval_mass: float,
) -> tuple[Scores, Float[Array, "groups targets summary cells"]]:
    solver = solver_for(prior, estimate, interval_mass)

    def add(i: Array, state: tuple[Scores, Array]) -> tuple[Scores, Array]:
        scores, results = _add_group(state[0], labels, weight, cell[i], keep, solver, n_cells)
        return scores, jax.lax.dynamic_update_index_in_dim(state[1], results, i, 0)

    table = jnp.zeros((len(cell), count_targets(len(scores)), len(Summary._fields), n_cells))
    return jax.lax.fori_loop(0, n_groups, add, (scores, table))


def _add_group(
    scores: Scores,
    labels: Int[Array, " rows"],
    weight: Float[Array, " rows"],
    cell: Int[Array, " rows"],
    keep: Array | bool,
    solver: Solver,
    n_cells: int,
) -> tuple[Scores, Float[Array, "targets summary cells"]]:
    is_covered = cell >= 0
    weight, cell = weight * is_covered, jnp.maximum(cell, 0).astype(jnp.int32)
    counts = jnp.zeros_like(weight, shape=len(scores) * n_cells)
    counts = counts.at[labels * n_cells + cell].add(weight, **IN_BOUNDS).reshape(-1, n_cells)

    def patch(against: Array, target: Array | int) -> Array:
        is_own = (jnp.arange(len(counts)) == target)[:, None]
        hits, misses = (fold(jnp.add, jnp.where(side, counts, 0)) for side in (is_own, ~is_own))
        return jnp.stack(solver(CellRows(against, weight, cell, hits, misses)))

    def patch_class(before: Array, this: tuple[Array, Array, Array]) -> tuple[Array, Any]:
        target, own, after = this
        summary = patch((before + after) / own, target)
        factor = _exp(keep * summary[0])  # used twice, or XLA would compute it for each row
        return before + own * factor.at[cell].get(**IN_BOUNDS), (summary, jnp.log(factor))

    if count_targets(len(scores)) == 1:
        results = patch(_exp(scores[1] - scores[0]), 0)[None]
        theta = jnp.pad(keep * results[:, 0], ((0, 1), (0, 0)))
    else:
        odds = _exp(scores - fold(jnp.maximum, scores))
        # The other classes are summed as those before and those after: a subtraction would cancel.
        nothing = jnp.zeros_like(weight)
        _, after = jax.lax.scan(lambda total, x: (total + x, total), nothing, odds, reverse=True)
        classes = (jnp.arange(len(odds)), odds, after)
        _, (results, theta) = jax.lax.scan(patch_class, nothing, classes)
    return scores + jnp.where(is_covered, theta.at[:, cell].get(**IN_BOUNDS), 0), results


def _exp(scores: Array) -> Array:
    return jnp.exp(jnp.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE))
