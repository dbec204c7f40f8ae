"""Whether the sampler is right under the regressor's likelihoods.

    python benchmarks/calibration.py ranks   simulation-based calibration
    python benchmarks/calibration.py rates   planted rates under an exposure

For the ranks, a model is drawn from the prior of `exact.list_model`, and outcomes from the model.
If the chains then sample the posterior, any number that the true model gives has a uniform rank
among those of the draws: Talts and others (2018), "Validating Bayesian inference algorithms with
simulation-based calibration". The log likelihood is among those numbers, as Modrák and others
(2023) advise, since a sampler that ignored the data would pass on all the rest.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import handlers
from scipy import stats

import pbayes
from pbayes.exact.lists import posterior_of, sample_lists
from pbayes.outcomes.families import FAMILIES
from pbayes.sampler import ListPrior, model
from pbayes.sampler.chains import Chains

#: Levels for rules, and numbers with a gap for a random walk.
TABLE = pd.DataFrame({"level": list("abc") * 8, "number": [*range(23), np.nan]})
N_DRAWS = 19


def ranks(likelihood, n_tables, thinning, X=TABLE, **settings):
    """The truth's rank among the draws, from 0 to 1, as simulated tables by test quantities."""
    # Under the default intercept, some tables would have only zeros and others counts of millions.
    prior = ListPrior(intercept_scale=0.7)
    estimator = pbayes.BayesianPatchRegressor(likelihood, prior=prior, **settings)
    X, generator = pd.DataFrame(X), np.random.default_rng(0)
    data, unobserved = posterior_of(estimator, X, None, None, generator.normal(0, 0.5, len(X)))
    outcome, start = data.outcome, data.scores()

    @jax.jit
    def from_prior(seed):
        with handlers.trace() as sites:
            lists = handlers.seed(sample_lists, jax.random.key(seed))(unobserved)
        return model.scores(unobserved.design, lists), lists.parameters, sites["scale"]["value"]

    @jax.jit
    @partial(jax.vmap, in_axes=(None, 0, 0, 0))
    def quantities(y, scores, parameters, scale):
        """Three rows' scores, their spread over the rows, the parameters, the scale and the fit."""
        fit = unobserved.likelihood.log_density(scores, y, parameters).sum()
        return jnp.hstack([scores[:, :3].ravel(), scores.std(axis=1), parameters, scale, fit])

    found = []
    for seed in range(n_tables):
        truth = jax.device_get(from_prior(seed))
        y = outcome.simulate(start, outcome.scores_of(truth[0].T), np.float64(truth[1]), generator)
        posterior = replace(unobserved, y=outcome.observed(y, start)[1])
        draws = Chains.warmed_up(posterior, n_tables + seed, 1, 10 * thinning).run(
            N_DRAWS * thinning, N_DRAWS
        )
        drawn = draws.watched, draws.lists.parameters, draws.hyperparameters.scale
        both = jax.tree.map(lambda own, chains: np.concatenate([[own], chains[0]]), truth, drawn)
        of_truth, *of_draws = np.asarray(quantities(posterior.y, *both))
        n_below = (of_draws < of_truth).sum(axis=0)
        found.append((n_below + generator.random(len(n_below))) / (N_DRAWS + 1))
    return np.array(found)


def print_ranks(n_tables):
    print("| Likelihood | Quantities | Smallest p-value | Truths in the middle 90% |")
    print("|---|--:|--:|--:|")
    for likelihood in FAMILIES:
        found = ranks(likelihood, n_tables, thinning=5, n_patches=8, n_bins=4)
        smallest = stats.kstest(found, "uniform").pvalue.min()
        inside = np.mean(np.abs(found - 0.5) < 0.45)
        print(f"| {likelihood} | {found.shape[1]} | {smallest:.3f} | {inside:.1%} |", flush=True)


def print_rates(n_tables, n_rows=5000):
    """Rates from 0.18 to 0.99 a year, with an interaction, a threshold and an idle column."""
    print("| Likelihood | Error of a rate, in the mean | Of the worst group's |\n|---|--:|--:|")
    for likelihood, shape in (("poisson", 1e9), ("negative-binomial", 4)):
        errors = []
        for seed in range(n_tables):
            generator = np.random.default_rng(seed)
            X = pd.DataFrame({"car": generator.choice(list("abc"), n_rows)})
            X["age"], X["idle"] = generator.integers(18, 60, n_rows), generator.normal(size=n_rows)
            is_a, is_young = X["car"] == "a", X["age"] < 30
            rate = 0.3 * np.exp(0.7 * is_young - 0.5 * (X["car"] == "b") + 0.5 * is_a * is_young)
            years = generator.uniform(0.5, 10, n_rows)
            counts = generator.poisson(generator.gamma(shape, rate * years / shape))
            fitted = pbayes.BayesianPatchRegressor(likelihood, random_state=seed)
            ratio = fitted.fit(X, counts, offset=np.log(years)).predict(X, offset=0) / rate
            errors.append([(ratio - 1).abs().mean(), (ratio.groupby(rate).mean() - 1).abs().max()])
        mean, worst = np.transpose(errors)
        print(f"| {likelihood} | {mean.mean():.1%} | {worst.max():.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["ranks", "rates"])
    parser.add_argument("--tables", type=int, help="200 for ranks, and 3 for rates")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pbayes.PbayesWarning)
    if options.measure == "ranks":
        print_ranks(options.tables or 200)
    else:
        print_rates(options.tables or 3)
