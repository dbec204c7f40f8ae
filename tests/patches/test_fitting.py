"""The pure fit against the estimator, a plain loop, and finite differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

from pbayes import InputError, PatchClassifier, patches
from pbayes.conditions import Equals
from pbayes.patches import fitting, reference
from tests.oracles import one_at_a_time, simulated

X, Y = simulated(60, n_classes=3)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(Y))


@pytest.fixture(scope="module")
def model():
    return PatchClassifier(2, pair_prior=(8, 8)).fit(X, Y)


@pytest.fixture(scope="module")
def train(model):
    return model.design(X, Y)


@pytest.fixture(scope="module")
def binary():
    model = PatchClassifier().fit(X, Y == "yes")
    return model, model.design(X, Y == "yes")


def test_it_is_the_estimators_fit(model, train):
    theta = patches.fit(train).theta
    assert_allclose(theta, model.model_.patches.theta, atol=1e-9)
    new = simulated(40, seed=1)[0].replace("red", "mauve")
    with pytest.warns(UserWarning, match="mauve"):
        test, expected = model.design(new), model.predict_proba(new)
    assert_allclose(patches.predict(test, theta), expected, atol=1e-9)


def test_the_tuned_path_equals_the_plain_one(model, train):
    priors = (patches.BetaPrior(), patches.BetaPrior(8.0, 8.0))
    with jax.enable_x64(True):
        plain = jax.jit(partial(fitting._fit_by, reference.thetas))
        theta = np.asarray(plain(train, np.ones(len(Y)), priors, None))
    assert_allclose(theta, model.model_.patches.theta, atol=5e-4)


def test_priors_of_two_forms_and_a_design_of_several_batches():
    model = PatchClassifier(2, prior=patches.NormalPrior(2.0), order="given")
    expected = model.fit(X, Y == "yes").model_.patches.theta
    model.fit(X[:30], Y[:30] == "yes").partial_fit(X[30:], Y[30:] == "yes")
    theta = patches.fit(model.design(X, Y == "yes"), prior=model.prior).theta
    assert_allclose(np.sort(np.abs(theta)), np.sort(np.abs(expected)), atol=1e-9)


def test_orders_under_vmap_in_float32_equal_a_plain_loop(train):
    orders = np.array([[2, 0, 1], [1, 2, 0]])
    fits = jax.vmap(lambda order: patches.fit(train, order=order))(orders)
    assert fits.theta.dtype == np.float32
    for order, theta in zip(orders, fits.theta, strict=True):
        expected = one_at_a_time(X.iloc[:, order], Y, 2, 8)
        assert_allclose(patches.predict(train, theta), expected, atol=1e-4)


def test_bootstraps_under_vmap_equal_fits_of_the_drawn_rows(binary):
    model, train = binary
    weights = np.random.default_rng(0).poisson(1.0, (3, len(Y)))
    weights[0, X["a"] == "red"] = 0
    thetas = jax.jit(jax.vmap(lambda weight: patches.fit(train, weight).theta))(weights)
    order = list(dict.fromkeys(condition.column for condition in model.model_.conditions))
    for weight, theta in zip(weights, thetas, strict=True):
        kept = X[weight > 0]
        expected = PatchClassifier(order=order).fit(X, Y == "yes", weight).predict_proba(kept)
        assert_allclose(patches.predict(train, theta)[weight > 0], expected, atol=1e-5)
    assert_allclose(patches.fit(train, weights[0]).theta, thetas[0], atol=1e-5)


def test_gradients_equal_finite_differences(train):
    labels = np.unique(Y, return_inverse=True)[1]

    def loss(point):
        fit = patches.fit(train, point[3:], (point[0], point[1]), pair_prior=(point[2], point[2]))
        proba = patches.predict(train, fit.theta)[np.arange(len(Y)), labels]
        return -(np.log if isinstance(proba, np.ndarray) else jnp.log)(proba).mean()

    point = np.concatenate([[1.5, 0.8, 6.0], WEIGHT])
    steps = 1e-2 * np.eye(len(point))[:12]
    expected = [(loss(point + step) - loss(point - step)) / 2e-2 for step in steps]
    assert_allclose(jax.grad(jax.jit(loss))(point)[:12], expected, rtol=0.01, atol=2e-6)


def test_each_patch_may_have_a_prior_of_its_own():
    X, y = {"x": list("aaaabbbb")}, [0, 0, 0, 1, 0, 0, 0, 1]
    train = PatchClassifier().fit(X, y).design(X, y)
    a, b = np.array([1.0, 40.0]), np.array([2.0, 30.0])

    def chances(a):
        return patches.predict(train, patches.fit(train, prior=(a, b)).theta)[::4, 0]

    assert_allclose(chances(a), (3 + a) / (4 + a + b), atol=1e-5)
    assert_allclose(jax.jacfwd(chances)(a), np.diag((1 + b) / (4 + a + b) ** 2), atol=1e-5)


def test_own_conditions_that_overlap_only_in_new_rows_and_a_base():
    seen, y = {"a": list("uuvv") * 3, "b": list("ppqq") * 3}, [0, 1, 1, 1] * 3
    new, base = {"a": list("uv"), "b": list("qp")}, np.linspace(0.2, 0.8, 12)
    model = PatchClassifier(0, conditions=[Equals("a", "u"), Equals("b", "q")], n_passes=2)
    model.fit(seen, y, base_proba=base)
    theta = patches.fit(model.design(seen, y, base)).theta
    found = patches.predict(model.design(new, base_proba=base[:2]), theta)
    assert_allclose(found, model.predict_proba(new, base[:2]), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": np.ones(3)}, "60 rows"),
        ({"weight": -WEIGHT}, "not negative"),
        ({"order": [0, 0]}, "different columns"),
        ({"order": [3]}, "from 0 to 2"),
        ({"prior": (np.ones(2), 1)}, "one for each of 9 patches"),
        ({"prior": dist.Normal(np.zeros(9))}, "differ from patch to patch"),
    ],
)
def test_bad_input(binary, settings, message):
    with pytest.raises(InputError, match=message):
        patches.fit(binary[1], **settings)


def test_bad_designs(binary):
    model, train = binary
    with pytest.raises(InputError, match="needs labels"):
        patches.fit(model.design(X))
    with pytest.raises(InputError, match="not DataFrame"):
        patches.fit(X)
    with pytest.raises(InputError, match="9 patches"):
        patches.predict(train, np.zeros(4))
