"""Project any classifier's probabilities onto a few patches: choose them, then fit them together.

The objective is Σ wᵢ KL(teacherᵢ ‖ softmax(startᵢ + the θ of the patches that cover row i)), plus
a slight ridge that keeps overlapping patches from cancelling at huge sizes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from pbayes._arrays import Floats, Integers, bucket, padded
from pbayes.patches.projection import minimise

RIDGE = 0.01  # as from a normal prior on θ with deviation 10
_SHORTLIST = 100
_SURPLUS = 1.3
_SMALLEST_GAIN = 1e-7  # nats for each row


class Teacher(NamedTuple):
    """The probabilities to imitate, the scores to start from, and each row's weight."""

    proba: Any
    start: Any
    weight: Any


class _Student:
    """A set of patches, kept near its best θ by Newton steps while patches come and go."""

    def __init__(self, covers: NDArray[np.float32], teacher: Teacher) -> None:
        self.covers, self.teacher = covers, teacher
        self.condition, self.target = np.zeros(0, np.intp), np.zeros(0, np.intp)
        self.theta = np.zeros(0)
        self._settle()

    def _scores(self, theta: Floats) -> Floats:
        effects = theta[:, None] * np.eye(self.teacher.proba.shape[1])[self.target]
        return self.teacher.start + self._covered.T @ effects

    def _loss(self, theta: Floats) -> float:
        fit = self.teacher.proba * log_softmax(self._scores(theta), axis=1)
        return RIDGE / 2 * theta @ theta - self.teacher.weight @ fit.sum(axis=1)

    def _curvature(self, condition: Integers, target: Integers, dtype: Any = np.float64) -> Floats:
        """The second derivatives between these patches and the chosen ones."""
        proba = np.ascontiguousarray(self.proba.T, dtype)
        covered = self._covered.astype(dtype, copy=False)
        theirs = self.covers[condition] * (proba * self.teacher.weight.astype(dtype))[target]
        if len(proba) == 2:  # every patch is for the first class
            return theirs @ (covered * proba[1]).T
        same_class = target[:, None] == self.target
        return same_class * (theirs @ covered.T) - theirs @ (covered * proba[self.target]).T

    def _settle(self) -> None:
        self._covered = self.covers[self.condition].astype(np.float64)
        for _ in range(20):
            self.proba = softmax(self._scores(self.theta), axis=1)
            self.residual = self.teacher.weight[:, None] * (self.teacher.proba - self.proba)
            slope = (self._covered * self.residual.T[self.target]).sum(axis=1) - RIDGE * self.theta
            ridge = RIDGE * np.eye(len(slope))
            self.inverse = np.linalg.inv(self._curvature(self.condition, self.target) + ridge)
            step = self.inverse @ slope
            if slope @ step < 1e-5 * self.teacher.weight.sum():
                return
            before = self._loss(self.theta)
            while self._loss(self.theta + step) > before:
                step /= 2
            self.theta = self.theta + step

    def grow(self, n_targets: int) -> bool:
        """Add the patch that would gain the most once all are refitted, if any gains."""
        spread = self.teacher.weight[:, None] * self.proba * (1 - self.proba)
        both = np.hstack([self.residual[:, :n_targets], spread[:, :n_targets]]).astype(np.float32)
        slope, bend = np.hsplit(self.covers @ both, 2)
        slope[self.condition, self.target] = 0
        alone = (slope**2 / (bend + RIDGE)).ravel()
        condition, target = np.divmod(np.argsort(-alone, kind="stable")[:_SHORTLIST], n_targets)

        shared = self._curvature(condition, target, np.float32)
        own = bend[condition, target] - ((shared @ self.inverse) * shared).sum(axis=1)
        # Newton's estimate is far too high for rows that are confidently wrong, so bound its step.
        pull = np.abs(slope[condition, target])
        gain = pull * np.minimum(pull / (np.maximum(own, 0) + RIDGE), 4) / 2
        best = gain.argmax()
        if gain[best] < _SMALLEST_GAIN * self.teacher.weight.sum():
            return False
        self.condition = np.append(self.condition, condition[best])
        self.target, self.theta = np.append(self.target, target[best]), np.append(self.theta, 0)
        self._settle()
        return True

    def prune(self) -> None:
        """Drop the patch that the others can best make up for."""
        kept = np.arange(len(self.theta)) != np.argmin(self.theta**2 / np.diag(self.inverse))
        self.condition, self.target = self.condition[kept], self.target[kept]
        self.theta = self.theta[kept]
        self._settle()


def choose_patches(
    covers: NDArray[np.float32], teacher: Teacher, n_patches: int
) -> tuple[Integers, Integers, Floats]:
    """The condition, the class and a first θ of at most ``n_patches`` patches.

    ``covers`` is candidate conditions by rows. The search is greedy. It takes too many and then
    drops the weakest, which undoes early choices that later ones have made needless.
    """
    student, n_classes = _Student(covers, teacher), teacher.proba.shape[1]
    while len(student.theta) < _SURPLUS * n_patches:
        if not student.grow(1 if n_classes == 2 else n_classes):
            break
    while len(student.theta) > n_patches:
        student.prune()
    return student.condition, student.target, student.theta


def fit_patches(
    covers: NDArray[np.float32], target: Integers, theta: Floats, teacher: Teacher
) -> tuple[Floats, bool]:
    """The θ that minimise the objective, by L-BFGS from ``theta``, and whether it converged."""
    n_patches, n_rows = covers.shape
    height, width = bucket(n_patches), bucket(n_rows)
    teacher = jax.tree.map(lambda values: padded(values, width), teacher)
    covered = padded(covers, height, width, dtype=np.float64)
    with jax.enable_x64(True):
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
