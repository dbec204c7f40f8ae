"""Lay rows out in blocks that each belong to one cell, so that sums by cell are mostly dense."""

from typing import NamedTuple

import numpy as np

from pbayes._arrays import Integers


class Layout(NamedTuple):
    """The static shape of a packing. Its last cell, and its last row, are always padding."""

    rows: int
    cells: int
    depth: int

    @property
    def blocks(self) -> int:
        """Enough for any way in which the rows can fall into the cells."""
        return (self.rows + self.cells * (self.depth - 1)) // self.depth


def pack(cell: Integers, layout: Layout) -> tuple[Integers, Integers]:
    """For each slot (depth by blocks) its row, and for each block its cell.

    ``cell`` gives each row's cell, or -1 for none.
    """
    # NumPy sorts the narrowest integers in linear time.
    order = np.argsort(cell.astype(np.min_scalar_type(-layout.cells)), kind="stable")
    sizes = np.bincount(cell + 1, minlength=1)
    order, sizes = order[sizes[0] :], sizes[1:]
    blocks = -(-sizes // layout.depth)
    padding = blocks * layout.depth - sizes
    slots = np.arange(len(order)) + np.repeat(np.cumsum(padding) - padding, sizes)

    row = np.full(layout.blocks * layout.depth, layout.rows - 1, np.int32)
    row[slots] = order
    block_cell = np.full(layout.blocks, layout.cells - 1, np.int32)
    block_cell[: blocks.sum()] = np.repeat(np.arange(len(blocks)), blocks)
    return row.reshape(layout.blocks, layout.depth).T, block_cell
