"""What the patch paper claims, in our words, and the rule by which each claim is judged."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product

from pbayes._arrays import Floats
from pbayes.experiments.papers import printed
from pbayes.experiments.papers.claims import Check, Claim, Finding, mean_check
from pbayes.experiments.papers.patch_experiment import CURVE_SETS, Measured
from pbayes.experiments.papers.patch_tables import ratio_and_se

#: Errors closer than this many points count as alike, and so do error ratios closer than this.
MARGIN, RATIO_MARGIN = 1, 0.05

_PATCHES = ("PL1", "PL2")
_SMALL_PERCENT = 3


def judge(found: Measured) -> list[Finding]:
    """Judge each claim with the paper's logistic regression, and again with the tuned one."""

    def tuned(results: dict[str, dict[str, Floats]]) -> dict[str, dict[str, Floats]]:
        return {name: methods | {"Lg": methods["Lg tuned"]} for name, methods in results.items()}

    settings = {
        "Lg": found,
        "Lg tuned": replace(found, errors=tuned(found.errors), curves=tuned(found.curves)),
    }
    findings = [claim.judge(settings) for claim in _CLAIMS]
    return [*findings, _ARITHMETIC.judge({"Lg": printed.ERRORS})]


def _gap(found: Measured, name: str, worse: str, better: str) -> Floats:
    return found.curves[name][worse] - found.curves[name][better]


def _nb_trails(found: Measured) -> Iterator[Check]:
    for name, other in product(CURVE_SETS, ("Lg", *_PATCHES)):
        yield mean_check(f"{name}: NB − {other}", _gap(found, name, "NB", other).mean(axis=1))


def _wide_range(name: str, found: Measured) -> Iterator[Check]:
    means = {method: runs.mean(axis=0) for method, runs in found.curves[name].items()}
    for size, percent in enumerate(found.percents):
        rival = min((means[method][size], method) for method in ("NB", "Lg"))[1]
        own = max((means[method][size], method) for method in _PATCHES)[1]
        gap = _gap(found, name, rival, own)[:, size]
        yield mean_check(f"{name} at {percent:.2g}%: {rival} − {own}", gap)


def _small_samples(found: Measured) -> Iterator[Check]:
    for name, rival, own in product(CURVE_SETS, ("NB", "Lg"), _PATCHES):
        gap = _gap(found, name, rival, own)[:, found.percents < _SMALL_PERCENT]
        yield mean_check(f"{name}: {rival} − {own}", gap.mean(axis=1))


def _alike_at_last(name: str, methods: tuple[str, ...], found: Measured) -> Iterator[Check]:
    for one, other in combinations(methods, 2):
        gap = _gap(found, name, one, other)[:, -1]
        yield mean_check(f"{name}: {one} − {other}", gap, -MARGIN, MARGIN)


def _pl1_trails(found: Measured) -> Iterator[Check]:
    for other in ("PL2", "Lg"):
        yield mean_check(f"kr-vs-kp: PL1 − {other}", _gap(found, "kr-vs-kp", "PL1", other)[:, -1])


def _pairs_help(found: Measured) -> Iterator[Check]:
    for name, errors in found.errors.items():
        if name != "zoo" and (errors["PL1"].any() or errors["PL2"].any()):
            yield mean_check(f"{name}: PL1 − PL2", errors["PL1"] - errors["PL2"])


def _ratio_lead(own: str, rivals: tuple[str, ...], low: float, found: Measured) -> Iterator[Check]:
    for rival in rivals:
        gaps = {name: errors[rival] - errors[own] for name, errors in found.errors.items()}
        yield Check(f"ratio of {rival} − {own}", *ratio_and_se(gaps), low, math.inf)


def _lg_wins(found: Measured) -> Iterator[Check]:
    for name, errors in found.errors.items():
        own = min((errors[method].mean(), method) for method in _PATCHES)[1]
        yield mean_check(f"{name}: {own} − Lg", errors[own] - errors["Lg"])


def _printed_ratios(found: Measured) -> Iterator[Check]:
    for own in _PATCHES:
        gaps = {name: printed.ERRORS[name][own] - found.errors[name][own] for name in found.errors}
        yield Check(f"printed ratio − {own}'s", *ratio_and_se(gaps), -RATIO_MARGIN, math.inf)


def _last_row(errors: dict[str, dict[str, float]]) -> Iterator[Check]:
    for method, ratio in printed.RATIOS.items():
        gap = printed.error_ratio({name: row[method] for name, row in errors.items()}) - ratio
        yield Check(f"{method}: its column's ratio − the printed one", gap, 0, -0.01, 0.01)


_ARITHMETIC = Claim(
    "last-row",
    "The last row of Table 1 is the error ratio of the printed errors",
    "Each is within 0.01",
    _last_row,
)

_CLAIMS: tuple[Claim[Measured], ...] = (
    Claim(
        "nb-trails",
        "Naive Bayes is the least accurate method on the learning curves",
        "On both sets, its mean error over the sizes is above those of Lg, PL1 and PL2",
        _nb_trails,
    ),
    *(
        Claim(
            f"wide-range-{name}",
            f"On {name}, patch learning leads over a wide range of training sizes",
            "At half of the sizes or more, the worse of PL1 and PL2 beats the better of NB and Lg",
            partial(_wide_range, name),
            needs="half",
        )
        for name in CURVE_SETS
    ),
    Claim(
        "small-samples",
        "With few training rows, patch learning beats NB and Lg",
        f"On both sets, PL1 and PL2 beat both in the mean over the sizes under {_SMALL_PERCENT}%",
        _small_samples,
    ),
    Claim(
        "vote-converges",
        "With many rows of vote, PL1, PL2 and Lg do alike",
        f"At 90%, each two are within {MARGIN} point",
        partial(_alike_at_last, "vote", (*_PATCHES, "Lg")),
    ),
    Claim(
        "pl2-meets-lg",
        "With many rows of kr-vs-kp, PL2 and Lg do alike",
        f"At 90%, they are within {MARGIN} point",
        partial(_alike_at_last, "kr-vs-kp", ("PL2", "Lg")),
    ),
    Claim(
        "pl1-trails",
        "With many rows of kr-vs-kp, both beat PL1",
        "At 90%, PL1 has the higher error",
        _pl1_trails,
    ),
    Claim(
        "pairs-help",
        "PL2 beats PL1 on every set but zoo",
        "It has the lower error on each other set where either errs",
        _pairs_help,
    ),
    Claim(
        "pl1-competes",
        "PL1 matches or beats the standard methods",
        f"Its error ratio is less than {RATIO_MARGIN} above those of NB, AODE and Lg",
        partial(_ratio_lead, "PL1", ("NB", "AODE", "Lg"), -RATIO_MARGIN),
    ),
    Claim(
        "pl2-best",
        "PL2 is the best method on average",
        "Its error ratio is below those of NB, AODE, Lg and PL1",
        partial(_ratio_lead, "PL2", ("NB", "AODE", "Lg", "PL1"), 0),
    ),
    Claim(
        "lg-sometimes-wins",
        "Lg beats patch learning on some sets",
        "On one set or more, it has a lower error than the better of PL1 and PL2",
        _lg_wins,
        needs="one",
    ),
    Claim(
        "printed-ratios",
        "PL1 and PL2 are as accurate as Table 1 says",
        f"Their error ratios are less than {RATIO_MARGIN} above the printed ones",
        _printed_ratios,
    ),
)
