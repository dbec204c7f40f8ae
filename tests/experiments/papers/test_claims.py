import math

import numpy as np
import pytest
from scipy import stats

from pbayes.experiments.papers.claims import Check, Claim, mean_check

HOLDS, UNCLEAR, FAILS = Check("a", 3, 1), Check("b", 1, 1), Check("c", -3, 1)


@pytest.mark.parametrize(
    ("estimate", "se", "low", "high", "verdict"),
    [
        (0.5, 0.2, -1, 1, "holds"),
        (0.7, 0.2, -1, 1, "unclear"),
        (0, 2, -1, 1, "unclear"),  # no evidence of a difference is not evidence of none
        (1.3, 0.2, -1, 1, "unclear"),
        (1.5, 0.2, -1, 1, "does not hold"),
        (-1.5, 0.2, -1, 1, "does not hold"),
        (0, 0, 0, math.inf, "does not hold"),  # an exact tie is no lead
        (math.nan, 1, 0, math.inf, "unclear"),
    ],
)
def test_a_check_needs_its_whole_interval_on_one_side(estimate, se, low, high, verdict):
    assert Check("gap", estimate, se, low, high).verdict == verdict


def test_the_standard_error_is_that_of_a_paired_t_test():
    rng = np.random.default_rng(0)
    one = rng.normal(size=20)
    other = one + rng.normal(0.1, 0.1, size=20)
    check = mean_check("gap", other - one)
    assert check.estimate / check.se == pytest.approx(stats.ttest_rel(other, one).statistic)


@pytest.mark.parametrize(
    ("checks", "needs", "verdict"),
    [
        ([HOLDS, HOLDS], "all", "holds"),
        ([UNCLEAR, HOLDS], "all", "unclear"),
        ([FAILS, UNCLEAR, HOLDS], "all", "does not hold"),
        ([FAILS, UNCLEAR, HOLDS], "half", "unclear"),
        ([FAILS, HOLDS, FAILS, HOLDS], "half", "holds"),
        ([FAILS, HOLDS, FAILS], "half", "does not hold"),
        ([FAILS, HOLDS, FAILS], "one", "holds"),
        ([FAILS, UNCLEAR], "one", "unclear"),
    ],
)
def test_a_claim_follows_its_checks_in_the_first_setting(checks, needs, verdict):
    finding = Claim("name", "", "", list, needs).judge({"first": checks, "other": [FAILS]})
    assert finding.evidence.verdict == verdict
    assert finding.by_setting["other"].verdict == "does not hold"
