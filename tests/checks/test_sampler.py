from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
import pytest

from pbayes import checks
from pbayes.sampler import ListPrior, Softmax


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_softmax_passes(n_classes):
    assert checks.check_likelihood(Softmax(), n_classes) is None


@dataclass(frozen=True)
class Changed:
    change: object

    def sizes(self, n_classes):
        return n_classes, 0

    def log_density(self, scores, y, parameters):
        return self.change(Softmax().log_density(scores, y, parameters))


class WrongShortcut(Softmax):
    def conditional(self, scores, y, parameters, index):
        return super().conditional(scores, y, parameters, 0 * index)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (Softmax, "must be an object"),
        (Changed(jnp.sum), "a number for each row"),
        (Changed(lambda value: value - value.mean()), "other rows"),
        (Changed(lambda value: 2 * value), "add up to 1"),
        (Changed(jax.lax.stop_gradient), "derivative"),
        (Changed(lambda value: jnp.log(jnp.exp(value))), "log space"),
        (WrongShortcut(), "conditional"),
    ],
)
def test_a_faulty_likelihood_fails(likelihood, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_likelihood(likelihood)


class DrawnTooWide(dist.Normal):
    def sample(self, key, sample_shape=()):
        return 2 * super().sample(key, sample_shape)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ((1, 1), "ListPrior"),
        (dist.HalfNormal(), "theta.*any real number"),
        (ListPrior(scale=dist.Normal()), "scale.*positive"),
        (ListPrior(empty_rate=2), "empty_rate"),
        (DrawnTooWide(), "draws of theta"),
    ],
)
def test_a_faulty_prior_fails(prior, message):
    with pytest.raises(AssertionError, match=message):
        checks.check_list_prior(prior)
