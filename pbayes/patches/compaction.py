"""Project any classifier's probabilities onto a few patches: choose them, then fit them together.

The objective is Σ wᵢ KL(teacherᵢ ‖ softmax(startᵢ + the θ of the patches that cover row i)), plus
a slight ridge that keeps overlapping patches from cancelling at huge sizes.
"""

from collections.abc import Sequence
from itertools import combinations, compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.special import entr, log_softmax, softmax

from pbayes._arrays import Floats, Integers, bucket, padded
from pbayes._jax import computing
from pbayes.model.patches import count_targets
from pbayes.patches.projection import minimise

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
    """The probabilities to imitate, the scores to start from, and each row's weight."""

    proba: Any
    start: Any
    weight: Any


class _Student:
    """A set of patches, kept near its best θ by Newton steps while patches come and go."""

    def __init__(self, meets: NDArray[np.bool_], length: Floats, teacher: Teacher) -> None:
        # With the rows innermost in memory, sums over a few classes are several times quicker.
        teacher = Teacher(*map(np.asfortranarray, teacher))
        self.meets, self._length, self.teacher = meets, length, teacher
        self.discount, self.n_kept = _DISCOUNT, 0
        self.n_targets = count_targets(teacher.proba.shape[1])
        self.least_gain = min(_SMALLEST_GAIN * teacher.weight.sum(), _SMALLEST_TOTAL_GAIN)
        self._entropy = teacher.weight @ entr(teacher.proba).sum(axis=1)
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

    def _scores(self, theta: Floats) -> Floats:
        effects = np.eye(self.teacher.proba.shape[1], dtype=np.float32)[self.target]
        return self.teacher.start + ((effects.T * theta.astype(np.float32)) @ self._covered).T

    def loss(self, theta: Floats) -> float:
        """The objective."""
        fit = self.teacher.proba * log_softmax(self._scores(theta), axis=1)
        return RIDGE / 2 * theta @ theta - self.teacher.weight @ fit.sum(axis=1) - self._entropy

    def _curvature(self, covers: NDArray[np.float32], target: Integers) -> Floats:
        """The second derivatives between these patches and the chosen ones."""
        proba = np.ascontiguousarray(self.proba.T, np.float32)
        theirs = covers * (proba * self.teacher.weight.astype(np.float32))[target]
        if len(proba) == 2:  # every patch is for the first class
            return ((theirs * proba[1]) @ self._covered.T).astype(float)
        within = (target[:, None] == self.target) * (theirs @ self._covered.T)
        return (within - theirs @ (self._covered * proba[self.target]).T).astype(float)

    def adopt(self, conditions: list[Terms], target: Integers, theta: Floats) -> None:
        """Take these patches, and settle their θ."""
        self.conditions, self.target, self.theta = conditions, target, theta
        self._covered = self.covers(conditions)
        for _ in range(20):
            self.proba = softmax(self._scores(self.theta), axis=1)
            self.residual = self.teacher.weight[:, None] * (self.teacher.proba - self.proba)
            slope = (self._covered * self.residual.T[target]).sum(axis=1) - RIDGE * self.theta
            curvature = self._curvature(self._covered, target)
            # The last term outweighs float32's rounding, which could make the matrix indefinite.
            ridge = np.diag(RIDGE + 1e-5 * np.abs(np.diag(curvature)))
            self.inverse = np.linalg.inv(curvature + ridge)
            step, before = self.inverse @ slope, self.loss(self.theta)
            if slope @ step < 2e-3 * before + self.least_gain / 100:
                return
            for _ in range(30):
                if self.loss(self.theta + step) <= before:
                    break
                step /= 2
            self.theta = self.theta + step

    def slopes(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each row's slope and curvature, for each class that can get a patch."""
        spread = self.teacher.weight[:, None] * self.proba * (1 - self.proba)
        targets = slice(self.n_targets)
        return self.residual[:, targets].astype(np.float32), spread[:, targets].astype(np.float32)

    def grow(self, conditions: Sequence[Terms], covers: NDArray[np.float32]) -> bool:
        """Add the candidate that would gain the most once all are refitted, if any gains."""
        slope, bend = np.hsplit(covers @ np.hstack(self.slopes()), 2)
        worth = self.discount ** self.excess(conditions)
        alone = (worth[:, None] * slope**2 / (bend + RIDGE)).ravel()
        best_alone = np.sort(np.argsort(-alone, kind="stable")[:_SHORTLIST])
        which, target = np.divmod(best_alone, self.n_targets)

        shared = self._curvature(covers[which], target)
        own = bend[which, target] - ((shared @ self.inverse) * shared).sum(axis=1)
        # Newton's estimate is far too high for rows that are confidently wrong, so bound its step.
        pull = np.abs(slope[which, target])
        gain = worth[which] * pull * np.minimum(pull / (np.maximum(own, 0) + RIDGE), 4) / 2
        gain[self._restates(covers[which], target)] = 0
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

    def prune(self, most_loss: float) -> bool:
        """Drop the patch that the others can best make up for, unless that loses too much."""
        worth = self.discount ** self.excess(self.conditions)
        before, tries = self.loss(self.theta), []
        # Newton's estimate is far too low for a patch that decides its rows, so it only shortlists.
        estimate = worth * self.theta**2 / np.diag(self.inverse)
        for gone in self.n_kept + np.argsort(estimate[self.n_kept :])[:8]:
            is_kept = np.arange(len(self.theta)) != gone
            made_up = self.theta - self.theta[gone] * self.inverse[gone] / self.inverse[gone, gone]
            for theta in (made_up * is_kept, self.theta * is_kept):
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
    residual, spread = student.slopes()
    classes = np.argsort(-np.abs(residual).sum(axis=0))[:_CLASSES_AT_ONCE]
    both = np.hstack([residual[:, classes], spread[:, classes]]).T
    worth = _DISCOUNT ** student.excess([(term,) for term in range(len(terms))])

    def best_extensions(parents: list[Terms]) -> list[Terms]:
        sums = (student.covers(parents) * both[:, None]).reshape(-1, terms.shape[1]) @ terms.T
        slope, bend = sums.reshape(2, len(classes), len(parents), -1)
        gain = (slope**2 / (bend + RIDGE)).max(axis=0) * worth
        # Each parent offers a few, or the best one's near twins would fill the beam.
        offers = np.argsort(-gain, axis=1, kind="stable")[:, : max(4, _WIDTH // len(parents))]
        ranked = np.argsort(-np.take_along_axis(gain, offers, 1).ravel(), kind="stable")
        pairs = zip(ranked // offers.shape[1], offers.ravel()[ranked].tolist(), strict=True)
        longer = (tuple(sorted({*parents[i], term})) for i, term in pairs if term not in parents[i])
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
    meets: NDArray[np.bool_], length: Floats, teacher: Teacher, n_patches: int
) -> tuple[list[Terms], Integers, Floats]:
    """The condition, the class and a first θ of at most ``n_patches`` patches.

    ``meets`` is terms by rows, and ``length`` says as how many plain terms each one counts. A round
    adds patches greedily, takes too many, and drops the weakest, which undoes choices that later
    ones made needless. Every other round grants short conditions no favour, and so can find a list
    that is far better only once all its long ones are in place.
    """
    student, terms = _Student(meets, length, teacher), meets.astype(np.float32)
    # Beside an intercept, a condition and its opposite are one rule, and not two rivals.
    if student.n_targets == 1 and n_patches >= _FEWEST_FOR_AN_INTERCEPT:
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
    covers: NDArray[np.float32], target: Integers, theta: Floats, teacher: Teacher
) -> tuple[Floats, bool]:
    """The θ that minimise the objective, by L-BFGS from ``theta``, and whether it converged."""
    n_patches, n_rows = covers.shape
    height, width = bucket(n_patches), bucket(n_rows)
    teacher = jax.tree.map(lambda values: padded(values, width), teacher)
    covered = padded(covers, height, width, dtype=np.float64)
    with computing(float64=True):
        fitted, converged = _fit(covered, padded(target, height), padded(theta, height), teacher)
        return np.asarray(fitted)[:n_patches], bool(converged)


@jax.jit
def _fit(covers: Array, target: Array, start: Array, teacher: Teacher) -> tuple[Array, ...]:
    classes = jax.nn.one_hot(target, teacher.proba.shape[1])
    spread = covers @ (teacher.weight[:, None] * teacher.proba * (1 - teacher.proba))
    unit = jax.lax.rsqrt((spread * classes).sum(axis=1) + RIDGE)  # evens out the curvatures

    def objective(x: Array) -> Array:
        theta = start + unit * x
        scores = teacher.start + covers.T @ (theta[:, None] * classes)
        cross_entropy = -(teacher.proba * jax.nn.log_softmax(scores)).sum(axis=1)
        return teacher.weight @ cross_entropy + RIDGE / 2 * theta @ theta

    tolerance: Any = 1e-5 * jnp.sqrt(teacher.weight.sum())
    x, converged, _ = minimise(objective, jnp.zeros_like(start), tolerance, most_steps=1000)
    return start + unit * x, converged
