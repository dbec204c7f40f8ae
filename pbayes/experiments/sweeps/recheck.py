"""Run a few stored cells again before a sweep resumes, to see that they still give their numbers.

No digest can see every edit, since code may read a global, a file or another module. Results can.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes._arrays import Integers
from pbayes.errors import InputError, listed, warn
from pbayes.experiments.sweeps.batches import Batch
from pbayes.experiments.sweeps.devices import environment
from pbayes.experiments.sweeps.grid import CellByCell, Grid
from pbayes.experiments.sweeps.metrics import FROM_THE_AVERAGE
from pbayes.experiments.sweeps.results import METRICS, REPEATS, Finished
from pbayes.experiments.sweeps.spec import Spec

_MOST_TO_COVER = 10
#: Stacked cells cost little, so this many more of them are taken.
_MORE_IF_STACKED = 64
_MOST_REPEATS = 4
_STANDARD_DEVIATIONS = 10
#: How far rounding may move a metric, on the same machine and versions and on others.
_TOLERANCE_HERE, _TOLERANCE_ELSEWHERE = 1e-6, 1e-3


def cells_to_recheck(
    spec: Spec, finished: Sequence[Finished], is_done: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the stored cells to run again: a few for each of the user's own values.

    A few are also taken from the whole grid if a metric is the user's own, or if new cells are
    about to join those of other versions or another machine. A paper's experiment is left out,
    since its folder is named by all that it depends on.
    """
    sample = np.zeros_like(is_done)
    is_mixed = not is_done.all() and any(batch.environment != environment() for batch in finished)
    if spec.method not in METRICS or not (is_mixed or spec.has_own_code):
        return sample
    done = np.random.default_rng(0).permutation(np.flatnonzero(is_done))
    groups = [done] if is_mixed or spec.digests else []
    places = np.unravel_index(done, spec.grid.shape)
    for axis, place in zip(spec.grid.axes.values(), places, strict=True):
        groups += [done[place == i] for i, choice in enumerate(axis) if choice.is_own]
    for group in filter(len, groups):
        sample[_covering(spec.grid, group)] = True
        if not isinstance(spec.problems[0], CellByCell):
            sample[group[:_MORE_IF_STACKED]] = True
    return sample


def _covering(grid: Grid, numbers: Integers) -> list[int]:
    """Return a few of these cells that hold every data set and value, by a greedy set cover.

    An edit may show on only one data set, or beside only one value of another setting.
    """
    by_axis = zip(grid.axes, np.unravel_index(numbers, grid.shape), strict=True)
    places = np.column_stack([place for name, place in by_axis if name not in REPEATS])
    is_uncovered, chosen = np.ones(places.shape, bool), list[int]()
    while is_uncovered.any() and len(chosen) < max(_MOST_TO_COVER, len(grid.axes["data"])):
        best = is_uncovered.sum(axis=1).argmax()
        chosen.append(numbers[best])
        is_uncovered &= places != places[best]
    return chosen


def recheck(spec: Spec, batches: list[Batch], finished: Sequence[Finished], workers: Any) -> None:
    """Run batches of stored cells, and refuse to resume if a cell differs by more than chance."""
    holder = np.zeros(spec.grid.size, int)
    for position, stored in enumerate(finished):
        holder[stored.numbers] = position
    for batch, fresh in list(workers.run(spec, batches)):
        for number in batch.numbers:
            alone = batch._replace(numbers=np.array([number]))
            _compare(spec, alone, finished[holder[number]], fresh, workers)


def _compare(spec: Spec, cell: Batch, stored: Finished, fresh: Finished, workers: Any) -> None:
    """Refuse a cell whose stored metrics lie far outside the spread of its new runs.

    A cell that differs is repeated, since an estimator may be random without a seed. Other
    rounding sends a sampler down another path, just as another seed does. So if the cell was
    stored elsewhere, each repeat gets a seed of its own.
    """
    [number], is_elsewhere = cell.numbers, stored.environment != fresh.environment
    was, runs = _metrics(spec, stored, number), [_metrics(spec, fresh, number)]
    tolerance = (_TOLERANCE_ELSEWHERE if is_elsewhere else _TOLERANCE_HERE) * (1 + was.abs())
    usual = was.index.isin(METRICS[spec.method])
    while True:
        table = pd.DataFrame(runs)
        spread = table.std().fillna(0)
        is_noisy = spread > _TOLERANCE_HERE
        reach = (tolerance + _STANDARD_DEVIATIONS * spread).replace(np.inf, 0).fillna(0)
        differs = ~np.isclose(was, table.mean(), rtol=0, atol=reach, equal_nan=True)
        if is_noisy[usual].any():  # a count of errors may be the same in a few runs by luck
            differs &= is_noisy.to_numpy()
        if not differs.any():
            break
        if len(runs) > _MOST_REPEATS:
            raise InputError(_refusal(spec, number, was[differs], runs[0], is_elsewhere))
        [(_, again)] = workers.run(spec, [cell._replace(reseed=len(runs) * is_elsewhere)])
        runs.append(_metrics(spec, again, number))
    if is_noisy.any() and not is_elsewhere:
        warn(
            "Some cells give other numbers each time, so a small edit of their code would not be "
            "noticed. Let all their random choices follow from a random_state."
        )


def _metrics(spec: Spec, batch: Finished, number: int) -> pd.Series:
    """Return the metrics of one cell that another run should give again."""
    place = np.flatnonzero(batch.numbers == number)[0]
    names = [name for name, kind in spec.metrics.items() if kind == "float" and name != "seconds"]
    return pd.Series({name: float(batch.metrics[name][place]) for name in names})


def _refusal(spec: Spec, number: int, was: pd.Series, now: pd.Series, is_elsewhere: bool) -> str:
    """Return a message that names the first metric that differs, and what may have been edited."""
    places = zip(spec.grid.axes.items(), np.unravel_index(number, spec.grid.shape), strict=True)
    cell = {name: axis[place] for (name, axis), place in places}
    causes = [f"{x.label!r} in grid.{name}" for name, x in cell.items() if x.is_own]
    metric = was.index[0]
    if metric in spec.digests:  # the usual metrics come first, so they are unchanged
        causes = ["the reference"] if metric in FROM_THE_AVERAGE else [f"the metric {metric!r}"]
    if is_elsewhere or not causes:
        causes.append("the version of pbayes or of a library (see environments)")
    return (
        f"The folder holds the results of another sweep. A cell of {listed([cell['data'].label])} "
        f"had {metric} {was[metric]:.9g}, and now gives {now[metric]:.9g}. So "
        f"{', or '.join(causes)} changed. Undo that, or name another folder."
    )
