"""Set a sequential fit's point estimates beside the exact Bayesian average, patch by patch."""

from collections.abc import Callable
from itertools import groupby, islice
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone

from pbayes._jax import pytree, static
from pbayes._seeds import as_seed
from pbayes.errors import InputError, check_integer
from pbayes.estimators.replay import replay
from pbayes.estimators.sequential import PatchClassifier
from pbayes.estimators.training import TrainingSet, next_batch
from pbayes.model.fitted import PatchModel
from pbayes.patches.estimates import ESTIMATES
from pbayes.patches.gaps import measure_gaps
from pbayes.patches.single import Posterior
from pbayes.tools.validation.crosscheck import cross_check
from pbayes.tools.validation.joint import JointComparison, compare_with_joint
from pbayes.tools.validation.verdict import by_estimate, by_support, verdict

#: A gap may exceed the KL projection's by this share of the tolerance before it is flagged.
_AVOIDABLE = 0.2


@pytree
class Validation:
    """The result of `validate`. It prints as its verdict. docs/validation.md lists the columns.

    Attributes
    ----------
    model
        The model that was fitted and checked.
    patches
        One row for each patch: the KL divergence and the largest gap in probability from the
        exact average, for the fitted θ and for each built-in estimate.
    estimates
        Those, summarised for each estimate.
    by_support
        The fitted θ's gaps, by the number of covered rows.
    checks
        For the sampled patches, optax beside the tuned path and NUTS beside the quadrature.
    posteriors
        The exact posterior of each sampled patch, by its position.
    joint
        The whole classifier beside the joint average, if that was asked for.
    passed
        Whether no patch is flagged and every cross-check agrees. A patch can pass and still be
        unsafe: sometimes no single θ is near the average.
    verdict
        Where the approximation is safe and where it is not, in sentences.
    tolerance
        The largest gap that counts as safe.
    """

    model: PatchModel
    patches: pd.DataFrame
    estimates: pd.DataFrame
    by_support: pd.DataFrame
    checks: pd.DataFrame
    posteriors: dict[int, Posterior]
    joint: JointComparison | None
    passed: bool = static()
    verdict: str = static()
    tolerance: float = static()

    def __str__(self) -> str:
        return self.verdict


def validate(
    estimator: PatchClassifier,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    base_proba: Any = None,
    tolerance: float = 0.05,
    n_checks: int | Literal["all"] = 8,
    joint: bool = False,
    random_state: Any = 0,
    progress: Callable[[str], None] | None = None,
) -> Validation:
    """Fit a clone of a `PatchClassifier`, and return how near each patch is to its exact average.

    Parameters
    ----------
    estimator, X, y, sample_weight, base_proba
        What to fit, and on what.
    tolerance
        A patch is safe if no covered row's probability is further than this from the average.
    n_checks
        How many patches are also solved by optax and sampled by NUTS: half the worst, and half
        at random. ``"all"`` takes every patch, and 0 none.
    joint
        Also compare the whole classifier, in several orders, with the average over all its
        patches at once. That holds out a quarter of the rows, and runs NUTS on the rest.
    random_state
        For the random choices, and for NUTS.
    progress
        Called with a line of text as each stage starts.
    """
    if not isinstance(estimator, PatchClassifier):
        raise InputError(
            f"validate takes a PatchClassifier, whose patches have point estimates to check, not "
            f"{type(estimator).__name__}."
        )
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
    if n_checks != "all":
        check_integer("n_checks, unless it is 'all',", n_checks, 0)
    seed = as_seed(random_state)
    tell = progress or (lambda text: None)

    tell("Fitting")
    fitted = clone(estimator).fit(X, y, sample_weight=sample_weight, base_proba=base_proba)
    data = next_batch(fitted.model_, X, y, sample_weight, base_proba)
    whole = compare_with_joint(fitted, data, seed, tell) if joint else None
    tell(f"Integrating the exact average of {len(fitted.model_.patches):,} patches")
    patches = _compare(fitted, data, tolerance)

    chosen = _choose(patches, len(patches) if n_checks == "all" else n_checks, seed)
    if chosen:
        tell(f"Cross-checking {len(chosen):,} patches with optax and NUTS")
    checks, posteriors = cross_check(fitted, data, chosen, seed)
    return Validation(
        model=fitted.model_,
        patches=patches,
        estimates=by_estimate(patches, tolerance),
        by_support=by_support(patches),
        checks=checks,
        posteriors=posteriors,
        joint=whole,
        passed=bool(not patches["flagged"].any() and checks["agrees"].all()),
        verdict=verdict(patches, checks, whole, tolerance),
        tolerance=tolerance,
    )


def _compare(fitted: PatchClassifier, data: TrainingSet, tolerance: float) -> pd.DataFrame:
    model = fitted.model_
    patches = model.patches
    seen = zip(replay(model, data), patches.theta, strict=True)
    # Priors are told apart by identity, as those with arrays among their fields have no equality.
    alike = [list(priors) for _, priors in groupby(fitted._priors, key=id)]
    runs = [measure_gaps(islice(seen, len(run)), run[0], len(data.labels)) for run in alike]
    theta, kl, gap = np.concatenate(runs, axis=-1)
    table = {
        "condition": np.array([str(c) for c in model.conditions], object)[patches.condition],
        "class": model.classes[patches.target],
        "support": patches.support,
        "lower": patches.lower,
        "upper": patches.upper,
        "log_bayes_factor": patches.log_bayes_factor,
    }
    for i, suffix in enumerate(["", *(f"_{name}" for name in ESTIMATES)]):
        table |= {f"theta{suffix}": theta[i], f"kl{suffix}": kl[i], f"gap{suffix}": gap[i]}
    table["safe"] = table["gap"] <= tolerance
    table["flagged"] = ~(table["gap"] - table["gap_projection"] <= _AVOIDABLE * tolerance)
    return pd.DataFrame(table).rename_axis("patch")


def _choose(patches: pd.DataFrame, count: int, seed: int) -> dict[int, str]:
    """Return the patches to cross-check, each with the reason why."""
    ranked = patches.sort_values(["flagged", "gap"], ascending=False, kind="stable").index
    if count >= len(ranked):
        return dict.fromkeys(range(len(ranked)), "all")
    worst, others = ranked[: (count + 1) // 2], ranked[(count + 1) // 2 :]
    drawn = np.random.default_rng(seed).choice(np.sort(others), count // 2, replace=False)
    return dict.fromkeys(worst.tolist(), "worst") | dict.fromkeys(sorted(drawn.tolist()), "random")
