"""The column of a table that holds each row's offset, or its exposure."""

from dataclasses import dataclass

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError, listed
from pbayes.tables.frames import Frame
from pbayes.tables.names import match_name

#: This stands for the logarithm of zero: it is finite, and its exponential is exactly zero.
_NO_EXPOSURE = -10_000.0


@dataclass(frozen=True)
class OffsetColumn:
    """Where a model finds its offsets.

    Attributes
    ----------
    name
        The column's name.
    is_exposure
        Whether it multiplies the mean, so that the offset is its logarithm.
    """

    name: str
    is_exposure: bool

    def __str__(self) -> str:
        return f"the {'exposure' if self.is_exposure else 'offset'} {self.name!r}"

    @staticmethod
    def named(offset: str | None, exposure: str | None) -> "OffsetColumn | None":
        """Return the column that one of two options names, or None if neither is given."""
        if offset is not None and exposure is not None:
            raise InputError("An offset is the logarithm of an exposure. Give only one of them.")
        name = offset if exposure is None else exposure
        return None if name is None else OffsetColumn(name, exposure is not None)

    def read(self, rows: Frame) -> Floats:
        """Return each row's offset."""
        if (name := match_name(self.name, rows.names)) is None:
            raise InputError(
                f"The table lacks {self}, which the model was fitted with. Its columns are "
                f"{listed(rows.names, 12)}. Add or rename it."
            )
        values = rows[name]
        numbers = values.row_numbers
        is_valid = np.isfinite(numbers) & ~(self.is_exposure & (numbers < 0))
        if not is_valid.all():
            row = int(is_valid.argmin())
            cell = "missing" if values.codes[row] < 0 else repr(values.spelling(values.codes[row]))
            # The rows of a file keep their positions in it as their index.
            is_numbered = rows.index is not None and rows.index.dtype.kind == "i"
            raise InputError(
                f"In row {1 + (rows.index[row] if is_numbered else row)}, {self} is {cell}. It "
                f"must be a finite number{', and not negative,' * self.is_exposure} in every row."
            )
        if not self.is_exposure:
            return numbers
        return np.log(numbers, out=np.full(len(numbers), _NO_EXPOSURE), where=numbers > 0)
