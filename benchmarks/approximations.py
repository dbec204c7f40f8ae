"""Approximations beside the exact average of PL1's patches, and the calibration of that average.

    python benchmarks/approximations.py table [NAME...]   by default, the patch paper's eight sets
    python benchmarks/approximations.py outside [NAME...] NumPyro's NUTS and a random walk
    python benchmarks/approximations.py calibration       simulation-based, on five patches

"table" and "outside" hold out a stratified quarter of the rows, as `pbayes approximate` does.
"""

import argparse
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import protocol
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats
from scipy.special import expit

import pbayes
from pbayes import exact
from pbayes.estimators.training import training_set
from pbayes.exact.approximations import METHODS
from pbayes.tools.approximations import compare_approximations
from pbayes.tools.holdout import hold_out


def split(name):
    data = training_set(*protocol.load(name), n_bins=4)
    return hold_out(pbayes.PatchClassifier(), data, needs_base=False, seed=0)


def table(names):
    intervals = []
    print("| Data | Patches | PL1 | ADF | Laplace | Mean field | Full rank | Exact |")
    print("|---" + "|--:" * 7 + "|")
    for name in names:
        result = compare_approximations(*split(name), METHODS, {}, None, 0, tell=lambda text: None)
        rows = result.methods.reindex(["sequential", *METHODS, "exact"]).itertuples()
        cells = [f"{row.kl:.0e}, {row.log_loss:.3f}, {row.seconds:.2g} s" for row in rows]
        doubt = "" if result.diagnostics.converged else f" {result.diagnostics}"
        print(
            f"| {name} | {len(result.model.patches):,} | {' | '.join(cells)} |{doubt}", flush=True
        )
        rows = result.methods.reindex(METHODS).itertuples()
        cells = [
            f"{row.coverage:.2f}, {row.width_ratio:.2f}, {row.theta_sd_ratio:.2f}" for row in rows
        ]
        intervals.append(f"| {name} | {' | '.join(cells)} |")
    print("\n| Coverage, width ratio, SD of θ | ADF | Laplace | Mean field | Full rank |")
    print("|---" + "|--:" * 4 + "|", *intervals, sep="\n")


def outside(names, n_runs=5):
    """Right samplers must pass, however slowly they mix, and draws that are too narrow must not."""
    print("| Data | Draws | KL / noise | Without their own noise | Coverage | Width ratio |")
    print("|---|---" + "|--:" * 4 + "|")
    for name in names:
        estimator, train, test = split(name)
        found = {}
        for seed in range(n_runs):
            average = exact.average(estimator, train.X, train.y, random_state=seed)
            if seed == 0:  # The density is the same for every seed, and compiles once.
                nuts, walk = samplers(average.posterior)
            thetas = nuts(jax.random.key(seed))
            centre = thetas.mean(axis=0)
            for label, draws in {
                "NUTS": thetas,
                "Random walk": walk(jax.random.key(seed), thetas),
                "NUTS, θ shrunk by half": (thetas + centre) / 2,
            }.items():
                distance = average.compare(test.X, average.proba_given(draws, test.X))
                found.setdefault(label, []).append(vars(distance))
            proba = average.proba_given(thetas, test.X)
            distance = average.compare(test.X, (proba + proba.mean(axis=0)) / 2)
            found.setdefault("NUTS, probabilities shrunk by half", []).append(vars(distance))
        for label, runs in found.items():
            runs = pd.DataFrame(runs)
            ranges = [
                f"{values.min():{form}} to {values.max():{form}}"
                for values, form in [
                    (runs["kl"] / runs["noise"], ".1f"),
                    (runs["kl"] / (runs["noise"] - runs["draws_noise"]), ".1f"),
                    (runs["coverage"], ".3f"),
                    (runs["width_ratio"], ".2f"),
                ]
            ]
            print(f"| {name} | {label} | {' | '.join(ranges)} |", flush=True)


def samplers(posterior, n_steps=30_000, thinning=10):
    """Return NumPyro's NUTS at its defaults, and a random-walk Metropolis sampler, in float32."""
    kernel = NUTS(potential_fn=lambda theta: -posterior.log_density(theta))
    mcmc = MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)

    @jax.jit
    def nuts(key):
        mcmc.run(key, init_params=jnp.zeros(posterior.n_patches))
        return mcmc.get_samples()

    @jax.jit
    def walk(key, pilot):
        """Its steps have the shape of some pilot draws, at Gelman, Roberts and Gilks's scale."""
        root = 2.38 * jnp.linalg.cholesky(jnp.cov(pilot.T) / posterior.n_patches)

        def step(state, key):
            move, accept = jax.random.split(key)
            theta = state[0] + root @ jax.random.normal(move, state[0].shape)
            new = theta, posterior.log_density(theta)
            is_taken = jnp.log(jax.random.uniform(accept)) < new[1] - state[1]
            state = jax.tree.map(lambda a, b: jnp.where(is_taken, a, b), new, state)
            return state, state[0]

        first = pilot[-1], posterior.log_density(pilot[-1])
        return jax.lax.scan(step, first, jax.random.split(key, n_steps))[1][::thinning]

    return nuts, walk


def calibration(n_tables=200):
    """The rank of the true probability among the posterior's draws must be uniform."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"a": generator.integers(3, size=24), "b": generator.integers(2, size=24)})
    estimator, covers = pbayes.PatchClassifier(order="given", classes=[0, 1]), X.astype(str)
    model = exact.average(estimator, X, np.zeros(24, int)).model  # whose patches are for class 0
    simulated = Predictive(model, num_samples=n_tables)(jax.random.key(0), y=None)
    truths = expit(np.asarray(simulated["theta"]) @ pd.get_dummies(covers).to_numpy(float)[0])
    ranks = []
    for seed, (truth, y) in enumerate(zip(truths, np.asarray(simulated["y"]), strict=True)):
        draws = exact.average(estimator, X, y, random_state=seed, max_draws=800)
        draws = draws.to_arviz(X[:1])
        ranks.append(np.mean(draws.posterior["probability"].to_numpy()[..., 0, 0] < truth))
    print("Ranks by tenth:", *np.histogram(ranks, 10, (0, 1))[0])
    print(f"Kolmogorov-Smirnov test of uniformity: p = {stats.kstest(ranks, 'uniform').pvalue:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["table", "outside", "calibration"])
    parser.add_argument("names", nargs="*", default=list(protocol.TABLE_1))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Values not seen|New rows are unlike|NOT CONVERGED")
    if options.measure == "calibration":
        calibration()
    else:
        {"table": table, "outside": outside}[options.measure](options.names)
