"""Project any model's predictions onto a few patches: choose them, then fit them together.

The objective is Σ wᵢ KL(teacherᵢ ‖ the outcome at the θ of the patches that cover row i), plus a
slight ridge that keeps overlapping patches from cancelling at huge sizes. Under monotone
constraints, each patch obeys on its own: its terms on such columns fix the sign of its θ.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from pbayes._arrays import Floats, Integers
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.classes import count_targets

RIDGE = 0.01  # as from a normal prior on θ with deviation 10
#: Each further term in a condition counts its gain at this share, so that short ones come first.
_DISCOUNT = 0.65
#: Between two lists of one length, each further term must lower the divergence by this factor.
_PRICE_OF_A_TERM = 1.06
#: A patch restates another if their rows are this strongly correlated, either way.
_RESTATING = 0.93
_MOST_TERMS = 4
_FEWEST_FOR_AN_INTERCEPT = 5
#: A later round's list is taken only if it is clearly better, as near ties go by the seed.
_CLEARLY_BETTER = 0.85
_SHORTLIST, _WIDTH, _CLASSES_AT_ONCE = 60, 40, 3
#: A patch must gain this many nats for each row, or this many in all.
_SMALLEST_GAIN, _SMALLEST_TOTAL_GAIN = 2e-4, 0.05

#: A condition, as ascending positions among the terms.
Terms = tuple[int, ...]


class Teacher(NamedTuple):
    """What to imitate, and through which outcome.

    Attributes
    ----------
    outcome
        The compact model's. It has a score for each of its outputs, and θ is in its units.
    expected, start, weight
        For each row: the prediction to imitate, what the row starts from, and its weight.
    """

    outcome: Outcome
    expected: Floats
    start: Floats
    weight: Floats


class Candidates(NamedTuple):
    """The terms from which conditions are made.

    Attributes
    ----------
    meets
        Terms by rows.
    length
        As how many plain terms each one counts.
    side
        For a threshold on a column with gaps, a number for the column that is negative below the
        threshold and positive above it. Zero for other terms.
    sign
        1 or -1 for a term with which θ must not be negative or not positive, and else 0.
    may_interact
        Whether some terms may stand in one condition. By default any may.
    """

    meets: NDArray[np.bool_]
    length: Floats
    side: Integers
    sign: Integers
    may_interact: Callable[[Terms], bool] | None = None


class _Student:
    """A set of patches, kept near its best θ by Newton steps while patches come and go."""

    def __init__(self, terms: Candidates, teacher: Teacher, dtype: Any = np.float32) -> None:
        # With the rows innermost in memory, sums over a few classes are several times quicker.
        self.teacher = Teacher(teacher.outcome, *map(np.asfortranarray, teacher[1:]))
        self.meets, self._length, self._side, self._sign, self._may_interact = terms
        self.discount, self.n_kept, self._dtype = _DISCOUNT, 0, dtype
        self.n_targets = count_targets(teacher.outcome.n_outputs)
        self.least_gain = min(_SMALLEST_GAIN * teacher.weight.sum(), _SMALLEST_TOTAL_GAIN)
        self.adopt([], np.zeros(0, np.intp), np.zeros(0))

    def keep_an_intercept(self) -> None:
        """Start with the patch that always holds, and never drop it."""
        self.n_kept = 1
        self.adopt([()], np.zeros(1, np.intp), np.zeros(1))

    def covers(self, conditions: Sequence[Terms]) -> NDArray[np.float32]:
        """Which rows meet each condition."""
        rows = [self.meets[list(terms)].all(axis=0) for terms in conditions]
        return np.array(rows, np.float32).reshape(len(conditions), self.meets.shape[1])

    def excess(self, conditions: Sequence[Terms]) -> Floats:
        """By how much each condition is longer than one plain term."""
        return np.array(
            [max(sum(self._length[term] for term in each) - 1, 0) for each in conditions]
        )

    def signs(self, conditions: Sequence[Terms]) -> Integers:
        """The sign that each condition's θ must have, or 0 if it is free."""
        of_term = self._sign.tolist()
        return np.sign(np.array([sum(of_term[term] for term in each) for each in conditions], int))

    def extension_signs(self, parents: Sequence[Terms]) -> Floats:
        """The `signs` of each parent with each term added, or NaN where that is forbidden."""
        of_parent = self.signs(parents)[:, None]
        signs = np.where(of_parent * self._sign < 0, np.nan, np.sign(of_parent + self._sign))
        for of_terms, parent in zip(signs, parents, strict=True):
            # A second threshold on the same side says nothing, and would evade `_hides_a_gap`.
            of_terms[np.isin(self._side, [side for side in self._side[list(parent)] if side])] = (
                np.nan
            )
            if self._may_interact:
                of_terms[[not self._may_interact((*parent, t)) for t in range(len(of_terms))]] = (
                    np.nan
                )
        return signs

    def _predict(self, theta: Floats) -> Floats:
        outcome = self.teacher.outcome
        effects = np.eye(outcome.n_outputs)[self.target].T * theta
        scores = (effects.astype(self._dtype) @ self._covered).T
        in_units = outcome.origins + outcome.units * scores
        return outcome.expected(self.teacher.start, in_units, np.zeros(0))

    def loss(self, theta: Floats) -> float:
        """The objective."""
        divergence = self.teacher.outcome.divergence(self.teacher.expected, self._predict(theta))
        return float(RIDGE / 2 * theta @ theta + self.teacher.weight @ divergence)

    def _curvature(self, covers: NDArray[np.float32], target: Integers) -> Floats:
        """The second derivatives between these patches and the chosen ones."""
        within = (covers * self._curvatures.T[target]) @ self._covered.T
        if self.n_targets == 1:
            return within.astype(float)
        # Several scores are those of a softmax, where two of them have the curvature −p q.
        proba = np.ascontiguousarray(self._expected.T, self._dtype)
        theirs = covers * (proba * self.teacher.weight.astype(self._dtype))[target]
        between = -theirs @ (self._covered * proba[self.target]).T
        return np.where(target[:, None] == self.target, within, between).astype(float)

    def adopt(self, conditions: list[Terms], target: Integers, theta: Floats) -> None:
        """Take these patches, and settle their θ roughly."""
        self.conditions, self.target, self.theta = conditions, target, theta
        self._signs = self.signs(conditions)
        self._covered = self.covers(conditions).astype(self._dtype, copy=False)
        self.settle(2e-3, self.least_gain / 100, most_steps=20)

    def settle(self, relative: float, absolute: float, most_steps: int) -> bool:
        """Take Newton steps until one promises less than these tolerances. Return if one did."""
        outcome, wanted, _, weight = self.teacher
        for _ in range(most_steps):
            self._expected = self._predict(self.theta)
            self._slopes, self._curvatures = (
                np.asfortranarray(weight[:, None] * each, self._dtype)
                for each in outcome.slopes(wanted, self._expected)
            )
            slope = (self._covered * self._slopes.T[self.target]).sum(axis=1, dtype=float)
            slope -= RIDGE * self.theta
            curvature = self._curvature(self._covered, self.target)
            # The last term outweighs the rounding, which could make the matrix indefinite.
            ridge = RIDGE + 100 * np.finfo(self._dtype).eps * np.abs(np.diag(curvature))
            self.inverse = np.linalg.inv(curvature + np.diag(ridge))
            step, before = self.inverse @ slope, self.loss(self.theta)
            if (self._signs * (self.theta + step) < 0).any():
                step = self._bounded_step(curvature + np.diag(ridge), step)
            if slope @ step < relative * before + absolute:
                return True
            for _ in range(30):
                if self.loss(self.theta + step) <= before:
                    break
                step /= 2
            self.theta = self.theta + step
        return False

    def _bounded_step(self, curvature: Floats, free_step: Floats) -> Floats:
        """The best step by Newton's quadratic among those that leave each θ its sign."""
        root = np.linalg.cholesky(curvature).T
        bounds = np.where(self._signs > 0, 0, -np.inf), np.where(self._signs < 0, 0, np.inf)
        best = lsq_linear(root, root @ (self.theta + free_step), bounds, method="bvls").x
        return self._within_bounds(best) - self.theta

    def _within_bounds(self, theta: Floats) -> Floats:
        return np.where(self._signs * theta < 0, 0, theta)

    def slopes(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each row's slope and curvature, for each score that can get a patch."""
        return self._slopes[:, : self.n_targets], self._curvatures[:, : self.n_targets]

    def grow(self, conditions: Sequence[Terms], covers: NDArray[np.float32]) -> bool:
        """Add the candidate that would gain the most once all are refitted, if any gains."""
        slope, curvature = np.hsplit(covers @ np.hstack(self.slopes()), 2)
        slope[self.signs(conditions)[:, None] * slope < 0] = 0
        worth = self.discount ** self.excess(conditions)
        alone = (worth[:, None] * slope**2 / (curvature + RIDGE)).ravel()
        best_alone = np.sort(np.argsort(-alone, kind="stable")[:_SHORTLIST])
        which, target = np.divmod(best_alone, self.n_targets)

        shared = self._curvature(covers[which], target)
        own = curvature[which, target] - ((shared @ self.inverse) * shared).sum(axis=1)
        # Newton's estimate is far too high for rows that are confidently wrong, so bound its step.
        size = np.abs(slope[which, target])
        gain = worth[which] * size * np.minimum(size / (np.maximum(own, 0) + RIDGE), 4) / 2
        gain[self._restates(covers[which], target)] = 0
        gain[self._hides_a_gap([conditions[i] for i in which], target)] = 0
        best = np.argmax(gain > 0.99 * gain.max())  # of near ties, the first and so the plainest
        if gain[best] < self.least_gain / 10:
            return False
        chosen = [*self.conditions, conditions[which[best]]]
        self.adopt(chosen, np.append(self.target, target[best]), np.append(self.theta, 0))
        return True

    def _restates(self, covers: NDArray[np.float32], target: Integers) -> NDArray[np.bool_]:
        share = (self.teacher.weight / self.teacher.weight.sum()).astype(np.float32)
        new, old = covers @ share, self._covered @ share
        covariance = (covers * share) @ self._covered.T - np.outer(new, old)
        variances = np.outer(new * (1 - new), old * (1 - old))
        is_alike = (covariance**2 > _RESTATING**2 * variances) & (variances > 1e-9)
        is_alike |= np.outer(new, old) > 1 - 1e-5
        return (is_alike & (target[:, None] == self.target)).any(axis=1)

    def _hides_a_gap(self, conditions: Sequence[Terms], target: Integers) -> NDArray[np.bool_]:
        """Which are a lone threshold that faces the other way than a chosen one on its column.

        Such a pair can pull the same way on both sides, to say what only a rule on gaps should.
        """
        new, old = (
            np.array([self._side[each[0]] if len(each) == 1 else 0 for each in some], int)
            for some in (conditions, self.conditions)
        )
        return ((new[:, None] == -old) & (old != 0) & (target[:, None] == self.target)).any(axis=1)

    def prune(self, most_loss: float) -> bool:
        """Drop the patch that the others can best make up for, unless that loses too much."""
        worth = self.discount ** self.excess(self.conditions)
        before, tries = self.loss(self.theta), []
        # Newton's estimate is far too low for a patch that decides its rows, so it only shortlists.
        estimate = worth * self.theta**2 / np.diag(self.inverse)
        for gone in self.n_kept + np.argsort(estimate[self.n_kept :])[:8]:
            is_kept = np.arange(len(self.theta)) != gone
            made_up = self.theta - self.theta[gone] * self.inverse[gone] / self.inverse[gone, gone]
            for theta in (self._within_bounds(made_up) * is_kept, self.theta * is_kept):
                tries.append((worth[gone] * (self.loss(theta) - before), is_kept, theta))
        if not tries:
            return False
        _, is_kept, theta = min(tries, key=lambda each: each[0])
        if self.loss(theta) - before > most_loss:
            return False
        self.adopt(list(compress(self.conditions, is_kept)), self.target[is_kept], theta[is_kept])
        return True


def _candidates(student: _Student, terms: NDArray[np.float32]) -> list[Terms]:
    """Every term, and the longer conditions that a beam search finds where the student errs."""
    slopes, curvatures = student.slopes()
    classes = np.argsort(-np.abs(slopes).sum(axis=0))[:_CLASSES_AT_ONCE]
    both = np.hstack([slopes[:, classes], curvatures[:, classes]]).T
    worth = _DISCOUNT ** student.excess([(term,) for term in range(len(terms))])

    def best_extensions(parents: list[Terms]) -> list[Terms]:
        sums = (student.covers(parents) * both[:, None]).reshape(-1, terms.shape[1]) @ terms.T
        slope, curvature = sums.reshape(2, len(classes), len(parents), -1)
        signs = student.extension_signs(parents)
        gain = (slope**2 * (signs * slope >= 0) / (curvature + RIDGE)).max(axis=0) * worth
        # Each parent offers a few, or the best one's near twins would fill the beam.
        offers = np.argsort(-gain, axis=1, kind="stable")[:, : max(4, _WIDTH // len(parents))]
        ranked = np.argsort(-np.take_along_axis(gain, offers, 1).ravel(), kind="stable")
        pairs = zip(ranked // offers.shape[1], offers.ravel()[ranked].tolist(), strict=True)
        longer = (
            tuple(sorted({*parents[i], term}))
            for i, term in pairs
            if term not in parents[i] and not np.isnan(signs[i, term])
        )
        return list(dict.fromkeys(longer))

    found = [(), *((term,) for term in range(len(terms)))]
    own = list(dict.fromkeys(student.conditions))
    parts = [part for each in own if each for part in combinations(each, len(each) - 1)]
    found += parts
    beam: list[Terms] = [()]
    for length in range(_MOST_TERMS):
        known = [each for each in [*own, *parts] if len(each) == length][-_WIDTH:]
        if parents := list(dict.fromkeys([*beam[:_WIDTH], *known])):
            beam = best_extensions(parents)
            found += beam
    return sorted(dict.fromkeys(found), key=lambda each: (len(each), each))


def choose_patches(
    candidates: Candidates, teacher: Teacher, n_patches: int
) -> tuple[list[Terms], Integers, Floats]:
    """The condition, the score and a first θ of at most ``n_patches`` patches.

    A round adds patches greedily, takes too many, and drops the weakest, which undoes choices that
    later ones made needless. Every other round grants short conditions no favour, and so can find a
    list that is far better only once all its long ones are in place.
    """
    student, terms = _Student(candidates, teacher), candidates.meets.astype(np.float32)
    # Beside an intercept, a condition and its opposite are one rule, and not two rivals.
    # An amount always needs one, to hold its origin.
    is_amount = teacher.outcome.n_outputs == 1
    if is_amount or (student.n_targets == 1 and n_patches >= _FEWEST_FOR_AN_INTERCEPT):
        student.keep_an_intercept()

    def grow_to(size: int) -> None:
        while (count := len(student.theta)) < size:
            conditions = _candidates(student, terms) if len(terms) else [()]
            covers = student.covers(conditions)
            for _ in range(min(size - count, 2 + count // 3)):
                if not student.grow(conditions, covers):
                    break
            if len(student.theta) == count:
                return

    best: Any = (np.inf,)
    for number in range(5 if n_patches <= 15 else 2 if n_patches <= 50 else 1):
        student.discount = 1.0 if number % 2 else _DISCOUNT
        grow_to(n_patches + max(16, n_patches // 4))
        while student.prune(np.inf if len(student.theta) > n_patches else student.least_gain):
            pass
        excess = student.excess(student.conditions).sum() * min(1, 10 / n_patches)
        cost = max(student.loss(student.theta), 0) * _PRICE_OF_A_TERM**excess
        if cost < _CLEARLY_BETTER * best[0]:
            best = (cost, student.conditions, student.target, student.theta)
    return best[1:]


def fit_patches(
    candidates: Candidates,
    conditions: list[Terms],
    target: Integers,
    theta: Floats,
    teacher: Teacher,
) -> tuple[Floats, bool]:
    """The θ that minimise the objective, by Newton's method in float64, and if it converged."""
    student = _Student(candidates, teacher, np.float64)
    student.adopt(conditions, target, theta)
    converged = student.settle(0, 1e-12 * teacher.weight.sum(), most_steps=100)
    return student.theta, converged
