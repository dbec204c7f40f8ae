"""Approximations beside the exact average of PL1's patches, and the calibration of that average.

    python benchmarks/approximations.py table [NAME...]   by default, the patch paper's eight sets
    python benchmarks/approximations.py calibration       simulation-based, on five patches

"table" holds out a stratified quarter of the rows, as `pbayes approximate` does.
"""

import argparse
import warnings

import jax
import numpy as np
import pandas as pd
import protocol
from numpyro.infer import Predictive
from scipy import stats
from scipy.special import expit

import pbayes
from pbayes import exact
from pbayes.estimators.training import training_set
from pbayes.exact.approximations import METHODS
from pbayes.tools.approximations import compare_approximations
from pbayes.tools.holdout import hold_out


def table(names):
    print("| Data | Patches | PL1 | ADF | Laplace | Mean field | Full rank | Exact |")
    print("|---" + "|--:" * 7 + "|")
    for name in names:
        data = training_set(*protocol.load(name), n_bins=4)
        parts = hold_out(pbayes.PatchClassifier(), data, needs_base=False, seed=0)
        result = compare_approximations(*parts, METHODS, {}, None, 0, tell=lambda text: None)
        rows = result.methods.reindex(["sequential", *METHODS, "exact"]).itertuples()
        cells = [f"{row.kl:.0e}, {row.log_loss:.3f}, {row.seconds:.2g} s" for row in rows]
        doubt = "" if result.diagnostics.converged else f" {result.diagnostics}"
        print(
            f"| {name} | {len(result.model.patches):,} | {' | '.join(cells)} |{doubt}", flush=True
        )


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
    parser.add_argument("measure", choices=["table", "calibration"])
    parser.add_argument("names", nargs="*", default=list(protocol.TABLE_1))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Values not seen|New rows are unlike|NOT CONVERGED")
    table(options.names) if options.measure == "table" else calibration()
