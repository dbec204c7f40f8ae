"""The method as plain Python in exact fractions, sharing no code with the package."""

import math
from collections import Counter
from fractions import Fraction
from itertools import accumulate

import mpmath


def variance(row, ordinal):
    said = [x for x in row if x is not None]
    if not said:
        return Fraction(0)
    if ordinal:
        mean = Fraction(sum(said), len(said))
        return sum((x - mean) ** 2 for x in said) / len(said)
    return 1 - sum(Fraction(count, len(said)) ** 2 for count in Counter(said).values())


def order(rows, ordering, ordinal):
    sign = {"descending": -1, "ascending": 1, "original": 0}[ordering]
    return sorted(range(len(rows)), key=lambda i: sign * variance(rows[i], ordinal))


def places(rows, sequence, n_clusters, ordinal):
    """K (sum before + s / 2) / total for each example of the sequence, at 40 digits."""
    with mpmath.workdps(40):
        squares = [variance(rows[i], ordinal) for i in sequence]
        s = [mpmath.sqrt(mpmath.mpf(v.numerator) / v.denominator) for v in squares]
        if n_clusters >= len(rows) or not any(s):
            s, n_clusters = [mpmath.mpf(1)] * len(rows), min(n_clusters, len(rows))
        ends = list(accumulate(s))
        return [float(n_clusters * (e - x / 2) / ends[-1]) for e, x in zip(ends, s, strict=True)]


def pick(support, row, ties):
    top = max(support.values())
    tied = [c for c, amount in support.items() if amount >= top - 1e-14 * abs(top)]
    backed = [x for x in row if x in tied]
    return backed[0] if ties == "first-member" and backed else min(tied)


class Additive:
    def __init__(self, n, power):
        self.weights, self.power = [0.5] * n, power

    def support(self, row):
        return {
            c: math.fsum(w for w, x in zip(self.weights, row, strict=True) if x == c)
            for c in row
            if c is not None
        }

    def conflicts(self, seen):
        """For each voter that answered, its conflicts, scaled up to the whole cluster."""
        found = {}
        for j in range(len(self.weights)):
            if wrong := [row[j] != target for row, target in seen if row[j] is not None]:
                found[j] = Fraction(sum(wrong), len(wrong)) * len(seen)
        return found

    def learn(self, seen):
        con, n = self.conflicts(seen), len(self.weights)
        mu = sum(con.values()) / len(con)
        for j in con:
            r = self.weights[j]
            self.weights[j] += r * (n - r) / (n - 1) * mu * (mu - con[j]) / len(seen) ** self.power


class Multiplicative(Additive):
    def __init__(self, n, factor):
        self.weights, self.factor = [0.5] * n, factor

    def learn(self, seen):
        con = self.conflicts(seen)
        new = {j: self.weights[j] * self.factor(con[j], len(seen)) for j in con}
        scale = sum(self.weights[j] for j in con) / sum(new.values())
        for j in con:
            self.weights[j] = new[j] * scale


class Beta:
    def __init__(self, n, classes):
        self.right, self.wrong, self.classes = [2] * n, [1] * n, classes

    @property
    def odds(self):
        rivals = max(len(self.classes) - 1, 1)
        return [Fraction(rivals * a, b) for a, b in zip(self.right, self.wrong, strict=True)]

    @property
    def weights(self):
        return [math.log(odds) for odds in self.odds]

    def support(self, row):
        return {
            c: math.prod(odds for odds, x in zip(self.odds, row, strict=True) if x == c)
            for c in self.classes
        }

    def learn(self, seen):
        for row, target in seen:
            for j, x in enumerate(row):
                if x is not None:
                    (self.right if x == target else self.wrong)[j] += 1


class Dirichlet:
    def __init__(self, n, classes):
        self.classes, self.targets = classes, Counter(classes)
        self.rows = [{c: Counter([*classes, c]) for c in classes} for _ in range(n)]

    def chance(self, j, target, said):
        return Fraction(self.rows[j][target][said], self.rows[j][target].total())

    @property
    def weights(self):
        return [
            sum(self.targets[c] * self.chance(j, c, c) for c in self.classes) / self.targets.total()
            for j in range(len(self.rows))
        ]

    def support(self, row):
        return {
            c: self.targets[c]
            * math.prod(self.chance(j, c, x) for j, x in enumerate(row) if x is not None)
            for c in self.classes
        }

    def learn(self, seen):
        for row, target in seen:
            self.targets[target] += 1
            for j, x in enumerate(row):
                if x is not None:
                    self.rows[j][target][x] += 1


RULES = {
    "bounded": lambda n, classes: Additive(n, power=2),
    "paper": lambda n, classes: Additive(n, power=1),
    "weighted-majority": lambda n, classes: Multiplicative(n, lambda con, size: 0.5**con),
    "hedge": lambda n, classes: Multiplicative(n, lambda con, size: math.exp(-con / size)),
    "beta": Beta,
    "dirichlet": Dirichlet,
}


def dynamics(rows, cluster, n_clusters, labels, rule, classes, ties="first-member"):
    """The decisions, and the weights before each cluster and after the last."""
    learner = RULES[rule](len(rows[0]), list(classes))
    decisions, history = [None] * len(rows), [list(learner.weights)]
    for k in range(n_clusters):
        seen = []
        for i, row in enumerate(rows):
            if cluster[i] == k and any(x is not None for x in row):
                decisions[i] = pick(learner.support(row), row, ties)
                target = decisions[i] if labels is None else labels[i]
                if target is not None:
                    seen.append((row, target))
        if seen:
            learner.learn(seen)
        history.append(list(learner.weights))
    return decisions, [[float(w) for w in row] for row in history]
