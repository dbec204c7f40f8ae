"""The numbers that the papers print. They are compared with results, and never part of one."""

from collections.abc import Mapping

import numpy as np

_METHODS = ("NB", "AODE", "PL1", "PL2", "Lg")

#: The patch paper's Table 1: error in percent, by data set and method.
ERRORS = {
    name: dict(zip(_METHODS, row, strict=True))
    for name, row in {
        "audiology": (26.6, 26.6, 19.1, 16.4, 17.3),
        "hepatitis": (17.5, 16.8, 18.1, 16.8, 22.7),
        "kr-vs-kp": (12.1, 8.8, 5.4, 2.9, 2.5),
        "mushroom": (4.2, 0.05, 0.05, 0.0, 0.0),
        "primary-tumor": (49.9, 50.4, 53.4, 54.3, 55.1),
        "splice": (4.7, 3.9, 3.6, 3.6, 9.0),
        "vote": (9.9, 5.7, 3.9, 3.2, 3.9),
        "zoo": (6.8, 4.9, 2.8, 3.8, 5.8),
    }.items()
}

#: Its last row, which should be the `error_ratio` of each column.
RATIOS = dict(zip(_METHODS, (1.00, 0.73, 0.61, 0.57, 0.64), strict=True))

# fmt: off
#: The voting paper's Table 1: the opinions of four voters on the examples D1 to D15.
OPINIONS = (
    (6, 12, 2, 8), (2, 3, 8, 1), (5, 7, 9, 12), (12, 13, 7, 4), (7, 3, 12, 13),
    (6, 7, 12, 3), (13, 9, 5, 10), (5, 2, 8, 6), (5, 3, 9, 11), (7, 2, 6, 10),
    (13, 4, 2, 1), (8, 7, 2, 8), (5, 5, 5, 5), (4, 5, 5, 7), (3, 8, 13, 2),
)
# fmt: on

#: Its Table 2. For each cluster: the examples' numbers with their disagreements, in sequence,
#: and the running sum at the cluster's end.
CLUSTERS = (
    ({11: 4.74, 15: 4.38}, 9.12),
    ({5: 4.02, 4: 3.67, 1: 3.61}, 20.42),
    ({6: 3.24, 9: 3.16, 7: 2.86, 10: 2.86}, 32.64),
    ({2: 2.69, 3: 2.59, 12: 2.49, 8: 2.17, 14: 1.09, 13: 0.00}, 43.57),
)


def error_ratio(errors: Mapping[str, float]) -> float:
    """The mean over data sets of an error in percent, divided by the printed one of naive Bayes.

    >>> round(error_ratio({name: row["PL1"] for name, row in ERRORS.items()}), 2)
    0.61
    """
    return float(np.mean([error / ERRORS[name]["NB"] for name, error in errors.items()]))
