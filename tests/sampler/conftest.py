from contextlib import contextmanager
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

from pbayes import BayesianPatchClassifier
from pbayes.exact.lists import posterior_of
from pbayes.sampler import ListPrior, Softmax, data, design


@dataclass(frozen=True)
class LabelNoise:
    def sizes(self, n_classes):
        return 1, 1

    def log_density(self, scores, y, parameters):
        rate = jax.nn.sigmoid(parameters[0] - 2) / 2
        clean = Softmax().log_density(scores, y, parameters)
        return jnp.logaddexp(jnp.log(rate), jnp.log1p(-2 * rate) + clean)


@contextmanager
def small_problem(**settings):
    """A small problem with every part: levels, a table, a walk with a gap, pairs, label noise."""
    X = {"few": list("uv") * 6, "many": list("abc") * 4, "number": [*range(11), np.nan]}
    prior = ListPrior(
        theta=dist.StudentT(5.0),
        effect_scale=dist.LogNormal(-0.5, 0.6),
        pair_scale=dist.LogNormal(0.5, 0.4),
        pair_rate=0.3,
        intercept_scale=1.0,
    )
    estimator = BayesianPatchClassifier(
        4, prior=prior, likelihood=LabelNoise(), n_bins=3, column_types={"number": "numeric"}
    )
    estimator.set_params(**settings)
    y = np.array([0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1])
    with pytest.MonkeyPatch.context() as limits:
        limits.setattr(design, "FEW_LEVELS", 2)
        limits.setattr(data, "FEW_LEVELS", 2)
        limits.setattr(design, "WEIGHT_PER_PAIR_LEVEL", 1)
        posterior = replace(posterior_of(estimator, X, y, None, None)[1], n_pairs=2)
        assert posterior.design.effects.can_pair.any()
        yield posterior


@pytest.fixture(scope="module")
def whole():
    with small_problem() as posterior:
        yield posterior


@pytest.fixture(scope="module")
def constrained():
    """The same with a longer walk that the data pull up and down, and groups that overlap."""
    groups = [{"few", "many"}, {"number", "few"}]
    settings = {"n_bins": 6, "monotonic_cst": {"number": -1}, "interaction_cst": groups}
    with small_problem(**settings) as posterior:
        prior = replace(posterior.prior, effect_scale=dist.LogNormal(0.3, 0.4))
        yield replace(posterior, y=1 - posterior.y, prior=prior)
