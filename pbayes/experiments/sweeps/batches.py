"""Cut a grid into batches: cells of one kind, as many as the memory allows."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Integers
from pbayes._jax import computing
from pbayes.errors import InputError, warn
from pbayes.experiments.sweeps.devices import Hardware, environment
from pbayes.experiments.sweeps.grid import CellByCell, Cells, Demand, StackedCells
from pbayes.experiments.sweeps.results import REPEATS, Finished
from pbayes.experiments.sweeps.spec import Spec

# A CPU gains nothing from large batches, while small ones use every core and are saved sooner.
_ENOUGH_FOR_A_CPU = Demand(memory=16 << 20, work=5e6)
_MOST_CELLS_FOR_A_DEVICE = 16_384


class Batch(NamedTuple):
    """Cells that run as one.

    Attributes
    ----------
    numbers
        The cells' numbers in the grid.
    size
        How many cells it is filled up to, so that all batches of a kind share a compilation.
    work
        A measure of the time that it takes, in the unit of `Demand` or else in cells.
    is_first
        Whether it is the first of its kind, and so may have to be compiled.
    reseed
        If not 0, it is added to the seeds of the estimators, while the splits stay as they are.
    """

    numbers: Integers
    size: int
    work: float
    is_first: bool
    reseed: int = 0


def read_memory(memory: int | str) -> int:
    """Bytes, from a number of them or from text with a unit.

    >>> read_memory("1.5 GB"), read_memory("2MiB"), read_memory(1000)
    (1500000000, 2097152, 1000)
    """
    if isinstance(memory, int | np.integer) and not isinstance(memory, bool) and memory > 0:
        return int(memory)
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", str(memory).lower())
    if not match or not float(match[1]):
        raise InputError(f"memory (--memory) is {memory!r}. Give a size such as 500MB or 4GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


def plan(spec: Spec, is_done: NDArray[np.bool_], hardware: Hardware, memory: int) -> list[Batch]:
    """The batches for the cells that are not done. Each takes at most ``memory`` bytes.

    Every kind's first batch comes first, and then the kinds advance at one pace. So all compilation
    is early, the time left can be told from the pace since, and early results cover every setting.
    """
    placed = []
    for problem, runs in _kinds(spec):
        if isinstance(problem, CellByCell):
            left = [numbers[~is_done[numbers]] for numbers in runs if not is_done[numbers].all()]
            batches = [Batch(part, len(part), len(part), i == 0) for i, part in enumerate(left)]
        else:
            demand = problem.demand(Cells(spec.grid, runs[0, :1]))
            batches = _stacks(runs.ravel(), is_done, demand, hardware, memory)
        placed += [(i / len(batches), batch) for i, batch in enumerate(batches)]
    return [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]


def _kinds(spec: Spec) -> Iterator[tuple[StackedCells | CellByCell, Integers]]:
    """The numbers of the cells of each kind, with a row for each seed and fold."""
    grid = spec.grid
    n_runs = math.prod(len(grid.axes[name]) for name in REPEATS if name in grid.axes)
    for position, problem in enumerate(spec.problems):
        parts = [[[position]]]
        for name in list(grid.axes)[1:]:
            alike = defaultdict(list)
            for place, value in enumerate(grid.values(name)):
                alike[None if name in REPEATS else problem.kind(name, value)].append(place)
            parts.append(list(alike.values()))
        for places in itertools.product(*parts):
            numbers = np.ravel_multi_index(np.ix_(*places), grid.shape)
            yield problem, numbers.reshape(-1, n_runs).T


def _stacks(
    numbers: Integers, is_done: NDArray[np.bool_], demand: Demand, hardware: Hardware, memory: int
) -> list[Batch]:
    """Batches of one size for the cells of one kind. The size is the same when a sweep resumes."""
    left = numbers[~is_done[numbers]]
    most = memory // hardware.n_devices // demand.memory
    if len(left) and not most:
        warn(
            "A single cell may take more memory than the budget leaves it. Such cells run one at a "
            "time on each device."
        )
    if hardware.is_cpu:
        most = min(most, *np.floor_divide(_ENOUGH_FOR_A_CPU, demand))
    most = hardware.n_devices * int(np.clip(most, 1, _MOST_CELLS_FOR_A_DEVICE))
    size = math.ceil(len(numbers) / math.ceil(len(numbers) / most))
    starts = range(0, len(left), size)
    return [Batch(left[i : i + size], size, demand.work * size, i == 0) for i in starts]


def prepare(spec: Spec, batch: Batch) -> Callable[[], Finished]:
    """Do a batch's work on the host, and return the rest, which any thread may call."""
    cells = Cells(spec.grid, batch.numbers)
    problem = spec.problems[cells.shared("data")]
    if isinstance(problem, CellByCell):
        return lambda: Finished(batch.numbers, problem.run(cells, batch.reseed), environment())

    # A short batch is filled with repeats of its own cells, until each device has an equal part.
    size = math.ceil(batch.size / jax.local_device_count()) * jax.local_device_count()
    with computing(float64=True):
        compute = problem.prepare(Cells(spec.grid, np.resize(batch.numbers, size)))

    def finish() -> Finished:
        with jax.enable_x64(True):  # each thread has its own precision
            found = compute()
        metrics = {name: np.asarray(found[name])[: len(batch.numbers)] for name in spec.metrics}
        return Finished(batch.numbers, metrics, environment())

    return finish
