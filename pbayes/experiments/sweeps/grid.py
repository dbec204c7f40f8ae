"""The cells of a sweep: every combination of its settings, numbered with the last axis fastest."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from numpy.typing import NDArray

from pbayes.experiments.sweeps.results import Label


class Choice(NamedTuple):
    """One value of a setting.

    Attributes
    ----------
    label
        What the results call it.
    value
        What the method is given.
    digest
        Changes when the value does, where the label alone might not.
    is_own
        Whether it is the user's own code.
    """

    label: Label
    value: Any
    digest: str = ""
    is_own: bool = False


@dataclass(frozen=True)
class Grid:
    """Named axes: the data, the method's settings, the seed and, for patches, the fold."""

    axes: Mapping[str, tuple[Choice, ...]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    def values(self, name: str) -> list[Any]:
        """The values along one axis."""
        return [choice.value for choice in self.axes[name]]


class Cells:
    """Some cells of a grid, given by their numbers."""

    def __init__(self, grid: Grid, numbers: NDArray[np.integer]) -> None:
        self._axes = grid.axes
        self._places = dict(zip(grid.axes, np.unravel_index(numbers, grid.shape), strict=True))

    def shared(self, name: str) -> Any:
        """The first cell's value of a setting, for use where any cell's would do."""
        return self._axes[name][self._places[name][0]].value

    def stack(self, function: Callable[..., Any], *names: str) -> Any:
        """Stack a function of some settings over the cells, with one call for each combination."""
        axes = [self._axes[name] for name in names]
        shape = [len(axis) for axis in axes]
        combination = np.ravel_multi_index([self._places[name] for name in names], shape)
        distinct, inverse = np.unique(combination, return_inverse=True)
        trees = [
            function(*(axis[place].value for axis, place in zip(axes, places, strict=True)))
            for places in zip(*np.unravel_index(distinct, shape), strict=True)
        ]
        return jax.tree.map(lambda *leaves: np.array(leaves)[inverse], *trees)


class Demand(NamedTuple):
    """What one cell takes: bytes while it runs, and work, as rows times patches or members."""

    memory: int
    work: float


class Problem(Protocol):
    """One method on one data set."""

    def kind(self, name: str, value: Any) -> Hashable:
        """Cells can share a batch if this is the same for each of their settings."""

    def demand(self, cells: Cells) -> Demand:
        """What each of these cells, all of one kind, takes."""

    def prepare(self, cells: Cells) -> Callable[[], dict[str, Any]]:
        """Do a batch's work on the host, and return the rest, which gives each cell's metrics."""


def structure(tree: Any) -> Hashable:
    """What pytrees must have in common to be stacked."""
    leaves, skeleton = jax.tree.flatten(tree)
    return skeleton, tuple((np.shape(leaf), np.asarray(leaf).dtype) for leaf in leaves)
