"""The closed forms against the NumPyro models.

A closed form is the posterior exactly when the model's log joint differs from its log density by
a constant, so that is checked at random points, with no sampling error.
"""

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats

from pbayes import voting
from pbayes.exact.voting import accuracy_model, confusion_model
from tests.voting import cases


@pytest.fixture
def data():
    opinions, labels = cases.ensemble(0, silence=0.25)
    opinions[4] = np.nan
    return opinions, np.where(np.arange(30) % 7 == 0, np.nan, labels)


def log_joint(model, data, points):
    with jax.enable_x64(True):
        density = jax.vmap(lambda point: log_density(model, (*data, 3, 3.0, 1.5), {}, point)[0])
        return np.array(jax.jit(density)(points))


def test_the_beta_rule_is_the_models_posterior(data):
    rule = voting.BetaAccuracy(3.0, 1.5)
    right, wrong = rule.posterior(voting.run(data[0], 4, data[1], rule=rule).state)
    accuracy = np.random.default_rng(0).random((20, 5))
    closed = stats.beta(right, wrong).logpdf(accuracy).sum(axis=1)
    assert np.ptp(log_joint(accuracy_model, data, {"accuracy": accuracy}) - closed) < 1e-9


def test_the_dirichlet_rule_is_the_models_posterior(data):
    rule = voting.DirichletConfusion(3.0, 1.5)
    classes, rows = map(np.array, rule.posterior(voting.run(data[0], 4, data[1], rule=rule).state))
    rng = np.random.default_rng(0)
    frequencies, confusion = rng.dirichlet([1] * 3, 20), rng.dirichlet([1] * 3, (20, 5, 3))
    closed = stats.dirichlet(classes).logpdf(frequencies.T)
    for member, target in np.ndindex(5, 3):
        closed += stats.dirichlet(rows[member, target].astype(float)).logpdf(
            confusion[:, member, target].T
        )
    joint = log_joint(confusion_model, data, {"frequencies": frequencies, "confusion": confusion})
    assert np.ptp(joint - closed) < 1e-9
