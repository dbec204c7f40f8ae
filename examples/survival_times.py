"""Censored survival times, under a likelihood that is written outside the package.

Some patients leave the study alive, so their time is only a lower bound. Each row's outcome is
therefore a pair: its time, and whether that was censored. The script plots the survival curves of
three patients against the truth, and against a fit that takes every time for a death.
"""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure

import pbayes


class Censored(dist.Distribution):
    """Scores pairs of a time and a flag. Its mean and its samples are of the time until death."""

    def __init__(self, lifetime):
        self.lifetime = lifetime
        super().__init__(lifetime.batch_shape)

    def log_prob(self, pairs):
        """Return the log density of a death, or the log probability of outliving a censoring."""
        time, is_censored = pairs[..., 0], pairs[..., 1] > 0
        hazard = (time / self.lifetime.scale) ** self.lifetime.concentration
        return jnp.where(is_censored, -hazard, self.lifetime.log_prob(time))

    def sample(self, key, sample_shape=()):
        """Return times until death."""
        return self.lifetime.sample(key, sample_shape)

    @property
    def mean(self):
        """The mean time until death."""
        return self.lifetime.mean


def weibull(scores, parameters):
    """Return Weibull lifetimes, whose scale the patches set and whose shape all rows share."""
    return Censored(dist.Weibull(jnp.exp(scores[0]), jnp.exp(parameters[0] / 2)))


def true_scale(patients):
    """Return the truth, in years: age shortens life, and the drug helps only at an early stage."""
    is_helped = (patients["drug"] == "yes") & (patients["stage"] == "early")
    return np.exp(1.0 + 0.8 * is_helped - 0.7 * (patients["age"] >= 65)).to_numpy()


TRUE_SHAPE = 1.5
generator, n_rows = np.random.default_rng(0), 1000
X = pd.DataFrame(
    {
        "age": generator.integers(40, 90, n_rows),
        "stage": generator.choice(["early", "late"], n_rows),
        "drug": generator.choice(["no", "yes"], n_rows),
    }
)
death, leaving = (
    true_scale(X) * generator.weibull(TRUE_SHAPE, n_rows),
    generator.uniform(0, 7, n_rows),
)
y = pd.DataFrame({"years": np.minimum(death, leaving), "censored": leaving < death})
print(f"Censored: {y['censored'].mean():.0%}")

likelihood = pbayes.sampler.from_distribution(weibull, n_parameters=1, score_names=["log scale"])
model = pbayes.BayesianPatchRegressor(likelihood, random_state=0).fit(X, y)
naive = pbayes.BayesianPatchRegressor(likelihood, random_state=0).fit(X, y.assign(censored=False))
for rule in model.explain(top=3):
    print(rule)

patients = pd.DataFrame(
    {"age": [50, 50, 75], "stage": ["early", "late", "late"], "drug": ["yes", "yes", "no"]}
)
years = np.linspace(0, 7, 71)
truth = np.exp(-((years[:, None] / true_scale(patients)) ** TRUE_SHAPE))
fitted, ignoring = (
    (each.sample(patients, 10_000) > years[:, None, None]).mean(axis=1) for each in (model, naive)
)
print(f"Largest error of a survival curve: {np.abs(fitted - truth).max():.3f}")
print(f"If censoring is ignored: {np.abs(ignoring - truth).max():.3f}")

figure = Figure(figsize=(10, 3.4), layout="constrained")
panels = figure.subplots(1, 3, sharey=True)
for i, (axes, patient) in enumerate(zip(panels, patients.itertuples(), strict=True)):
    axes.plot(years, fitted[:, i], color="#0072B2", linewidth=2.5, label="fitted")
    axes.plot(years, truth[:, i], "--", color="black", label="truth")
    axes.plot(years, ignoring[:, i], ":", color="#D55E00", label="censoring ignored")
    axes.set(
        title=f"Age {patient.age}, {patient.stage} stage, drug: {patient.drug}", xlabel="Years"
    )
panels[0].set(ylabel="Share alive", ylim=(0, 1.02))
panels[-1].legend()
figure.savefig("survival.png", dpi=110)
print("Drew the curves in survival.png.")
