import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from pbayes.tools.decisions import ranking


def test_the_ranking_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    proba, labels = rng.dirichlet([1, 1, 1], 200).round(1), rng.integers(3, size=200)
    weight = rng.integers(4, size=200) / 2
    for name, measure in [
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
    ]:
        expected = [measure(labels == c, proba[:, c], sample_weight=weight) for c in range(3)]
        assert ranking(proba, labels, weight, 2)[name] == pytest.approx(expected[2])
        assert ranking(proba, labels, weight, None)[name] == pytest.approx(np.mean(expected))
        assert np.isnan(ranking(proba, 0 * labels, weight, None)[name])
