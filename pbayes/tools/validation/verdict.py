"""Boil a validation's patches down to two small tables and a few sentences."""

import numpy as np
import pandas as pd

from pbayes.errors import counted
from pbayes.patches.estimates import ESTIMATES
from pbayes.tools.validation.joint import JointComparison

_BANDS = {0: "under 3", 3: "3 to 9", 10: "10 to 29", 30: "30 to 99", 100: "100 to 299"}
_BANDS |= {300: "300 to 999", 1000: "1,000 or more"}


def by_estimate(patches: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Return the distance from the exact average, for the fitted θ and each built-in estimate."""
    summary = {}
    for name, suffix in [("fitted", ""), *((name, f"_{name}") for name in ESTIMATES)]:
        kl, gap = patches[f"kl{suffix}"], patches[f"gap{suffix}"]
        summary[name] = {
            "mean_kl": kl.mean(),
            "largest_kl": kl.max(),
            "median_gap": gap.median(),
            "largest_gap": gap.max(),
            "unsafe": int((gap > tolerance).sum()),
        }
    return pd.DataFrame.from_dict(summary, orient="index").rename_axis("estimate")


def by_support(patches: pd.DataFrame) -> pd.DataFrame:
    """Return the fitted θ's gaps, in bands of the number of covered rows."""
    band = pd.cut(patches["support"], [*_BANDS, np.inf], right=False, labels=[*_BANDS.values()])
    return patches.groupby(band.rename("covered_rows"), observed=True).agg(
        patches=("gap", "size"),
        unsafe=("safe", lambda safe: int((~safe).sum())),
        median_gap=("gap", "median"),
        largest_gap=("gap", "max"),
    )


def verdict(
    patches: pd.DataFrame, checks: pd.DataFrame, joint: JointComparison | None, tolerance: float
) -> str:
    """Return a line each on where it is safe, where not, whose fault that is, and the checks."""
    lines = [*_safety(patches, tolerance), _estimate(patches), _cross_checks(checks)]
    return "\n".join(lines + ([] if joint is None else _whole_classifier(joint)))


def _named(patch: pd.Series) -> str:
    return f"'{patch['condition']}' for {patch['class']} (patch {patch.name})"


def _safety(patches: pd.DataFrame, tolerance: float) -> list[str]:
    safe, unsafe = patches[patches["safe"]], patches[~patches["safe"]]
    within = f"within {tolerance:g} of the exact average on every covered row"
    if unsafe.empty:
        return [f"Safe everywhere: every patch is {within}."]

    width = patches["upper"] - patches["lower"]
    most_rows, narrowest = unsafe["support"].max(), width[unsafe.index].min()
    places = []
    if n := (safe["support"] > most_rows).sum():
        places.append(f"all {n:,} that cover more than {counted(most_rows, 'row')}")
    if n := (width < narrowest).sum():
        places.append(f"all {n:,} whose 90% interval for θ is narrower than {narrowest:.2f}")
    worst = patches.loc[patches["gap"].idxmax()]
    return [
        f"Safe for {len(safe):,} of {counted(len(patches), 'patch')}: they are {within}."
        + (f" That includes {', and '.join(places)}." if places else ""),
        f"Not safe for {counted(len(unsafe), 'patch')}. The worst is {_named(worst)}, which "
        f"covers {counted(worst['support'], 'row')} and is off by up to {worst['gap']:.3f}.",
    ]


def _estimate(patches: pd.DataFrame) -> str:
    flagged = patches[patches["flagged"]]
    if flagged.empty:
        cause = " The gaps come from using one θ at all." * (not patches["safe"].all())
        return f"No estimate is flagged: each is as near as the KL projection.{cause}"
    worst = flagged.loc[(flagged["gap"] - flagged["gap_projection"]).fillna(1).idxmax()]
    return (
        f"FLAGGED: in {counted(len(flagged), 'patch')} the estimate is further from the average "
        f"than it need be. For {_named(worst)}, θ = {worst['theta']:.3g} is off by "
        f"{worst['gap']:.3f}, and the KL projection, θ = {worst['theta_projection']:.3g}, by "
        f"{worst['gap_projection']:.3f}."
    )


def _cross_checks(checks: pd.DataFrame) -> str:
    if checks.empty:
        return "No patch was cross-checked with optax and NUTS."
    divergences = counted(checks["divergences"].sum(), "divergence")
    if checks["agrees"].all():
        distance = (checks["optax_theta"] - checks["tuned_theta"]).abs().max()
        return (
            f"The cross-checks on {counted(len(checks), 'patch')} agree: optax finds the same "
            f"projection to {distance:.0e}, and NUTS the same mean of θ within "
            f"{checks['nuts_z'].abs().max():.1f} Monte Carlo errors, with {divergences}."
        )
    failures = [
        f"{method} disagrees on patch {', '.join(map(str, checks.index[~checks[column]][:10]))}"
        for method, column in (("optax", "optax_agrees"), ("NUTS", "nuts_agrees"))
        if not checks[column].all()
    ]
    return f"CROSS-CHECK FAILED: {'; '.join(failures)}. NUTS had {divergences}."


def _whole_classifier(joint: JointComparison) -> list[str]:
    own, others = joint.orders.iloc[0], joint.orders.iloc[1:]
    lines = [
        f"As a whole, on {counted(joint.n_held_out, 'held-out row')}, the sequential fit is "
        f"{own['mean_gap']:.3f} from the joint average on average (NUTS's own noise is "
        f"{joint.noise:.3f}) and up to {own['largest_gap']:.3f}. Its log loss is "
        f"{own['log_loss']:.3f}, and the joint average's {joint.log_loss:.3f}.",
        f"The order matters by {joint.order_gap:.3f}: the mean gap between fits in two random "
        f"orders. Their log losses run from {others['log_loss'].min():.3f} to "
        f"{others['log_loss'].max():.3f}.",
    ]
    if not joint.converged:
        lines.append(
            f"Take the joint average with care. NUTS has not converged: it has an R-hat of "
            f"{joint.r_hat:.2f} and "
            f"{counted(joint.divergences, 'divergence')}."
        )
    return lines
