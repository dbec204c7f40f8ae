from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.dummy import DummyClassifier

import pbayes
from pbayes import InputError, PatchClassifier, exact
from pbayes.tools.validation import crosscheck
from tests.oracles import simulated


def test_a_sound_fit_passes_with_every_patch_cross_checked():
    X, y = simulated(60)
    estimator = PatchClassifier(2)
    result = pbayes.validate(estimator, X, y, n_checks="all")
    assert not hasattr(estimator, "model_")
    assert result.passed
    assert len(result.checks) == len(result.patches) == len(result.model.patches)
    np.testing.assert_allclose(result.checks["optax_theta"], result.model.patches.theta, atol=1e-4)
    assert result.estimates["mean_kl"].drop("fitted").idxmin() == "projection"
    assert result.by_support["patches"].sum() == len(result.patches)
    assert "cross-checks on" in str(result)


def test_gaps_against_the_rule_of_succession():
    result = pbayes.validate(PatchClassifier(), [["k"]] * 4, [1, 1, 1, 0], n_checks=0)
    [patch] = result.patches.to_dict("records")
    assert patch["gap"] < 1e-5
    assert patch["gap_mode_alpha"] == pytest.approx(3 / 4 - 2 / 3)
    kl = 2 / 3 * np.log((2 / 3) / (3 / 4)) + 1 / 3 * np.log((1 / 3) / (1 / 4))
    assert patch["kl_mode_alpha"] == pytest.approx(kl)
    assert result.verdict.startswith("Safe everywhere")


def test_a_patch_can_be_unsafe_with_no_estimate_to_blame():
    X, y, base = [["k"]] * 9, [1] + [0] * 8, [0.9] + [0.05] * 8
    result = pbayes.validate(PatchClassifier(), X, y, base_proba=base, n_checks=0)
    assert result.passed
    assert "Not safe for 1 patch. The worst is 'x0 = k'" in result.verdict


def test_a_wrong_estimate_is_flagged():
    wrong = PatchClassifier(estimate=lambda post: post.projected_theta + 0.2)
    result = pbayes.validate(wrong, *simulated(), n_checks=0)
    assert not result.passed
    assert result.patches["flagged"].all()
    assert "FLAGGED: in 9 patches" in result.verdict
    shifted = expit(result.patches["theta"][0]) - expit(result.patches["theta_projection"][0])
    assert result.patches["gap"][0] == pytest.approx(shifted)


class Slipping(PatchClassifier):
    def _adopt(self, model):
        super()._adopt(
            replace(model, patches=replace(model.patches, theta=model.patches.theta + 0.01))
        )


def test_optax_catches_a_small_fault_in_the_tuned_path():
    result = pbayes.validate(Slipping(), *simulated(60), n_checks=2)
    assert not result.passed
    assert "optax disagrees" in result.verdict


def test_nuts_catches_a_different_posterior(monkeypatch):
    def other_prior(q, is_class, weight, prior, **settings):
        return exact.sample_patches(q, is_class, weight, (6, 1), **settings)

    monkeypatch.setattr(crosscheck, "sample_patches", other_prior)
    result = pbayes.validate(PatchClassifier(), *simulated(60), n_checks=2)
    assert not result.passed
    assert "NUTS disagrees" in result.verdict


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        (DummyClassifier(), {}, "takes a PatchClassifier"),
        (PatchClassifier(), {"tolerance": 5}, "tolerance"),
        (PatchClassifier(), {"n_checks": "some"}, "n_checks"),
    ],
)
def test_bad_input(estimator, settings, message):
    with pytest.raises(InputError, match=message):
        pbayes.validate(estimator, *simulated(), **settings)


def test_chains_that_disagree_run_longer_before_a_check_fails(monkeypatch):
    X, y = simulated(60)
    monkeypatch.setattr("pbayes.tools.validation.crosscheck._LENGTHS", (4,))
    assert not pbayes.validate(PatchClassifier(2), X, y).passed
    monkeypatch.setattr("pbayes.tools.validation.crosscheck._LENGTHS", (4, 500))
    assert pbayes.validate(PatchClassifier(2), X, y).passed
