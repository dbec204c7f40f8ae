"""Split a table by the roles of its columns, and take its target for classes or for an amount."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pbayes._arrays import Floats
from pbayes.cli.output import note
from pbayes.cli.reading import split_target
from pbayes.errors import InputError, check_choice, counted, listed, warn
from pbayes.model.offsets import OffsetColumn
from pbayes.outcomes.families import FAMILIES
from pbayes.tables import limits
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import MOST_NUMBERED_CLASSES, check_one_unit
from pbayes.tables.names import find_column
from pbayes.tables.values import Values, factorize

CLASSES = "classes"
#: However few the rows, so many different numbers may be classes.
_FEW_NUMBERS = 20
#: With more numbers than this as classes, a command says what else they could be.
_FEW_GRADES = 3


class Task(NamedTuple):
    """What a command is to learn from. ``X`` still has any column of offsets."""

    X: pd.DataFrame
    y: pd.Series
    weight: Floats | None
    likelihood: str = CLASSES
    offset_column: OffsetColumn | None = None

    @property
    def base(self) -> dict[str, Any]:
        """The offsets as a keyword argument, if there are any."""
        column = self.offset_column
        return {} if column is None else {"offset": column.read(as_frame(self.X))}


def split_table(
    table: pd.DataFrame, target: str | None, weight: str | None
) -> tuple[pd.DataFrame, pd.Series, Any]:
    """Return the features, the classes and the row weights, for a command that needs classes."""
    return read_task(table, target, weight, needs_classes="this command")[:3]


def read_task(
    table: pd.DataFrame,
    target: str | None,
    weight: str | None,
    needs_classes: str | None = None,
    *,
    likelihood: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
) -> Task:
    """Return the task that the options set. ``needs_classes`` names what only classes allow."""
    column = OffsetColumn.named(offset, exposure)
    roles = {"--target": target, "--weight": weight, "--offset": offset, "--exposure": exposure}
    names = {
        flag: find_column(table.columns, x, flag) for flag, x in roles.items() if x is not None
    }
    if len(set(names.values())) < len(names):
        raise InputError(f"{' and '.join(names)} must each name a column of its own.")
    column = column and replace(column, name=names.get("--offset") or names["--exposure"])
    free = [name for name in table.columns if name not in names.values()] or [None]
    rest = table.drop(columns=names.get("--weight", []))
    X, y = split_target(rest, names.get("--target", free[-1]))
    weights = None if weight is None else _weights(table.loc[X.index, names["--weight"]])

    values = factorize(y)
    if likelihood is not None:
        likelihood = check_choice("likelihood", likelihood, [CLASSES, *FAMILIES])
    elif column or not (needs_classes or _are_classes(values)):
        likelihood = _suitable_likelihood(_as_amounts(y, values).to_numpy(), column)
    elif not needs_classes and np.isfinite(values.numbers).sum() > _FEW_GRADES:
        note(f"{y.name!r} is taken as classes. For an amount or a count, give --likelihood.")
    if likelihood in (None, CLASSES):
        if column:
            raise InputError("--offset and --exposure are for an amount or a count, not classes.")
        return Task(X, _as_classes(y, values, likelihood == CLASSES, needs_classes), weights)
    if needs_classes:
        raise InputError(
            f"{needs_classes} is only for classes, but {y.name!r} is taken as "
            f"{FAMILIES[likelihood]()}. Leave it out."
        )
    return _checked(Task(X, _as_amounts(y, values), weights, likelihood, column))


def _weights(column: pd.Series) -> Floats:
    numbers = factorize(column).row_numbers
    if not all(numbers >= 0):
        row = column.index[(~(numbers >= 0)).argmax()]
        raise InputError(
            f"--weight: row {row + 1} has {listed([column[row]])} in {column.name!r}. Every "
            "weight must be a number, and not negative."
        )
    return numbers


def _are_classes(values: Values) -> bool:
    """Whether a target has few numbers, or is mostly text, or numbers its classes without a gap."""
    numbers = values.numbers[~np.isnan(values.numbers)]
    is_padded = any(len(x) > 1 and x[0] == "0" and x.isdigit() for x in values.levels)
    if values.categorical or is_padded or 2 * len(numbers) <= len(values.distinct):
        return True
    is_numbering = np.array_equal(np.sort(numbers), np.arange(len(numbers)) + (0 not in numbers))
    most = limits.MAX_CLASSES if is_numbering else MOST_NUMBERED_CLASSES
    return len(numbers) <= min(max(_FEW_NUMBERS, len(values.codes) / 5), most)


def _suitable_likelihood(y: Floats, column: OffsetColumn | None) -> str:
    """The normal, unless there is an exposure or the numbers can hardly be anything but counts."""
    are_whole = bool(((y >= 0) & (y % 1 == 0)).all())
    if column and column.is_exposure:
        return "negative-binomial" if are_whole else "gamma"
    # Counts start at zero and trail off, as prices and ages do not.
    if are_whole and 0 in y and 1 in y and np.median(y) < y.max() / 4:
        return "negative-binomial"
    if column:
        raise InputError(
            "--offset needs --likelihood here. Under normal and student-t it is added to the mean, "
            "and under gamma, poisson and negative-binomial to the mean's logarithm."
        )
    return "normal"


def _as_amounts(y: pd.Series, values: Values) -> pd.Series:
    """The target as numbers, however a spreadsheet displayed them."""
    if not (is_number := np.isfinite(values.row_numbers)).all():
        row = y.index[is_number.argmin()]
        raise InputError(
            f"The target {y.name!r} is taken as an amount, but row {row + 1} has "
            f"{listed([y[row]])}. Correct that, or name it with --missing to leave such rows out. "
            "For classes, give --likelihood classes."
        )
    check_one_unit(values, f"The target {y.name!r}")
    return pd.Series(values.row_numbers, y.index, float, y.name)


def _checked(task: Task) -> Task:
    """The task without its rows of no exposure, once the likelihood is seen to suit it."""
    family, column = FAMILIES[task.likelihood](), task.offset_column
    base = task.base
    if column and column.is_exposure:
        family.check_exposure()
        is_exposed = np.exp(base["offset"]) > 0
        if (is_impossible := ~is_exposed & (task.y != 0)).any():
            row = is_impossible.idxmax()
            raise InputError(
                f"In row {row + 1}, {column} is 0, but {task.y.name!r} is {task.y[row]:g}. No rate "
                "gives that. Correct such rows, or drop them."
            )
        if not is_exposed.all():
            warn(f"Left out: {counted((~is_exposed).sum(), 'row')} in which {column} is 0.")
            weight = None if task.weight is None else task.weight[is_exposed]
            task = task._replace(X=task.X[is_exposed], y=task.y[is_exposed], weight=weight)
    # With the rows that were left out filled in, an error names the row as the file has it.
    family.encode(task.y.reindex(range(max(task.y.index, default=0) + 1), fill_value=1))
    return task


def _as_classes(y: pd.Series, values: Values, is_asked: bool, needs: str | None) -> pd.Series:
    """Make labels the same whichever file format carried them, and refuse a quantity."""
    distinct = len(values.distinct)
    most = MOST_NUMBERED_CLASSES if (values.numbers % 1 > 0).any() else limits.MAX_CLASSES
    is_many = distinct > min(max(_FEW_NUMBERS, len(y) / 5), most)
    is_quantity = is_many and not (np.isnan(values.numbers).any() or values.categorical or is_asked)
    if distinct > limits.MAX_CLASSES or is_quantity:
        raise InputError(
            f"The target {y.name!r} has {distinct:,} different values in {len(y):,} rows, such as "
            f"{listed(map(values.spelling, range(3)))}, so it does not look like classes (at most "
            f"{limits.MAX_CLASSES:,}){f', which {needs} needs' * bool(needs)}. Choose another "
            "column with --target, or group the values."
        )
    levels: list[Any] = values.levels
    if all(
        x.is_integer() and str(int(x)) == s for x, s in zip(values.numbers, levels, strict=True)
    ):
        levels = [int(level) for level in levels]
    return pd.Series(np.array(levels, object)[values.codes], y.index, object, y.name)
