from dataclasses import replace

import numpy as np
import pytest

from pbayes.experiments.papers import voting_claims, voting_tables
from pbayes.experiments.papers.voting_experiment import (
    CLUSTERS,
    ORDERS,
    QUICK,
    Trials,
    Variant,
    trials,
    worked_example,
)
from tests.voting import cases, plain_loop


@pytest.fixture(scope="module")
def example():
    return worked_example()


def verdicts(example, found):
    return {f.name: f.evidence.verdict for f in voting_claims.judge(example, {"only": found})}


def invented(sign):
    """Results as the paper describes them, or with sign = -1 their mirror image."""
    rng = np.random.default_rng(0)
    descending = [0, -1, -1, -1, -1, 0, 0, 1, 2, 2, 2, 2, 1]
    other = [0, -9, -9, -9, -9, -4, -4, 1, 1, 1, 1, 1, 1]
    gains = np.array([descending, other, other]) * sign + (sign < 0) * (np.array(CLUSTERS) == 10)
    done = np.arange(11)[:, None]
    rising, swapping = 1 + done * [1, 0, 0, 0, 0], 1 + (done - 5) * [0.1, 0, 0, 0, -0.1]
    slow = 1 + done * [0.01, 0, 0, 0, 0]
    weights = [rising, slow, slow] if sign > 0 else [slow, rising, swapping]
    return Trials(
        accuracy=rng.normal(50, 5, (100, 1, 1)) + gains + rng.normal(0, 0.1, (100, 3, 13)),
        in_range=np.ones((100, 3, 13), bool),
        weights=np.tile(weights, (100, 1, 1, 1)),
        sizes=np.tile(np.arange(1, 11)[::sign], (100, 3, 1)),
        best_voter=np.zeros(100),
        largest_class=np.zeros(100),
    )


def test_the_worked_example_has_the_papers_clusters_and_one_wrong_sum(example):
    assert example.sort_values("example")["cluster"].tolist() == [c + 1 for c in cases.CLUSTER]
    wrong = example[(example["sum"] - example["printed_sum"]).abs() > 0.02]
    assert wrong["sum"].round(2).tolist() == [32.56]
    assert list(verdicts(example, invented(1)).items())[:3] == [
        ("example-clusters", "holds"),
        ("example-threshold", "does not hold"),
        ("example-numbers", "does not hold"),
    ]
    printed = example.filter(like="printed_").rename(columns=lambda c: c.removeprefix("printed_"))
    mended = example.assign(**printed, threshold_cluster=printed["cluster"])
    assert list(verdicts(mended, invented(1)).values())[:3] == ["holds"] * 3
    reversed_ = example.assign(cluster=example["cluster"].to_numpy()[::-1])
    assert verdicts(reversed_, invented(1))["example-clusters"] == "does not hold"


@pytest.mark.parametrize("sign", [1, -1])
def test_each_claim_follows_the_results(example, sign):
    found = dict(list(verdicts(example, invented(sign)).items())[3:])
    # The paper has the other orders overtake descending order at the K where it also has it lead.
    expected = ("holds", "does not hold")[::sign]
    assert found.pop("others-overtake") == expected[1]
    assert found == dict.fromkeys(found, expected[0])


def test_gains_have_paired_errors():
    found = invented(1)
    found = replace(found, in_range=found.in_range & (np.arange(100) >= 25)[:, None, None])
    table = voting_tables.tables({"only": found})["accuracy"].set_index(["ordering", "n_clusters"])
    row = table.loc["ascending", 10]
    assert row[["gain", "out_of_range"]].tolist() == pytest.approx([-4, 25], abs=0.05)
    assert row[["accuracy_se", "gain_se"]].tolist() == pytest.approx([0.5, 0.014], rel=0.2)


@pytest.mark.parametrize("with_labels", [False, True])
def test_the_batch_equals_the_plain_loop(with_labels):
    """The shapes are those of --quick, so the two share their compilations."""
    drawn = [cases.ensemble(seed, 278, 5, 5) for seed in range(QUICK.n_ensembles)]
    opinions, labels = map(np.array, zip(*drawn, strict=True))
    found = trials(opinions, labels, Variant(labels=with_labels))
    for i, order, k in [(0, "descending", 10), (7, "ascending", 10), (29, "original", 80)]:
        rows, truth = opinions[i].tolist(), labels[i].tolist()
        sequence = plain_loop.order(rows, order, ordinal=True)
        cluster = np.empty(len(rows), int)
        cluster[sequence] = np.minimum(plain_loop.places(rows, sequence, k, ordinal=True), k - 1)
        decisions, weights = plain_loop.dynamics(
            rows, cluster, k, truth if with_labels else None, "bounded", range(5)
        )
        assert found.at(order, k)[i] == pytest.approx(100 * np.mean(decisions == labels[i]))
        if k == 10:  # these voters are drawn from the worst to the best
            at = i, ORDERS.index(order)
            np.testing.assert_allclose(found.weights[at], np.fliplr(weights), rtol=1e-9)
            assert found.sizes[at].tolist() == np.bincount(cluster).tolist()
        assert found.best_voter[i] == pytest.approx(100 * np.mean(opinions[i, :, 4] == labels[i]))
