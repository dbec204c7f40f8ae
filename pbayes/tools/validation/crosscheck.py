"""Check the tuned path against optax, and the quadrature against NUTS, on chosen patches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import ndtri

from pbayes.estimators.replay import replay
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet
from pbayes.exact.patch import sample_patches, size_bucket
from pbayes.patches.estimates import ESTIMATES, as_estimate
from pbayes.patches.likelihood import Rows
from pbayes.patches.priors import Prior
from pbayes.patches.projection import project
from pbayes.patches.single import Posterior, on_first_rows, posterior

#: How far optax's θ may be from the tuned path's.
THETA_AGREEMENT = 1e-3
#: The highest R-hat at which NUTS counts as converged on one patch.
LARGEST_R_HAT = 1.05

#: Draws for each chain, and more if the chains disagree, as they can under a spike and slab.
_LENGTHS = (500, 4000)
_FALSE_ALARM = 1e-4  # the chance, over all checks, that Monte Carlo error alone fails one
_COLUMNS = [
    "chosen",
    "tuned_theta",
    "optax_theta",
    "optax_converged",
    "mean_alpha",
    "nuts_mean_alpha",
    "nuts_mcse_alpha",
    "mean_theta",
    "nuts_mean_theta",
    "nuts_mcse_theta",
    "nuts_z",
    "r_hat",
    "ess",
    "divergences",
    "optax_agrees",
    "nuts_agrees",
    "agrees",
]


def cross_check(
    fitted: PatchClassifier, data: TrainingSet, chosen: Mapping[int, str], seed: int
) -> tuple[pd.DataFrame, dict[int, Posterior]]:
    """Return a row of checks, and the exact posterior, for each chosen patch."""
    if not chosen:
        return pd.DataFrame(columns=_COLUMNS).rename_axis("patch"), {}
    rows = dict(zip(sorted(chosen), replay(fitted.model_, data, chosen), strict=True))
    priors = {position: fitted._priors[position] for position in chosen}
    # Only a fit by projection has a tuned θ that optax should reproduce.
    is_projection = as_estimate(fitted.estimate) is ESTIMATES["projection"]

    size = size_bucket(max(len(patch.logit) for patch in rows.values()))  # one compilation for all
    posteriors, records = {}, {}
    for position, reason in chosen.items():
        patch, n_rows = rows[position].padded(size), len(rows[position].logit)
        exact = posterior(patch.logit, patch.is_class, patch.weight, priors[position], logits=True)
        optimum = project(patch.logit, exact.bma_logit, patch.weight, logits=True)
        theta = fitted.model_.patches.theta[position] if is_projection else exact.projected_theta
        records[position] = {
            "chosen": reason,
            "tuned_theta": float(theta),
            "optax_theta": float(optimum.theta),
            "optax_converged": bool(optimum.converged),
            "mean_alpha": float(exact.mean_alpha),
            "mean_theta": float(exact.mass @ exact.theta),
        }
        posteriors[position] = on_first_rows(exact, n_rows)

    for prior in {id(prior): prior for prior in priors.values()}.values():
        sharing = [position for position in chosen if priors[position] is prior]
        for position, found in zip(
            sharing, _nuts([rows[i] for i in sharing], prior, seed), strict=True
        ):
            records[position] |= found

    checks = pd.DataFrame.from_dict(records, orient="index").rename_axis("patch")
    # The mean of θ is compared: that of an α near 0 or 1 hangs on a few rare draws.
    nuts_error = checks["nuts_mean_theta"] - checks["mean_theta"]
    checks["nuts_z"] = nuts_error / checks["nuts_mcse_theta"]
    is_near = checks["nuts_z"].abs() <= -ndtri(_FALSE_ALARM / 2 / len(checks))
    checks["nuts_agrees"] = is_near & (checks["r_hat"] <= LARGEST_R_HAT)
    optax_error = checks["optax_theta"] - checks["tuned_theta"]
    checks["optax_agrees"] = optax_error.abs() <= THETA_AGREEMENT
    checks["agrees"] = checks["optax_agrees"] & checks["nuts_agrees"]
    return checks[_COLUMNS], posteriors


def _nuts(patches: Sequence[Rows], prior: Prior, seed: int) -> list[dict[str, Any]]:
    logit = [rows.logit for rows in patches]
    is_class = [rows.is_class for rows in patches]
    weight = [rows.weight for rows in patches]
    for n_draws in _LENGTHS:
        draws = sample_patches(
            logit, is_class, weight, prior, logits=True, n_draws=n_draws, random_state=seed
        )
        r_hat = array_stats.rhat(draws.theta, chain_axis=0, draw_axis=1)
        if np.all(r_hat <= LARGEST_R_HAT):
            break
    found = {
        "nuts_mean_alpha": draws.alpha.mean(axis=(0, 1)),
        "nuts_mcse_alpha": array_stats.mcse(draws.alpha, chain_axis=0, draw_axis=1),
        "nuts_mean_theta": draws.theta.mean(axis=(0, 1)),
        "nuts_mcse_theta": array_stats.mcse(draws.theta, chain_axis=0, draw_axis=1),
        "r_hat": r_hat,
        "ess": array_stats.ess(draws.theta, chain_axis=0, draw_axis=1),
        "divergences": draws.diverging.sum(axis=(0, 1)),
    }
    return pd.DataFrame(found).to_dict("records")
