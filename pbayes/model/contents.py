"""What a fitted model consists of, apart from what it can do."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from pbayes._arrays import Floats
from pbayes.model.conditions import Condition
from pbayes.model.offsets import OffsetColumn
from pbayes.model.patches import Draws, Patches
from pbayes.model.profile import Background, Profile
from pbayes.outcomes.base import Outcome
from pbayes.tables.constraints import Constraints
from pbayes.tables.encoding import Column

SomeOutcome = TypeVar("SomeOutcome", bound=Outcome, covariant=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelContents(Generic[SomeOutcome]):
    """The data of a fitted model. Its file holds all of this but the code of a likelihood.

    Attributes
    ----------
    outcome
        What the scores are called, and how they become predictions.
    columns
        The columns of the training table, with their types.
    named
        Whether that table had column names. If so, a new table's columns are matched by name.
    conditions
        The distinct conditions, which `patches` refers to by position.
    patches
        Every patch with a summary of its posterior, as parallel arrays.
    draws
        The lists of patches that the model averages over, or None if it is a single list.
    parameters
        Those of the likelihood, as draws by parameters. A single list counts as one draw.
    spread
        The share of its distance from the mean score that each draw keeps in a prediction.
        With 1 that is the plain posterior average. Intervals are those of the draws as they are.
    constraints
        The columns that it is monotone in, and those that may interact.
    target
        The name of the column of outcomes, if it had one.
    missing
        The markers of a missing value that ``pbayes fit`` was given, for `pbayes.read_table`.
    offset_column
        Where a table has its offsets, if ``pbayes fit`` was told. They need then not be passed.
    background
        What explanations by column need of the training rows. None in a file of version 1.
    """

    outcome: SomeOutcome
    columns: tuple[Column, ...]
    named: bool
    conditions: tuple[Condition, ...]
    patches: Patches
    draws: Draws | None = None
    parameters: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    spread: float = 1.0
    constraints: Constraints = field(default_factory=Constraints)
    target: str | None = None
    missing: tuple[str, ...] | None = None
    offset_column: OffsetColumn | None = None
    background: Profile | Background | None = None

    @property
    def needs_base(self) -> bool:
        """Whether the patches correct something that must be passed with every table."""
        return self.outcome.needs_base

    @property
    def _n_scores(self) -> int:
        return len(self.outcome.names)

    @property
    def _theta(self) -> Floats:
        """The sum of the patches' θ, as conditions by scores."""
        theta = np.zeros((len(self.conditions), self._n_scores))
        np.add.at(theta, (self.patches.condition, self.patches.target), self.patches.theta)
        return theta

    @property
    def _lists(self) -> Draws:
        """The draws, or else the patches as the only one."""
        return self.patches.as_one_draw() if self.draws is None else self.draws
