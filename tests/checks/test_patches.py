from dataclasses import dataclass
from itertools import count

import jax
import jax.numpy as jnp
import pytest
from jax.scipy.stats import norm

from pbayes import checks, conditions
from pbayes.conditions import Equals, Missing
from pbayes.patches.estimates import ESTIMATES


@dataclass(frozen=True)
class Density:
    log_density: object


def two_peaks(theta):
    return jnp.logaddexp(norm.logpdf(theta, -3, 0.2), norm.logpdf(theta, 3, 0.2)) - jnp.log(2)


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 20), (30, 30)])
def test_beta_priors_pass(prior):
    assert checks.check_prior(prior) is None


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda t: norm.logpdf(t).sum(), "one number for each"),
        (lambda t: jnp.log(1 - jnp.tanh(t) ** 2), "must be finite"),
        (lambda t: -(t**2) / 2, "integrate to 1"),
        (lambda t: norm.logpdf(jax.lax.stop_gradient(t)), "derivative"),
        (two_peaks, "one mode"),
    ],
)
def test_broken_priors_fail(log_density, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_prior(Density(log_density))


@pytest.mark.parametrize("estimate", [*ESTIMATES.values(), lambda p: p.mass @ p.theta])
def test_sound_estimates_pass(estimate):
    assert checks.check_estimate(estimate) is None


@pytest.mark.parametrize(
    ("estimate", "message"),
    [
        (lambda p: p.theta_interval, "one number"),
        (lambda p: p.mass @ jnp.log(p.mass), "finite"),
        (lambda p: p.theta.mean(), "where the nodes lie"),
        (3, "Unknown estimate"),
    ],
)
def test_broken_estimates_fail(estimate, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_estimate(estimate)


def test_families_pass_on_the_trial_table_and_on_ones_own():
    assert checks.check_family(conditions.value_pairs) is None
    assert checks.check_family(lambda _: [Equals("town", "Oslo")], {"town": ["Oslo"]}) is None


calls = count()


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (lambda columns: [len], "not a condition"),
        (lambda columns: [Missing("other")], "not given.*'other'"),
        (lambda columns: [Equals("colour", "mauve")], "covers any row"),
        (lambda columns: [Missing("size"), Equals("size", next(calls))], "second call"),
    ],
)
def test_broken_families_fail(family, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_family(family)
