"""The constants of the model of a crowd, which `pbayes.exact.voting.crowd_model` states."""

import math
from typing import NamedTuple

import numpy as np

from pbayes._arrays import Floats

#: The places, in a style, of knowing the class, of erring like the crowd, and of the habits.
KNOWS, ERRS, HABITS = 0, 1, slice(2, None)

#: Each class starts with this many items. Where items have one or two answers, an answer that is
#: common may be a common class or a common habit, and the data cannot tell. This leans towards the
#: habit, as a majority vote does.
ITEMS_OF_EACH_CLASS = 5.0
#: Each of the crowd's errors starts with this count.
EACH_ERROR = 1.0
#: The mix of classes that a voter gets starts with this many items of the crowd's own mix.
ITEMS_OF_EACH_VOTER = 5.0
#: The weight of who answered is uniform up to this. At 1 it is taken at face value, and more makes
#: up for the noise in the vote.
MOST_ROUTING = 1.5
#: In fitting the looks' prior, an item's vote counts as this share of a label. That decides the
#: matter where the answers cannot, as among rules that each name one class.
VOTE_WEIGHT = 0.05
#: A voter is taken for a rule only if chance would make one like it less often than this.
RULE_BY_CHANCE = 0.01
#: The mix of classes that a rule gets also starts with this many items of the class that it names.
ITEMS_OF_EACH_RULE = 3.0

#: The correlations among an item's answers that are tried. They lie closer where they are small.
CORRELATIONS = tuple((0.075 * step) ** 2 for step in range(13))
#: Their prior falls by a factor of e with each step of this size.
USUAL_CORRELATION = 0.1
#: A few answers cannot show a correlation, so for an item with n of them this, over n, is added.
UNSEEN_CORRELATION = 0.1
#: The share of misleading items is expected to be the first, plus the second times the correlation.
FEWEST_MISLEADING, MISLEADING_BY_CORRELATION = 0.01, 0.2
#: That expectation counts as this many labels.
MISLEADING_STRENGTH = 10.0
#: The classes that hide behind each look start with this many misleading items.
DISGUISE_STRENGTH = 2.0


class LogNormal(NamedTuple):
    """The prior of ``least`` plus a number whose logarithm is normal."""

    least: float
    centre: float
    spread: float


#: The true correlation over that which the answers show. A mistake that all share does not show.
SCALE = LogNormal(0.0, math.log(1.5), 0.5)
#: Neither strength can vanish, or one answer would tell all about its voter.
STRENGTH = LogNormal(2.0, math.log(8), 1.5)
STYLE_STRENGTH = LogNormal(3.0, math.log(2), 1.0)


def usual_style_counts(n_classes: int) -> Floats:
    """The Dirichlet counts of the crowd's usual style.

    The lead of knowing says that voters tend to be right. Nothing in unlabelled answers can say
    so, and without it the classes could swap their names. The habits share a count of two, so
    that the lead holds among many classes too.

    >>> usual_style_counts(4).tolist()
    [4.0, 1.0, 0.5, 0.5, 0.5, 0.5]
    """
    return np.append([4.0, 1.0], np.full(n_classes, 2 / n_classes))
