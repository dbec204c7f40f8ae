"""From a training table to the posterior that the sampler is given."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes.errors import InputError, PbayesWarning, listed
from pbayes.estimators.training import TrainingSet
from pbayes.model.patches import count_targets
from pbayes.sampler.design import ListDesign, make_design
from pbayes.sampler.kernel import Kernel
from pbayes.sampler.model import ListPosterior
from pbayes.sampler.settings import as_likelihood, as_list_prior
from pbayes.tables.encoding import encode
from pbayes.tables.frames import as_frame
from pbayes.tables.labels import as_labels, as_weights, match_labels

#: Beyond this total weight, float32 cannot tell the likelihoods of two classifiers apart.
MAX_WEIGHT = 1e8
#: Beyond this weight, the rounding of one row's log likelihood is about a tenth of a nat.
_ROUGH_WEIGHT = 1e6
#: Terms and rules times distinct rows, each of which takes a bit.
MAX_BITS = 16_000_000_000

_N_PAIRS = 32


def list_posterior(data: TrainingSet, settings: Mapping[str, Any]) -> ListPosterior:
    """The posterior of these rows, under a `BayesianPatchClassifier`'s settings."""
    n_classes = len(data.classes)
    likelihood, n_scores, n_parameters = as_likelihood(settings["likelihood"], n_classes)
    design = make_design(data.used, data.codes, data.weight, _recurring_values(data))
    weight = data.weight * _class_weights(settings["class_weight"], data)[data.labels]
    n_rules = settings["n_patches"] or _most_rules(n_classes, data.weight.sum())
    _check_size(data, design, weight, n_rules * settings["n_chains"])

    if data.start is not None and n_scores != count_targets(n_classes):
        raise InputError("base_proba needs a likelihood with a score for each class.")
    return ListPosterior(
        design=design,
        y=data.labels.astype(np.int32),
        weight=weight,
        start=_by_list(data.scores(), n_scores),
        prior=as_list_prior(settings["prior"]),
        likelihood=likelihood,
        n_rules=n_rules,
        n_pairs=_N_PAIRS if design.effects.can_pair.any() else 0,
        n_parameters=n_parameters,
    )


def list_kernel(data: TrainingSet, posterior: ListPosterior, X: Any, base_proba: Any) -> Kernel:
    """Return the posterior's kernel, which scores all the rows of ``X`` in their own order."""
    frame = as_frame(X)
    codes = np.stack([encode(column, frame[column.name]) for column in data.used])
    codes = posterior.design.with_pooled_levels(codes)
    start = data.neutral_model()._start(frame, base_proba)
    return Kernel(posterior, (codes, _by_list(start, len(posterior.start))))


def _by_list(scores: Floats, n_scores: int) -> Floats:
    """Return scores of rows by classes as those of the likelihood, lists by rows."""
    start = scores.T
    return start[1:] - start[0] if len(start) == 2 and n_scores == 1 else start[:n_scores]


def _most_rules(n_classes: int, total_weight: float) -> int:
    """The room in each list. How much of it is used is learned."""
    return max((128 if total_weight < 4000 else 512) // n_classes, 24)


def _recurring_values(data: TrainingSet) -> list[bool]:
    """For each column, whether most of its bins hold one number each."""
    return [
        column.kind == "numeric" and len(data.frame[column.name].distinct) <= 2 * len(column.cuts)
        for column in data.used
    ]


def _class_weights(class_weight: Any, data: TrainingSet) -> Floats:
    """The factor on the weight of each class's rows."""
    factors = np.ones(len(data.classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(data.labels, data.weight, len(factors))
        return np.divide(totals[totals > 0].mean(), totals, out=factors, where=totals > 0)
    if isinstance(class_weight, Mapping) and class_weight:
        positions, unknown = match_labels(as_labels(list(class_weight)), data.classes)
        if unknown:
            raise InputError(
                f"class_weight names {listed(unknown)}, but the classes are {listed(data.classes)}."
            )
        try:
            factors[positions] = list(class_weight.values())
            return as_weights(factors, len(factors))
        except (TypeError, ValueError):
            raise InputError("class_weight must hold numbers from 0 up, not all zero.") from None
    if class_weight not in (None, {}):
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict by class, not {class_weight!r}."
        )
    return factors


def _check_size(data: TrainingSet, design: ListDesign, weight: Floats, n_rules: int) -> None:
    if weight.sum() > MAX_WEIGHT:
        raise InputError(
            f"The weights add up to {weight.sum():.3g}, and the limit is {MAX_WEIGHT:,.0f}. They "
            "count rows: if yours are only relative, scale them to a mean of 1."
        )
    if weight.max() > _ROUGH_WEIGHT:
        warnings.warn(
            f"Equal rows weigh up to {weight.max():.3g} together. The sampler works in float32, so "
            "its intervals are then rough. Unless the weights are counts, scale them down.",
            PbayesWarning,
            stacklevel=4,
        )
    n_terms, n_rows = len(design.terms.share), len(weight)
    if (n_terms + n_rules) * n_rows > MAX_BITS:
        counts = np.bincount(design.terms.column[1:], minlength=len(data.used))
        widest = [data.used[position].name for position in np.argsort(-counts, kind="stable")]
        raise InputError(
            f"{n_terms:,} values and thresholds and {n_rules:,} rules, times {n_rows:,} distinct "
            f"rows, is past the limit of {MAX_BITS:,}. The columns with the most are "
            f"{listed(widest[:3])}. Use fewer rows or columns, or the sequential model."
        )
