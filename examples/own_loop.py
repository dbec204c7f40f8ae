"""Drive the Bayesian model's sampler with a loop of your own: four chains in one compiled program.

The kernel's functions are pure, so ``scan`` makes a chain of them, and ``vmap`` makes several.
"""

import jax
import numpy as np
import pandas as pd
from numpyro.diagnostics import split_gelman_rubin

import pbayes

generator = np.random.default_rng(0)
X = pd.DataFrame({"plan": generator.choice(list("abc"), 200), "age": generator.normal(40, 10, 200)})
y = 2.0 * ((X["plan"] == "a") & (X["age"] > 35)) - 1 + generator.logistic(size=200) > 0

estimator = pbayes.BayesianPatchClassifier(16, n_sweeps=450, n_draws=1200, spread=1, random_state=0)
kernel = estimator.kernel(X, y)


def sweep(state, key):
    state, info = kernel.step(key, state)
    # Two classes have one score: the log odds of the second.
    proba = jax.nn.sigmoid(kernel.scores(state)[:, 0])
    return state, (proba, kernel.log_density(state), info.moves["thetas"].accepted)


def chain(key):
    init_key, warm_up_key, sampling_key = jax.random.split(key, 3)
    state = kernel.warm_up(warm_up_key, kernel.init(init_key), 150)
    return jax.lax.scan(sweep, state, jax.random.split(sampling_key, 300))[1]


keys = jax.random.split(jax.random.key(0), 4)
proba, log_density, accepted = jax.device_get(jax.jit(jax.vmap(chain))(keys))
print(f"Draws, as chains by sweeps by rows: {proba.shape}")
print(f"R-hat of the log density: {split_gelman_rubin(log_density):.2f}")
print(f"Accepted Hamiltonian trajectories: {accepted.mean():.0%}")

# With spread=1, a fit predicts with the plain average of the same posterior.
fitted = estimator.fit(X, y).predict_proba(X)[:, 1]
print(f"Largest difference from the fit: {np.abs(proba.mean(axis=(0, 1)) - fitted).max():.3f}")
