"""From measurements to verdicts, by one rule for every claim.

A claim is made of checks. A check is an estimate with its standard error, and the range in which
the claim needs it to lie.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from scipy.stats import sem

T = TypeVar("T")
Verdict = Literal["holds", "unclear", "does not hold"]

RULE = (
    "A check holds if its estimate, give or take two standard errors, lies wholly inside the range "
    "that the claim needs, and does not hold if wholly outside. Otherwise it is unclear. A claim "
    "needs all its checks, unless its rule asks for fewer."
)

_BEST_FIRST: tuple[Verdict, ...] = ("holds", "unclear", "does not hold")
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Check:
    """An estimate that a claim needs to lie strictly between ``low`` and ``high``.

    >>> [Check("gain", estimate, se=1).verdict for estimate in (2.1, 1.9, -2.1)]
    ['holds', 'unclear', 'does not hold']
    """

    what: str
    estimate: float
    se: float
    low: float = 0
    high: float = math.inf

    @property
    def depth(self) -> float:
        """How far inside the range the estimate lies. Negative outside it."""
        return min(self.estimate - self.low, self.high - self.estimate)

    @property
    def verdict(self) -> Verdict:
        """Whether the check holds, by `RULE`."""
        reach = _STANDARD_ERRORS * self.se
        if self.depth > reach:
            return "holds"
        return "does not hold" if self.depth <= -reach else "unclear"


def mean_check(what: str, values: Any, low: float = 0, high: float = math.inf) -> Check:
    """A check of the mean of independent values. Differences give it a paired standard error."""
    return Check(what, float(np.mean(values)), float(sem(values)), low, high)


@dataclass(frozen=True)
class Evidence:
    """A claim's checks in one setting, and how many of them it needs."""

    checks: tuple[Check, ...]
    needed: int

    @property
    def deciding(self) -> Check:
        """The last check needed, when the checks are taken from the best to the worst."""
        ranked = sorted(self.checks, key=lambda c: (_BEST_FIRST.index(c.verdict), -c.depth))
        return ranked[self.needed - 1]

    @property
    def verdict(self) -> Verdict:
        """It holds if enough checks hold, and does not if too many of them fail."""
        return self.deciding.verdict


@dataclass(frozen=True)
class Finding:
    """A claim, and its evidence in each setting. The first setting is nearest to the paper's."""

    name: str
    statement: str
    rule: str
    by_setting: dict[str, Evidence]

    @property
    def evidence(self) -> Evidence:
        """The evidence in the first setting, which gives the claim's verdict."""
        return next(iter(self.by_setting.values()))


@dataclass(frozen=True)
class Claim(Generic[T]):
    """What a paper says, how that is tested, and the function that measures it."""

    name: str
    statement: str
    rule: str
    checks: Callable[[T], Iterable[Check]]
    needs: Literal["all", "half", "one"] = "all"

    def judge(self, settings: Mapping[str, T]) -> Finding:
        """Make the checks on the results of each setting."""
        by_setting = {}
        for setting, results in settings.items():
            checks = tuple(self.checks(results))
            needed = {"all": len(checks), "half": math.ceil(len(checks) / 2), "one": 1}
            by_setting[setting] = Evidence(checks, needed[self.needs])
        return Finding(self.name, self.statement, self.rule, by_setting)
