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


class Strength(NamedTuple):
    """The prior of a strength: ``least`` plus a number whose logarithm is normal."""

    least: float
    centre: float
    spread: float


#: Neither can vanish, or one answer would tell all about its voter.
STRENGTH = Strength(2.0, math.log(8), 1.5)
STYLE_STRENGTH = Strength(3.0, math.log(2), 1.0)


def usual_style_counts(n_classes: int) -> Floats:
    """The Dirichlet counts of the crowd's usual style.

    The lead of knowing says that voters tend to be right. Nothing in unlabelled answers can say
    so, and without it the classes could swap their names.

    >>> usual_style_counts(3).tolist()
    [4.0, 1.0, 1.0, 1.0, 1.0]
    """
    counts = np.ones(2 + n_classes)
    counts[KNOWS] = 4.0
    return counts
