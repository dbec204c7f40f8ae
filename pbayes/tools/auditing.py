"""Find the subgroups in which another model's probabilities are wrong, and repair them.

If the labels really follow the given probabilities, a patch's Bayes factor has mean 1. By Markov's
inequality it exceeds m / level with probability at most level / m, so over m candidates the chance
of any false alarm is at most the level, however much they overlap. Such a statistic is an e-value:
see Vovk and Wang (2021), "E-values: calibration, combination and applications".
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pbayes._jax import pytree
from pbayes.errors import InputError, check_integer
from pbayes.estimators.candidates import count_cells, observed_groups
from pbayes.estimators.training import TrainingSet, row_labels, training_set
from pbayes.model.conditions import Condition
from pbayes.model.fitted import PatchModel
from pbayes.model.patches import make_patches
from pbayes.outcomes.classes import count_targets, softmax
from pbayes.outcomes.scoring import log_losses
from pbayes.patches._fast.cells import Summary
from pbayes.patches._fast.sequence import PatchSequence
from pbayes.patches.estimates import ESTIMATES
from pbayes.patches.priors import BetaPrior
from pbayes.tables.encoding import encode
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_labels, find_classes
from pbayes.tables.probabilities import read_probabilities, with_index_of

Positions = tuple[int, ...]

_REFITS = 4
_FINDINGS = [
    "condition",
    "class",
    "support",
    "predicted",
    "observed",
    "multiplier",
    "lower",
    "upper",
    "log_bayes_factor",
    "corrected",
]


@pytree
class Audit:
    """The result of `audit`.

    Attributes
    ----------
    findings
        One row for each subgroup, in the order found. Each is judged after those above it were
        repaired. The columns: ``condition``, ``class``, ``support``; the class's share of those
        rows as ``predicted`` by the audited model and as ``observed``; the repair's odds
        ``multiplier``, given the other repairs, with its 90% interval ``lower`` to ``upper``; the
        ``log_bayes_factor``, and that less the log of the number searched, ``corrected``. With
        pairs, that number is twice the candidates of the finding's own degree.
    repair
        Those patches as a model: ``repair.predict_proba(X, base_proba)``.
    n_searched
        How many patches were candidates.
    log_loss, repaired_log_loss
        Before and after. The second flatters the repair, which was learned from the same rows.
    """

    findings: pd.DataFrame
    repair: PatchModel
    n_searched: int
    log_loss: float
    repaired_log_loss: float


class _Fault(NamedTuple):
    corrected: float
    condition: Condition
    target: int
    summary: Summary


def audit(
    X: Any,
    y: Any,
    proba: Any,
    *,
    degree: int = 2,
    level: float = 0.05,
    max_findings: int = 10,
    classes: Any = None,
    n_bins: int = 6,
    column_types: Mapping[str, str] | None = None,
) -> Audit:
    """Return the subgroups where a model is wrong, with the patches that repair it.

    Parameters
    ----------
    X, y
        A table and its labels.
    proba
        The model's probabilities for those rows, which it must not have been trained on: one
        column for each class, in the order of ``classes`` or else sorted, or with two classes that
        of the second alone. A frame is matched to the classes by name, and to the rows by index.
    degree
        1 searches single values and thresholds, and 2 their pairs as well.
    level
        The most that the chance of any finding may be, if the model is calibrated.
    max_findings
        Stop after this many.
    classes, column_types
        As for `PatchClassifier`.
    n_bins
        Numeric columns are tried at the thresholds between this many quantile intervals.
    """
    if proba is None:
        raise InputError("audit needs the other model's held-out probabilities.")
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")
    degree = check_integer("degree", degree, 1, 2)
    max_findings = check_integer("max_findings", max_findings, 1)
    n_bins = check_integer("n_bins", n_bins, 2, 1000)
    rows = with_index_of(y, as_frame(X))
    order = find_classes(row_labels(y, rows.n_rows)) if classes is None else as_labels(classes)
    if len(order) > 1:  # A single class is refused below, in better words.
        proba = read_probabilities(proba, rows, order, "proba")
        proba = pd.DataFrame(proba, index=rows.index, columns=order)
    data = training_set(
        X, y, None, proba, n_bins=n_bins, column_types=column_types, classes=classes
    )

    search = _FaultSearch(_with_thresholds(data).merged(), degree, -math.log(level))
    for _ in range(max_findings):
        if not search.extend():
            break
    faults = search.faults

    numbered = {c: i for i, c in enumerate(dict.fromkeys(fault.condition for fault in faults))}
    patches = make_patches(
        [numbered[fault.condition] for fault in faults],
        [fault.target for fault in faults],
        **{name: [getattr(fault.summary, name) for fault in faults] for name in Summary._fields},
    )
    repair = replace(data.neutral_model(), conditions=tuple(numbered), patches=patches)
    repaired = softmax(data.scores() + repair._scorer(data.frame))
    return Audit(
        findings=_findings(faults, data),
        repair=repair,
        n_searched=search.n_candidates.total(),
        log_loss=float(log_losses(softmax(data.scores()), data.labels).mean()),
        repaired_log_loss=float(log_losses(repaired, data.labels).mean()),
    )


def _with_thresholds(data: TrainingSet) -> TrainingSet:
    """Replace each numeric column by one for each of its cuts. Two of those make an interval."""
    columns = [
        replace(column, cuts=cuts)
        for column in data.used
        for cuts in list(combinations(column.cuts, 1)) or [column.cuts]
    ]
    codes = np.stack([encode(column, data.frame[column.name]) for column in columns])
    return replace(data, columns=tuple(columns), codes=codes)


class _FaultSearch:
    """Take the candidate with the most evidence, repair it, and look again."""

    def __init__(self, data: TrainingSet, degree: int, threshold: float) -> None:
        n_targets = count_targets(len(data.classes))
        most_cells = count_cells(data, degree, n_targets)
        self._data, self._threshold = data, threshold
        self._sequence = PatchSequence(data.scores(), data.labels, data.weight, most_cells)
        self._all = [p for n in range(degree) for p in combinations(range(len(data.codes)), n + 1)]
        self._suspects: list[Positions] = []
        self.faults: list[_Fault] = []
        #: How many patches are tried, by the number of columns in their conditions.
        self.n_candidates: Counter[int] = Counter()
        sizes = {positions: len(self._group(positions).conditions) for positions in self._all}
        self._all = [positions for positions in self._all if sizes[positions]]
        for positions in self._all:
            self.n_candidates[len(positions)] += n_targets * sizes[positions]

    def extend(self) -> bool:
        """Find and repair one more fault, and return whether there was one."""
        # Groups that showed a fault last time are tried before all are searched again.
        found = self._faults(self._suspects) or self._faults(self._all)
        self._suspects = list(found)
        if not found:
            return False
        self.faults.append(max(found.values(), key=lambda fault: fault.corrected))
        self._shift(self.faults[-1], +1)
        # An earlier repair was sized while this fault was still mixed in. Left so, its error would
        # be found next, as a fault of its own.
        for _ in range(_REFITS if len(self.faults) > 1 else 0):
            self.faults = [self._refitted(fault) for fault in self.faults]
        return True

    def _shift(self, fault: _Fault, sign: int) -> None:
        covered = fault.condition.covers(self._data.frame)
        self._sequence.shift(covered, fault.target, sign * fault.summary.theta)

    def _refitted(self, fault: _Fault) -> _Fault:
        """Return the fault with its repair sized given the others. Its evidence stays as found."""
        self._shift(fault, -1)
        [tried] = self._try([fault.condition.covers(self._data.frame) - 1])
        summary = Summary(*(float(values[fault.target, 0]) for values in tried))
        evidence = fault.summary.log_bayes_factor
        fault = fault._replace(summary=summary._replace(log_bayes_factor=evidence))
        self._shift(fault, +1)
        return fault

    def _try(self, cells: Iterable[Any]) -> Iterator[Summary]:
        return self._sequence.add(cells, BetaPrior(), ESTIMATES["projection"], keep=False)

    def _group(self, positions: Positions) -> Any:
        return next(observed_groups(self._data, positions, len(positions)))

    def _faults(self, groups: list[Positions]) -> dict[Positions, _Fault]:
        """Return the best candidate of each group, where it passes the threshold."""
        tried = self._try(self._group(positions).cell for positions in groups)
        faults = {}
        for positions, summary in zip(groups, tried, strict=True):
            # Singles and pairs get half the level each, so that pairs do not drown the singles.
            searched = len(self.n_candidates) * self.n_candidates[len(positions)]
            corrected = summary.log_bayes_factor - math.log(searched)
            target, cell = np.unravel_index(corrected.argmax(), corrected.shape)
            if corrected[target, cell] >= self._threshold:
                faults[positions] = _Fault(
                    float(corrected[target, cell]),
                    self._group(positions).conditions[cell],
                    int(target),
                    Summary(*(float(values[target, cell]) for values in summary)),
                )
        return faults


def _findings(faults: list[_Fault], data: TrainingSet) -> pd.DataFrame:
    proba, rows = softmax(data.scores()), []
    for corrected, condition, target, summary in faults:
        covered = condition.covers(data.frame)
        theta, lower, upper = summary.theta, summary.lower, summary.upper
        if len(data.classes) == 2 and theta < 0:  # Name the class that is underrated.
            target, theta, lower, upper = 1 - target, -theta, -upper, -lower
        row = {
            "condition": str(condition),
            "class": data.classes[target],
            "support": summary.support,
            "predicted": proba[covered, target].mean(),
            "observed": np.mean(data.labels[covered] == target),
            "multiplier": np.exp(theta),
            "lower": np.exp(lower),
            "upper": np.exp(upper),
            "log_bayes_factor": summary.log_bayes_factor,
            "corrected": corrected,
        }
        rows.append(row)
    return pd.DataFrame(rows, columns=_FINDINGS)
