"""The exact average of a crowd, against importance sampling from the prior in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive
from scipy.special import softmax

from pbayes import InputError, exact, voting

pytestmark = [pytest.mark.optimised, pytest.mark.filterwarnings("ignore:NOT CONVERGED")]

ITEM, VOTER = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3]), np.array([0, 1, 2, 0, 1, 0, 1, 2, 1])
ANSWER = np.array([0, 0, 1, 1, 1, 0, 0, 0, 0])
CROWD = voting.answers(ITEM, VOTER, ANSWER)


def routing_scores(shares):
    scores = np.zeros((4, 2))
    for item in range(4):
        overall = 5.0 + shares[ITEM[item != ITEM]].sum(axis=0)
        overall /= overall.sum()
        scores[item] = np.log(overall)
        for voter in VOTER[item == ITEM]:
            own = 5 * overall + shares[ITEM[(voter == VOTER) & (item != ITEM)]].sum(axis=0)
            scores[item] += np.log(own / own.sum() / overall)
    return scores


def posterior_by_weighted_draws(size=40_000):
    """Each item's probability of class 1, given that item 0 has it."""
    rng, n_answers = np.random.default_rng(0), np.bincount(ITEM)

    def dirichlet(alpha):
        draws = rng.gamma(alpha) + 1e-300
        return draws / draws.sum(axis=-1, keepdims=True)

    frequencies, errors = dirichlet(np.full((size, 1, 2), 5.0)), dirichlet(np.ones((size, 1, 2, 2)))
    usual = dirichlet(np.tile([4.0, 1, 1, 1], (size, 1, 1))).repeat(3, axis=1)
    style = dirichlet((3 + rng.lognormal(np.log(2), 1, (size, 1, 1))) * usual)[:, :, None]
    expected = style[..., :1] * np.eye(2) + style[..., 1:2] * errors + style[..., 2:]
    confusion = dirichlet((2 + rng.lognormal(np.log(8), 1.5, (size, 1, 1, 1))) * expected)
    shares = np.array([[0, 1], [0, 1], [1, 0], [1, 0]])
    routed = rng.uniform(0, 1.5, (size, 1, 1)) * routing_scores(shares)
    prior = np.log(softmax(np.log(frequencies) + routed, axis=2))
    each = np.log(confusion.swapaxes(2, 3)[:, VOTER, ANSWER])
    evidence = np.add.reduceat(each, [0, 3, 5, 8], axis=1)
    looks = prior + evidence

    tried, fits = np.linspace(0, 0.9, 13) ** 2, []
    for rho in tried:
        others = (evidence[:, ITEM] - each) / (1 + np.maximum(n_answers[ITEM, None] - 2, 0) * rho)
        foretold = (softmax(prior[:, ITEM] + others, axis=2) * np.exp(each)).sum(axis=2)
        fits.append(np.log(foretold).sum(axis=1) - 10 * rho)
    rho = (tried @ softmax(fits, axis=0))[:, None]
    scale = rng.lognormal(np.log(1.5), 0.5, (size, 1))
    discount = 1 + (n_answers - 1) * scale * (rho + 0.1 / n_answers)
    seems = softmax(looks / discount[..., None], axis=2)
    common = (5 + softmax(looks, axis=2).sum(axis=1, keepdims=True)) / 14
    misleading = rng.beta(0.1 + 2 * rho, 9.9 - 2 * rho)[..., None]
    proba = (1 - misleading) * seems + misleading * seems @ dirichlet(2 * common.repeat(2, axis=1))

    weight = np.exp(looks).sum(axis=2).prod(axis=1) * proba[:, 0, 1]
    weight *= np.exp(0.05 * (shares * prior).sum(axis=(1, 2)))
    return [1, *np.average(proba[:, 1:, 1], axis=0, weights=weight)]


def test_the_average_is_the_models_posterior_and_infer_is_near_it():
    average = exact.voting.average(CROWD, {0: 1}, max_draws=3000)
    np.testing.assert_allclose(average.proba[:, 1], posterior_by_weighted_draws(), atol=0.03)
    assert average.compare(voting.infer(CROWD, {0: 1}).proba).kl < 0.05
    assert average.to_arviz().posterior["accuracy"].shape[-1] == 3
    simulated = Predictive(average.model, num_samples=3)(jax.random.key(0), answer=None)
    assert simulated["classes"][:, 0].tolist() == [1, 1, 1]


def one_coin(item, voter, shape, answer, labels):
    right = numpyro.sample("right", dist.Uniform(0.5, 1))
    each = jnp.log(jnp.where(answer[:, None] == jnp.arange(2), right, 1 - right))
    log_joint = jax.ops.segment_sum(each, item, shape[0])
    numpyro.factor("answers", jax.nn.logsumexp(log_joint, axis=1).sum())
    numpyro.deterministic("probability", jax.nn.softmax(log_joint))


def test_a_researchers_own_model_is_averaged_without_repeats():
    right = np.linspace(0.5, 1, 1001)[:-1, None, None]
    votes = np.array([[2, 1], [0, 2], [3, 0], [1, 0]])
    joint = right**votes * (1 - right) ** votes[:, ::-1]
    weight = joint.sum(axis=2).prod(axis=1)
    expected = np.average(joint / joint.sum(axis=2, keepdims=True), axis=0, weights=weight)

    twice = voting.answers(*np.tile([ITEM, VOTER, ANSWER], 2))
    average = exact.voting.average(twice, model=one_coin)
    np.testing.assert_allclose(average.proba, expected, atol=0.02)
    assert average.confusion is None
    assert "right" in average.to_arviz().posterior


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("mine", "NumPyro function"),
        (lambda item: None, "is called as"),
        (lambda *_, **__: numpyro.sample("classes", dist.Bernoulli(0.5)), "site 'classes'"),
        (lambda *_, **__: numpyro.sample("skill", dist.Normal()), r"shape \(4, 2\)"),
    ],
)
def test_an_unfit_model_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        exact.voting.average(CROWD, model=model)
