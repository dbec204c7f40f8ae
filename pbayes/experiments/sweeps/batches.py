"""Cut a grid into batches: cells of one kind, as many as the memory allows."""

import itertools
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError, PbayesWarning
from pbayes.experiments.sweeps.devices import Hardware, environment
from pbayes.experiments.sweeps.grid import Cells, Demand, Problem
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
        The cells.
    size
        How many they are padded to, so that all batches of a kind share a compilation.
    work
        In the unit of `Demand`.
    is_first
        Whether it is the first of its kind, and so may have to be compiled.
    """

    numbers: NDArray[np.integer]
    size: int
    work: float
    is_first: bool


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
    placed, n_devices = [], hardware.n_devices
    for problem, numbers in _kinds(spec):
        left = numbers[~is_done[numbers]]
        demand = problem.demand(Cells(spec.grid, numbers[:1]))
        most = memory // n_devices // demand.memory
        if len(left) and not most:
            warnings.warn(
                "A single cell may take more memory than the budget leaves it. Such cells run one "
                "at a time on each device.",
                PbayesWarning,
                stacklevel=2,
            )
        if hardware.is_cpu:
            most = min(most, *np.floor_divide(_ENOUGH_FOR_A_CPU, demand))
        most = n_devices * int(np.clip(most, 1, _MOST_CELLS_FOR_A_DEVICE))
        size = math.ceil(len(numbers) / math.ceil(len(numbers) / most))
        for start in range(0, len(left), size):
            batch = Batch(left[start : start + size], size, demand.work * size, start == 0)
            placed.append((start / len(left), batch))
    return [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]


def _kinds(spec: Spec) -> Iterator[tuple[Problem, NDArray[np.integer]]]:
    """The cells of each kind, with those that share a seed and a fold side by side."""
    grid = spec.grid
    n_repeats = math.prod(len(grid.axes[name]) for name in REPEATS if name in grid.axes)
    for position, problem in enumerate(spec.problems):
        parts = [[[position]]]
        for name in list(grid.axes)[1:]:
            alike = defaultdict(list)
            for place, value in enumerate(grid.values(name)):
                alike[problem.kind(name, value)].append(place)
            parts.append(list(alike.values()))
        for places in itertools.product(*parts):
            numbers = np.ravel_multi_index(np.ix_(*places), grid.shape)
            yield problem, numbers.reshape(-1, n_repeats).T.ravel()


def prepare(spec: Spec, batch: Batch) -> Callable[[], Finished]:
    """Do a batch's work on the host, and return the rest, which any thread may call."""
    n_devices = jax.local_device_count()
    cells = Cells(
        spec.grid, np.resize(batch.numbers, math.ceil(batch.size / n_devices) * n_devices)
    )
    compute = spec.problems[cells.shared("data")].prepare(cells)

    def finish() -> Finished:
        with jax.enable_x64(True):
            padded: dict[str, Any] = jax.device_get(compute())
        metrics = {name: values[: len(batch.numbers)] for name, values in padded.items()}
        return Finished(batch.numbers, metrics, environment())

    return finish
