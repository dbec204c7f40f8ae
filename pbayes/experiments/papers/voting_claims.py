"""What the voting paper claims, in our words, and the rule by which each claim is judged."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pbayes._arrays import Floats
from pbayes.experiments.papers.claims import Check, Claim, Finding, mean_check
from pbayes.experiments.papers.voting_experiment import ORDERS, Trials

#: Accuracies closer than this many points count as equal: a quarter of the paper's largest effect.
MARGIN = 0.5

_OTHERS = [order for order in ORDERS if order != "descending"]


def judge(example: pd.DataFrame, trials: Mapping[str, Trials]) -> list[Finding]:
    """The findings on the worked example, and then those on the experiment in each setting."""
    first = next(iter(trials))
    return [
        *(claim.judge({first: example}) for claim in _ON_THE_EXAMPLE),
        *(claim.judge(trials) for claim in _ON_THE_EXPERIMENT),
    ]


def _differing(example: pd.DataFrame, column: str, printed: str) -> Check:
    count = (example[column] != example[f"printed_{printed}"]).sum()
    return Check(f"rows with another {printed}", float(count), 0, -1, 1)


def _misprint(example: pd.DataFrame, column: str) -> Check:
    gap = (example[column] - example[f"printed_{column}"]).abs().max()
    return Check(f"largest gap in a {column}", float(gap), 0, -0.02, 0.02)


_ON_THE_EXAMPLE: tuple[Claim[pd.DataFrame], ...] = (
    Claim(
        "example-clusters",
        "The example falls into the sequence and the four clusters of Table 2",
        "No row differs under the midpoint cut",
        lambda e: [_differing(e, "example", "example"), _differing(e, "cluster", "cluster")],
    ),
    Claim(
        "example-threshold",
        "Step 3.2 gives those clusters",
        "No row differs under the threshold cut",
        lambda e: [_differing(e, "threshold_cluster", "cluster")],
    ),
    Claim(
        "example-numbers",
        "The disagreements and sums in Table 2 are right",
        "Each is within 0.02",
        lambda e: [_misprint(e, "disagreement"), _misprint(e, "sum")],
    ),
)


def _lead(trials: Trials, *clusters: int) -> Floats:
    return trials.at("descending", *clusters) - trials.at("ascending", *clusters)


def _saving(trials: Trials, low: float) -> list[Check]:
    gap = trials.at("descending", 20) - trials.at("original", 80)
    return [mean_check("descending at 20 − original at 80", gap, low)]


def _shares(trials: Trials, order: str) -> Floats:
    """Percent of the whole weight. A weight that has left its range counts by its size."""
    sizes = np.abs(trials.weights[:, ORDERS.index(order)])
    return 100 * (sizes / sizes.sum(axis=-1, keepdims=True))


def _say_of_the_best(trials: Trials, order: str) -> Floats:
    """The most accurate voter's share of the weight, in the mean over the examples voted on."""
    before_each_cluster = _shares(trials, order)[:, :-1, 0]
    return np.average(before_each_cluster, axis=1, weights=trials.sizes[:, ORDERS.index(order)])


def _growth(trials: Trials) -> list[Check]:
    first, second = np.split(trials.sizes[:, ORDERS.index("descending")], 2, axis=1)
    return [mean_check("later size − earlier size", second.mean(axis=1) - first.mean(axis=1))]


def _dominance(trials: Trials) -> list[Check]:
    rules_alone = _shares(trials, "descending")[:, -1].max(axis=1) > 50
    return [mean_check("% of ensembles", 100 * rules_alone, low=50)]


def _settled(trials: Trials) -> list[Check]:
    weights = trials.weights[:, ORDERS.index("original")]
    first, last = (np.sign(w[:, :, None] - w[:, None, :]) for w in (weights[:, 1], weights[:, -1]))
    return [mean_check("% of ensembles", 100 * (first * last >= 0).all(axis=(1, 2)), low=50)]


_ON_THE_EXPERIMENT: tuple[Claim[Trials], ...] = (
    Claim(
        "fewer-updates",
        "The method needs a quarter of the weight updates, and loses no accuracy",
        f"Descending at K = 20 is less than {MARGIN} points behind original order at K = 80",
        lambda t: _saving(t, -MARGIN),
    ),
    Claim(
        "fewer-updates-better",
        "It is even more accurate with that quarter",
        "Descending at K = 20 is ahead of original order at K = 80",
        lambda t: _saving(t, 0),
    ),
    Claim(
        "descending-leads",
        "Descending order beats ascending order",
        "It is ahead in the mean over K = 5, 10 and 20",
        lambda t: [mean_check("descending − ascending", _lead(t, 5, 10, 20))],
    ),
    Claim(
        "lead-shrinks",
        "That lead shrinks as clusters are added",
        "There is such a lead, and it is larger than the one at K = 80",
        lambda t: [
            mean_check("descending − ascending", _lead(t, 5, 10, 20)),
            mean_check("lead at 5 to 20 − lead at 80", _lead(t, 5, 10, 20) - _lead(t, 80)),
        ],
    ),
    Claim(
        "both-needed",
        "Ordering and clustering raise accuracy together, as neither does alone",
        "Descending at K = 20 is ahead of the equal vote, and of original order at K = 20",
        lambda t: [
            mean_check("descending − equal vote", t.gain("descending", 20)),
            mean_check("descending − original", t.at("descending", 20) - t.at("original", 20)),
        ],
    ),
    Claim(
        "few-clusters-hurt",
        "A few clusters do worse than the equal vote",
        "Descending is behind it in the mean over K = 2, 3 and 4",
        lambda t: [mean_check("equal vote − descending", -t.gain("descending", 2, 3, 4))],
    ),
    Claim(
        "more-clusters-help",
        "From five clusters on, more of them help",
        "Descending at K = 20 is ahead of itself at K = 5",
        lambda t: [mean_check("at 20 − at 5", t.at("descending", 20) - t.at("descending", 5))],
    ),
    Claim(
        "ten-break-even",
        "With ten clusters, descending order draws level with the equal vote",
        f"They are within {MARGIN} points",
        lambda t: [
            mean_check("descending − equal vote", t.gain("descending", 10), -MARGIN, MARGIN)
        ],
    ),
    Claim(
        "others-overtake",
        "With twenty clusters, the other two orders overtake descending order",
        "Both are ahead of it at K = 20",
        lambda t: [
            mean_check(f"{order} − descending", t.at(order, 20) - t.at("descending", 20))
            for order in _OTHERS
        ],
    ),
    Claim(
        "clusters-grow",
        "Under descending order, later clusters are larger",
        "Of ten clusters, the last five are larger on average than the first five",
        _growth,
    ),
    Claim(
        "one-member-decides",
        "Under descending order, one voter comes to decide the vote",
        "After ten clusters, one holds over half of the weight in most ensembles",
        _dominance,
    ),
    Claim(
        "learns-sooner",
        "Descending order finds the best voter sooner than the other two",
        "At K = 10, the most accurate voter's percentage of the weight is higher, in the mean "
        "over the examples",
        lambda t: [
            mean_check(
                f"descending − {order}",
                _say_of_the_best(t, "descending") - _say_of_the_best(t, order),
            )
            for order in _OTHERS
        ],
    ),
    Claim(
        "original-settles",
        "Under original order, the first update settles how the voters rank",
        "In most ensembles, no two voters have swapped places between the first and the tenth",
        _settled,
    ),
)
