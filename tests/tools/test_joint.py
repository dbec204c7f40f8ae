import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, log_softmax, logit
from sklearn.model_selection import StratifiedKFold

import pbayes
from pbayes import InputError, PatchClassifier, exact
from pbayes.tables import limits


def test_the_joint_model_is_equation_4():
    covers, start = np.array([[1, 0], [1, 1], [0, 1]], bool), np.log([[0.2, 0.3, 0.5]] * 3)
    alpha, labels, weight = np.array([0.3, 0.8, 0.6]), [0, 2, 1], [1.0, 2.0, 0.5]
    a, b, c = logit(alpha)
    scores = start + np.array([[a, 0, b], [a, c, b], [0, c, 0]])
    expected = (
        stats.beta(2, 3).logpdf(alpha).sum() + weight @ log_softmax(scores, 1)[range(3), labels]
    )
    arguments = (covers, np.array([0, 0, 1]), np.array([0, 2, 1]), labels, 3, weight, (2, 3), start)
    with jax.enable_x64(True):
        found, _ = log_density(exact.joint_model, arguments, {}, {"alpha": alpha})
        assert float(found) == pytest.approx(expected)


def test_the_joint_average_matches_a_grid_over_three_patches():
    # Each patch covers every row: two singles under one prior, and their pair under another.
    X, y = np.full((24, 2), "k"), np.arange(24) % 4 > 0
    estimator = PatchClassifier(2, prior=(1, 6), pair_prior=(9, 2))
    result = pbayes.validate(estimator, X, y, n_checks=0, joint=True)

    train, test = next(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
    grid = np.linspace(-12, 8, 101)
    thetas = np.meshgrid(grid, grid, grid, sparse=True)
    p = expit(sum(thetas))
    mass = p ** y[train].sum() * (1 - p) ** (~y[train]).sum()
    for theta, (a, b) in zip(thetas, [(1, 6), (1, 6), (9, 2)], strict=True):
        mass = mass * expit(theta) ** a * expit(-theta) ** b
    average = (mass * p).sum() / mass.sum()
    sequential = estimator.fit(X[train], y[train]).predict_proba(X[:1])[0, 1]

    joint = result.joint
    assert abs(sequential - average) > 0.03
    assert joint.orders["mean_gap"]["own"] == pytest.approx(abs(sequential - average), abs=0.012)
    assert joint.log_loss == pytest.approx(
        -np.log(np.where(y[test], average, 1 - average)).mean(), abs=0.02
    )
    assert joint.order_gap == pytest.approx(0, abs=1e-9)  # the two columns are the same
    assert "the joint average's" in result.verdict


def test_a_joint_posterior_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JOINT_CELLS", 5)
    with pytest.raises(InputError, match="6 rows times conditions"):
        pbayes.validate(PatchClassifier(), [["a"], ["b"]] * 2, [0, 1, 1, 0], joint=True)
