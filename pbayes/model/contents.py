"""What a fitted model consists of, apart from what it can do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.model.conditions import Condition
from pbayes.model.patches import Draws, Patches
from pbayes.model.profile import Background, Profile
from pbayes.tables.encoding import Column


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelContents:
    """The data of a `PatchModel`. Its file holds all of this but a `link`.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    columns
        The columns of the training table, with their types.
    named
        Whether that table had column names. If so, a new table's columns are matched by name.
    conditions
        The distinct conditions, which `patches` refers to by position.
    patches
        Every patch with a summary of its posterior, as parallel arrays.
    draws
        The classifiers that the model averages over, or None if it is a single classifier.
    spread
        The share of its distance from the mean score that each draw keeps in `predict_proba`.
        With 1 that is the plain posterior average. Intervals are those of the draws as they are.
    needs_base
        Whether the patches correct another classifier, so that its probabilities must be
        passed as ``base_proba``.
    target
        The name of the column of classes, if it had one.
    missing
        The markers of a missing value that ``pbayes fit`` was given, for `pbayes.read_table`.
    link
        For a model with a likelihood of the user's own, the function from draws-by-rows-by-classes
        scores to probabilities. None stands for the softmax.
    background
        What explanations by column need of the training rows. None in a file of version 1.
    """

    classes: NDArray[Any]
    columns: tuple[Column, ...]
    named: bool
    conditions: tuple[Condition, ...]
    patches: Patches
    draws: Draws | None = None
    spread: float = 1.0
    needs_base: bool = False
    target: str | None = None
    missing: tuple[str, ...] | None = None
    link: Callable[[Floats], Floats] | None = None
    background: Profile | Background | None = None
