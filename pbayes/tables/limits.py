"""The largest problems that pbayes accepts. Each is checked before memory is set aside."""

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
#: Distinct values in one nominal column.
MAX_LEVELS = 100_000
MAX_CLASSES = 1_000
#: Rows times classes: the size of the table of scores.
MAX_SCORES = 500_000_000
#: Patches in one fit: candidate conditions times classes times passes.
MAX_PATCHES = 10_000_000
#: Rows times conditions, and patches, in the joint posterior of all of a fit's patches.
MAX_JOINT_CELLS = 20_000_000
MAX_JOINT_PATCHES = 50_000
#: Unknowns in an approximation to that posterior which has a full covariance matrix.
MAX_DENSE_UNKNOWNS = 5_000
#: The total of whole-number weights, which `evaluate` spreads over its folds case by case.
MAX_COUNTED_ROWS = 10_000_000


def exceeded(n_rows: int, n_columns: int) -> str | None:
    """The end of a message about the limit that a table of this size is past, if there is one."""
    for count, limit, unit in [
        (n_columns, MAX_COLUMNS, "columns"),
        (n_rows, MAX_ROWS, "rows"),
        (n_rows * n_columns, MAX_CELLS, "cells"),
    ]:
        if count > limit:
            fewer = "rows or columns" if unit == "cells" else unit
            return f"{count:,} {unit}, and the limit is {limit:,}. Keep fewer {fewer}."
    return None
